package actors

import (
	"cmp"
	"slices"
	"sync"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

var errEarlierRefused = problem.New(problem.Busy, "an earlier event was refused; send this one again")

// job is one request's writes to one shard, in order. It is the message that takes them to the shard's actor.
type job struct {
	// writes are those that have not been answered yet. The batch under way holds the first decided of them.
	writes  []Write
	decided int
	// refusals is as the batch under way leaves it, and before as that found it.
	refusals
	before refusals
	done   *sync.WaitGroup
}

// refusals is what a job's earlier events mean for its later ones.
type refusals struct {
	// refuseRest is the answer to all remaining writes. After a refusal that a retry may overcome, no later
	// write is taken, or a source's highest sequence number would pass that of the refused event.
	refuseRest *problem.Error
	// stopAfterRefusal is set once an event with StopAfterRefusal has been refused. Its sender wants to deal
	// with the refusal before the source's highest sequence number passes that event.
	stopAfterRefusal bool
}

// fail answers all remaining writes with a refusal.
func (j *job) fail(cause *problem.Error) {
	for _, w := range j.writes {
		*w.Result = board.Refused(cause)
	}
	j.done.Done()
}

// decide adds the job's writes to a draft and sets their results, until the draft can take no more.
func (j *job) decide(draft *shard.Draft, boards *catalog.Catalog) {
	// Consecutive writes mostly name one board, which is then looked up once.
	var named, current *board.Definition
	var deleted *problem.Error
	for ; j.decided < len(j.writes) && !draft.Full(); j.decided++ {
		w := j.writes[j.decided]
		if w.Board != named {
			named = w.Board
			current, deleted = boards.Current(named)
			if current.Deleted() != nil {
				current, deleted = nil, current.Deleted()
			}
			if deleted == nil && isConverting(named, current) {
				current, deleted = nil, shard.ErrConverting
			}
			if !draft.Ready(current) {
				return
			}
		}
		if j.decided%ranking.PrefetchBatch == 0 && current != nil {
			j.prefetch(draft, current)
		}
		var record *stored.Record
		if refusal := cmp.Or(j.refuseRest, deleted); refusal != nil {
			record = draft.TurnAway(current, w.Event, refusal)
		} else {
			record = j.decideEvent(draft, current, w.Event)
		}
		*w.Result = record.Result()
		if record.Refusal != nil && j.refuseRest == nil && refusesLaterEvents(w.Result.Refusal, w.Event) {
			j.refuseRest = w.Result.Refusal
		}
		if deleted != nil && j.refuseRest == nil {
			j.refuseRest = errEarlierRefused // The sender looks the board up again, and sends these events once more.
		}
	}
}

// prefetch takes the next writes, as far as they are for one board.
func (j *job) prefetch(draft *shard.Draft, def *board.Definition) {
	events := make([]*stored.Event, 0, ranking.PrefetchBatch)
	for _, w := range j.writes[j.decided:] {
		if w.Board != j.writes[j.decided].Board || len(events) == cap(events) {
			break
		}
		events = append(events, w.Event)
	}
	if len(events) > 1 {
		draft.Prefetch(def, events)
	}
}

// isConverting reports that an event which was prepared for one version of a board cannot be decided under another.
func isConverting(named, current *board.Definition) bool {
	return current != nil && (current.NeedsToStayEmpty() || current.LastConversion() != named.LastConversion())
}

func (j *job) decideEvent(draft *shard.Draft, def *board.Definition, event *stored.Event) *stored.Record {
	draft.StopAfterRefusal = j.stopAfterRefusal
	record := draft.Decide(def, event)
	draft.StopAfterRefusal = false
	if record == nil {
		return &stored.Record{Refusal: stored.RefusalOf(errEarlierRefused)}
	}
	if record.Refusal != nil && event.StopAfterRefusal {
		j.stopAfterRefusal = true
	}
	return record
}

// refusesLaterEvents reports that an event's refusal must also be the answer to the rest of its job.
func refusesLaterEvents(refusal *problem.Error, event *stored.Event) bool {
	switch refusal.Code {
	case problem.RateLimited:
		return false // The node that took the request has already marked the events that are refused with it.
	case problem.MemoryFull:
		return event.Source != ""
	default:
		return refusal.Code.Retryable()
	}
}

// jobQueue holds a shard's waiting jobs, in the order in which they will be decided.
type jobQueue []*job

// decide adds jobs to a draft until it is full. It returns how many jobs and events it took. The last of
// those jobs may have been taken only in part.
func (q jobQueue) decide(draft *shard.Draft, boards *catalog.Catalog) (jobs, events int) {
	waiting := 0
	for _, j := range q {
		waiting += len(j.writes)
	}
	draft.Expect(waiting)
	for ; jobs < len(q) && !draft.Full(); jobs++ {
		q[jobs].decide(draft, boards)
		events += q[jobs].decided
	}
	return jobs, events
}

// answerFirst answers the first count jobs, with a failure unless that is nil, and removes them. If the
// batch held only a part of the last job, the rest of that job stays at the front.
func (q *jobQueue) answerFirst(count int, failure *problem.Error) {
	finished := count
	for _, j := range (*q)[:count] {
		if failure != nil {
			j.fail(failure)
			continue
		}
		j.writes = j.writes[j.decided:]
		j.decided = 0
		j.before = j.refusals
		if len(j.writes) == 0 {
			j.done.Done()
		} else {
			finished--
		}
	}
	*q = slices.Delete(*q, 0, finished)
}

// takeBack undoes decide for the first count jobs.
func (q jobQueue) takeBack(count int) {
	for _, j := range q[:count] {
		j.decided = 0
		j.refusals = j.before
	}
}
