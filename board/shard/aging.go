package shard

import (
	"cmp"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// agingBytes of a batch are for aging, however full it is of events, so that neither starves the other.
	agingBytes = 100 << 10
	// ageRecordBytes is what one record of aging takes besides the member's id.
	ageRecordBytes = 48
	// prunedPerBatch bounds how long readers wait for a batch.
	prunedPerBatch = 4000
	// prunedPerMove is how many entries can be pruned in the time that moving one to the next step takes.
	prunedPerMove = 8
	// pruneDelay lets expired entries gather. Reads and rules go by their times, not by their presence.
	pruneDelay = int64(time.Second)
)

// reschedule puts a board with a window, or a counter, in the queue for when time next changes it.
func (b *boardState) reschedule() {
	extras := b.readExtras()
	if extras.window == nil && extras.counter == nil {
		return
	}
	due := b.pruneDue()
	for step := range extras.buckets {
		if bucket, ok := extras.buckets[step].Min(); ok {
			due = min(due, extras.window.Leaves(bucket, step))
		}
	}
	b.boards.due.Set(b.incarnation, due)
}

// expiring returns the table whose scores are times, or nil, and how long after its time an entry expires.
func (b *boardState) expiring() (_ *table, lifetime int64) {
	if rules := b.readExtras().counter; rules != nil {
		return b.find(seenKey()), cmp.Or(rules.Span, board.Never)
	}
	return b.find(onceKey(0)), 0
}

func (b *boardState) pruneDue() int64 {
	t, lifetime := b.expiring()
	oldest := int64(board.Never)
	if t != nil {
		oldest = t.visible.Least()
	}
	if buckets := b.readExtras().counterBuckets; buckets != nil {
		oldest = min(oldest, buckets.Oldest())
	}
	if oldest == board.Never || lifetime == board.Never {
		return board.Never
	}
	return oldest + lifetime + pruneDelay
}

func (b *boardState) prune(prune *stored.Prune) {
	if t, _ := b.expiring(); t != nil {
		var expired []string
		for item := range t.visible.All() {
			if item.Score > prune.Through || len(expired) == int(prune.Limit) {
				break
			}
			expired = append(expired, string(item.Member))
		}
		for _, id := range expired {
			t.remove(id)
		}
	}
	if buckets := b.readExtras().counterBuckets; buckets != nil {
		buckets.DropThrough(prune.Through)
	}
	b.reschedule()
}

// Age decides what time has done to windows and counters, up to the work of moving some number of entries. It comes
// after all events, as those were decided by the state before it.
func (d *Draft) Age(moves int) {
	a := aging{
		draft:  d,
		bytes:  agingBytes,
		moves:  moves,
		prunes: prunedPerMove * min(moves, prunedPerBatch/prunedPerMove),
	}
	for incarnation := range d.state.Boards.due.Due(d.now) {
		b := d.state.Boards.get(incarnation)
		a.prune(b)
		if !a.moveBuckets(b) || a.prunes == 0 {
			return
		}
	}
}

// aging is what is left of one batch's budget for aging.
type aging struct {
	draft                *Draft
	bytes, moves, prunes int
}

func (a *aging) prune(b *boardState) {
	d := a.draft
	if a.prunes == 0 || b.pruneDue() > d.now {
		return
	}
	_, lifetime := b.expiring()
	limit := min(a.prunes, prunedPerBatch/4)
	a.prunes -= limit
	prune := &stored.Prune{Board: b.incarnation, Through: d.now - lifetime, Limit: uint32(limit)}
	d.batch.Pruned = append(d.batch.Pruned, prune)
	d.bytes += 32
}

// moveBuckets moves on the buckets that are due. It reports false if the budget ran out.
func (a *aging) moveBuckets(b *boardState) bool {
	withinBudget := true
	for step := 0; step < len(b.extras.buckets) && withinBudget; step++ {
		b.extras.buckets[step].Scan(func(bucket int64) bool {
			if b.window().Leaves(bucket, step) > a.draft.now {
				return false
			}
			withinBudget = a.moveBucket(b.find(bucketKey(bucket, step)))
			return withinBudget
		})
	}
	return withinBudget
}

func (a *aging) moveBucket(bucket *table) (withinBudget bool) {
	for item := range bucket.visible.All() {
		a.bytes -= ageRecordBytes + len(item.Member)
		a.moves--
		if a.bytes <= 0 || a.moves < 0 {
			return false
		}
		a.draft.add(&stored.Record{
			Event:   &stored.Event{Board: bucket.board.incarnation, Member: string(item.Member), Op: stored.Op_OP_AGE},
			Outcome: stored.Outcome_OUTCOME_APPLIED,
			Tally:   &stored.Tally{Bucket: bucket.key.period, Step: uint32(bucket.key.step)},
		})
	}
	return true
}
