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
		if t := b.find(ownKey(d.spanOf(def, event).Period)); t != nil {
			prefetcher.Get(&t.visible, event.Member)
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
		b := bs.get(record.GetEvent().GetBoard())
		t := b.find(regionKey(record.Period, record.Origin))
		if t != nil && record.After != nil {
			prefetcher.Set(&t.visible, b.order.Key(record.After.Domain(), record.Event.Member))
		}
	}
	prefetcher.Run()
}
