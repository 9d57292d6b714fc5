package shard

import (
	"math"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// decideVisits journals only what changes the counter, which for a HyperLogLog soon is next to nothing.
func (d *Draft) decideVisits(def *board.Definition, event *stored.Event) *stored.Record {
	b := d.state.Boards.get(def.Incarnation)
	at := counter.SeenAt(def.Counter, event.Arrival)
	unseen, growth := b.readExtras().counterBuckets.Unseen(at, event.Visits.Domain())
	seen := b.find(seenKey())
	for hash := range slices.Chunk(event.Visits.Hashes, board.HashBytes) {
		last, known := seen.get(string(hash))
		if !known {
			growth += entryBytes
		}
		if !known || last.Score < at {
			unseen.Hashes = append(unseen.Hashes, hash...)
		}
	}
	if growth > 0 {
		if refusal := d.Room.Take(growth); refusal != nil {
			return refusedRecord(refusal)
		}
	}
	size := 4*len(unseen.Registers) + 10*len(unseen.Numbers) + len(unseen.Hashes)
	if size == 0 {
		return &stored.Record{Outcome: stored.Outcome_OUTCOME_UNCHANGED}
	}
	if seen.isFull() {
		return refusedRecord(errTableFull)
	}
	d.Use(def)
	d.bytes += size
	journaled := &stored.Event{
		Board:   event.Board,
		Op:      event.Op,
		Arrival: event.Arrival,
		Visits:  stored.VisitsOf(&unseen),
	}
	return d.add(&stored.Record{Event: journaled, Outcome: stored.Outcome_OUTCOME_APPLIED})
}

func (b *boardState) applyVisits(event *stored.Event) {
	at := counter.SeenAt(b.extras.counter, event.Arrival)
	for hash := range slices.Chunk(event.Visits.Hashes, board.HashBytes) {
		seen := b.ensureTable(seenKey())
		if last, known := seen.get(string(hash)); !known || last.Score < at {
			seen.set(ranking.Key{Score: at, Member: string(hash)}, nil, false)
		}
	}
	b.extras.counterBuckets.Add(at, event.Visits.Domain())
}

// CountUsers adds the shard's part of a counter to a census. It also looks for the one user in wanted, if any.
func (bs *Boards) CountUsers(def *board.Definition, now int64, wanted board.Visits, census *counter.Census) {
	b := bs.get(def.Incarnation)
	if b == nil {
		return
	}
	since := counter.Since(def.Counter, now)
	if seen := b.find(seenKey()); seen != nil {
		expired := seen.all().Ahead(ranking.Key{Score: since, Tie: math.MinInt64})
		census.Users += uint64(seen.len() - expired)
		last, known := seen.get(string(wanted.Hashes))
		census.Visited = census.Visited || known && last.Score >= since
	}
	b.extras.counterBuckets.Count(since, wanted.Numbers, census)
}
