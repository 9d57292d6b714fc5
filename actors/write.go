package actors

import (
	"iter"
	"maps"
	"sync"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Write is an event on its way through a shard.
type Write struct {
	Board  *board.Definition // nil for hiding
	Event  *stored.Event
	Result Result
	// Shard is given for visits, which have no member to place them.
	Shard int
}

// Result is a refusal, or else an outcome and where the member stands after it.
type Result struct {
	Refusal  *problem.Error
	Outcome  stored.Outcome
	Standing *stored.Standing // nil if the member has no score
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

// Stamp gives a request's events their boards and times of arrival, and sorts them into shards.
func (n *Node) Stamp(writes []*Write) iter.Seq2[int, []*Write] {
	n.Requests.Add(1)
	stamp := n.cfg.Clock.Stamp(len(writes))
	for i, w := range writes {
		if w.Event.Board, w.Event.Arrival = w.Board.GetIncarnation(), stamp+int64(i); w.Event.Visits == nil {
			w.Shard = board.ShardOf(w.Event.Member, len(n.shards))
		}
	}
	if len(writes) == 1 {
		return func(yield func(int, []*Write) bool) { yield(writes[0].Shard, writes) }
	}
	byShard := make(map[int][]*Write, min(len(writes), len(n.shards)))
	for _, w := range writes {
		byShard[w.Shard] = append(byShard[w.Shard], w)
	}
	return maps.All(byShard)
}

// Write hands stamped, admitted events to their shard, in order. done is told when each has its
// result; those that failed for a passing cause are the last ones.
func (n *Node) Write(shard int, writes []*Write, done *sync.WaitGroup) {
	done.Add(1)
	n.shards[shard].submit(&job{writes: writes, done: done})
}

// Dismiss takes admitted events off the count.
func (n *Node) Dismiss(events int) { n.waiting.Add(-int64(events)) }

// Admit counts events as waiting, all or none.
func (n *Node) Admit(events int) *problem.Error {
	// A request that finds the queue empty always gets in, or a low limit would bar it for ever.
	if ahead := n.waiting.Add(int64(events)) - int64(events); ahead > 0 && int(ahead)+events > n.cfg.MaxWaiting {
		n.Dismiss(events)
		return problem.New(problem.Busy, "%d events are waiting for the journal, and %d more would pass the limit of %d",
			ahead, events, n.cfg.MaxWaiting)
	}
	return nil
}
