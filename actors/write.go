package actors

import (
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Write is an event on its way through a shard.
type Write struct {
	// Board is nil for an event that hides or unhides a member, which concerns all boards.
	Board  *board.Definition
	Event  *stored.Event
	Result Result
	// Shard is set by Stamp. For a counter's visits, which have no member to place them, the caller sets it.
	Shard int
}

// Result is a refusal, or else an outcome and where the member stands after it.
type Result struct {
	Refusal  *problem.Error
	Outcome  stored.Outcome
	Standing *stored.Standing // It is nil if the member has no score.
}

// OutcomeNames are the outcomes as users see them.
var OutcomeNames = [...]string{
	stored.Outcome_OUTCOME_UNSPECIFIED: "unknown",
	stored.Outcome_OUTCOME_APPLIED:     "applied",
	stored.Outcome_OUTCOME_UNCHANGED:   "unchanged",
	stored.Outcome_OUTCOME_DUPLICATE:   "duplicate",
	stored.Outcome_OUTCOME_REFUSED:     "refused",
}

// Reported is the outcome to tell the sender. Every failure of the node counts as unknown, also
// where the event was surely not taken, so that senders have one rule: send it again.
func (r Result) Reported() stored.Outcome {
	switch {
	case r.Refusal == nil:
		return r.Outcome
	case r.Refusal.Code.NodeFailure():
		return stored.Outcome_OUTCOME_UNSPECIFIED
	}
	return stored.Outcome_OUTCOME_REFUSED
}

// WriteQueue is how events enter this node's shards. A request calls Admit, Stamp, Write for each shard,
// Count and Dismiss, in that order.
type WriteQueue struct {
	cfg      *Config
	metrics  *metrics
	shards   *Shards
	requests *atomic.Uint64
	// waiting is the number of events that have been admitted and not yet dismissed.
	waiting atomic.Int64
}

// Admit counts a request's events as waiting, or refuses all of them if too many would wait.
func (q *WriteQueue) Admit(events int) *problem.Error {
	ahead := int(q.waiting.Add(int64(events))) - events
	// A request that finds the queue empty is always admitted, or a low limit would bar it for ever.
	if ahead > 0 && ahead+events > q.cfg.MaxWaiting {
		q.Dismiss(events)
		return problem.New(problem.Busy,
			"%d events are waiting for the journal, and %d more would pass the limit of %d",
			ahead, events, q.cfg.MaxWaiting)
	}
	return nil
}

// Dismiss stops counting admitted events as waiting.
func (q *WriteQueue) Dismiss(events int) { q.waiting.Add(-int64(events)) }

// Stamp gives a request's events their boards and times of arrival, and groups them by shard.
func (q *WriteQueue) Stamp(writes []*Write) iter.Seq2[int, []*Write] {
	q.requests.Add(1)
	shards := q.shards.Count()
	firstArrival := q.cfg.Clock.Stamp(len(writes))
	for i, w := range writes {
		w.Event.Board = w.Board.GetIncarnation()
		w.Event.Arrival = firstArrival + int64(i)
		if w.Event.Visits == nil {
			w.Shard = board.ShardOf(w.Event.Member, shards)
		}
	}
	if len(writes) == 1 {
		return func(yield func(int, []*Write) bool) { yield(writes[0].Shard, writes) }
	}
	byShard := make(map[int][]*Write, min(len(writes), shards))
	for _, w := range writes {
		byShard[w.Shard] = append(byShard[w.Shard], w)
	}
	return maps.All(byShard)
}

// Write hands stamped and admitted events to their shard, which takes them in order. It adds one to done
// until each event has its result. The events that failed for a retryable cause are the last ones.
func (q *WriteQueue) Write(shard int, writes []*Write, done *sync.WaitGroup) {
	done.Add(1)
	j := &job{writes: writes, done: done}
	r := q.shards.byNumber[shard].replica
	if fault := r.fault.Load(); fault != nil {
		j.fail(fault)
		return
	}
	r.send(j)
}

// Count enters a request's results in the metrics of the node that received it.
func (q *WriteQueue) Count(writes []*Write) {
	var counts [len(OutcomeNames)]int
	for _, w := range writes {
		if w.Event.Visits == nil {
			counts[w.Result.Reported()]++
		}
	}
	for outcome, count := range counts {
		if count > 0 {
			q.metrics.events[outcome].Add(float64(count))
		}
	}
}
