package board

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

const (
	// ageBytes of a batch are for ageing, however full it is of events, so that neither starves the other.
	ageBytes = 100 << 10
	// prunedPerBatch bounds how long readers wait for it.
	prunedPerBatch = 4000
	// prunedPerMove take about as long as one entry of a bucket does.
	prunedPerMove = 8
	// pruneSlack lets what has expired gather. Reads and rules go by its times, not by its presence.
	pruneSlack = int64(time.Second)
)

// Entries of these tables have a time as their score, and are pruned in that order.
var (
	// onceKey holds the marks of once, by when they end. A board with periods has one table for each.
	onceKey = tableKey{origin: "/once"}
	// seenKey holds a counter's hashed users, by when they were last seen.
	seenKey = tableKey{origin: "/seen"}
)

// schedule orders the boards in which time has something to change. Idle ones are not in it.
type schedule = btree.BTreeG[appointment]

type appointment struct {
	due   int64
	board Incarnation
}

func newSchedule() *schedule {
	return btree.NewBTreeGOptions(func(a, b appointment) bool {
		return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.board, b.board)) < 0
	}, btree.Options{NoLocks: true})
}

func (b *shardBoard) timed() bool {
	return b.more != nil && (b.more.window != nil || b.more.counter != nil)
}

func (s *State) reschedule(board Incarnation, b *shardBoard) {
	if !b.timed() {
		return
	}
	due := b.pruneDue()
	for step := range b.more.buckets {
		if bucket, ok := b.more.buckets[step].Min(); ok {
			due = min(due, leaves(b.more.window, bucket, step))
		}
	}
	if due != b.more.due {
		if s.schedule.Delete(appointment{b.more.due, board}); due != Never {
			s.schedule.Set(appointment{due, board})
		}
		b.more.due = due
	}
}

// prunable returns the table that time empties, and how long after its scores.
func (b *shardBoard) prunable() (_ tableKey, after int64) {
	if c := b.more.counter; c != nil {
		return seenKey, cmp.Or(c.rules.Span, Never)
	}
	return onceKey, 0
}

func (b *shardBoard) pruneDue() int64 {
	key, after := b.prunable()
	oldest := int64(Never)
	if t := b.find(key); t != nil {
		oldest = t.visible.Least()
	}
	if c := b.more.counter; c != nil {
		if at, _, ok := c.buckets.Min(); ok {
			oldest = min(oldest, at)
		}
	}
	if oldest == Never || after == Never {
		return Never
	}
	return oldest + after + pruneSlack
}

// Age decides what time has done to windows and counters. It comes after all events, as those were
// decided by the state before it. It does the work of moving up to most entries.
func (d *Draft) Age(most int) {
	budget, prunable := ageBytes, prunedPerMove*min(most, prunedPerBatch/prunedPerMove)
	d.state.schedule.Scan(func(a appointment) bool {
		if a.due > d.now {
			return false
		}
		b := d.state.boards[a.board]
		if _, after := b.prunable(); b.pruneDue() <= d.now && prunable > 0 {
			limit := min(prunable, prunedPerBatch/4)
			d.batch.Pruned = append(d.batch.Pruned, &stored.Prune{Board: a.board, Through: d.now - after, Limit: uint32(limit)})
			prunable, d.bytes = prunable-limit, d.bytes+32
		}
		for step := range b.more.buckets {
			b.more.buckets[step].Scan(func(bucket int64) bool {
				if leaves(b.more.window, bucket, step) > d.now {
					return false
				}
				for it := range (ranking.Group{&b.find(tableKey{bucket, stepOrigins[step]}).visible}).From(0) {
					if budget, most = budget-48-len(it.Member), most-1; budget <= 0 || most < 0 {
						budget = 0
						break
					}
					d.add(&stored.Record{
						Event:   &stored.Event{Board: a.board, Member: string(it.Member), Op: stored.Op_OP_AGE},
						Outcome: stored.Outcome_OUTCOME_APPLIED, Tally: &stored.Tally{Bucket: bucket, Step: uint32(step)},
					})
				}
				return budget > 0
			})
		}
		return budget > 0 && prunable > 0
	})
}

func (s *State) prune(p *stored.Prune) {
	b := s.boards[p.Board]
	if b == nil {
		return
	}
	key, _ := b.prunable()
	if t := b.find(key); t != nil {
		var expired []string
		for it := range (ranking.Group{&t.visible}).From(0) {
			if it.Score > p.Through || len(expired) == int(p.Limit) {
				break
			}
			expired = append(expired, string(it.Member))
		}
		for _, member := range expired {
			t.visible.Delete(member)
		}
		s.count(key, -len(expired))
	}
	if c := b.more.counter; c != nil {
		c.dropThrough(p.Through)
	}
	s.reschedule(p.Board, b)
}

// stamp sets an entry's time in a table that is pruned by it.
func (s *State) stamp(b *shardBoard, key tableKey, id []byte, at int64) {
	if _, existed := b.tableFor(key).visible.Set(ranking.Key{Score: at, Member: string(id)}, nil); !existed {
		s.count(key, 1)
	}
}
