package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// Prefetch brings into the cache what deciding some events of a board will read. It changes no outcome.
func (d *Draft) Prefetch(def *board.Definition, events []*stored.Event) {
	b := d.state.Boards.get(def.Incarnation)
	var prefetcher ranking.Prefetcher
	for _, event := range events {
		b.find(ownKey(d.spanOf(def, event).Period)).prefetch(&prefetcher, event.Member)
		if w := b.window(); w != nil {
			b.find(bucketKey(w.BucketAt(event.Time()), 0)).prefetch(&prefetcher, event.Member)
		}
	}
	prefetcher.Run()
}

// prefetch does the same for applying some records.
func (bs *Boards) prefetch(records []*stored.Record) {
	if len(records) < 2 {
		return
	}
	var prefetcher ranking.Prefetcher
	for _, record := range records {
		// This comes first, as getting a packed board unpacks it.
		if record.After == nil || !record.Taken() {
			continue
		}
		b := bs.get(record.GetEvent().GetBoard())
		t := b.find(regionKey(record.Period, record.Origin))
		if t == nil {
			continue
		}
		key := b.order.Key(record.After.Domain(), record.Event.Member)
		prefetcher.Set(&t.visible, key)
		if b.merge() != board.MergeNone {
			b.find(globalKey(record.Period)).prefetch(&prefetcher, key.Member)
		}
		if tally := record.Tally; tally != nil {
			b.find(bucketKey(tally.Bucket, int(tally.Step))).prefetch(&prefetcher, key.Member)
		}
	}
	prefetcher.Run()
}

func (t *table) prefetch(prefetcher *ranking.Prefetcher, member string) {
	if t != nil {
		prefetcher.Get(&t.visible, member)
	}
}
