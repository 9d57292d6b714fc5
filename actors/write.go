package actors

import (
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Write is an event in a shard's queue.
type Write struct {
	// Board is nil for an event that hides or unhides a member, which concerns all boards.
	Board *board.Definition
	Event *stored.Event
	// Result is where the outcome goes.
	Result *board.Result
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

// Stamp gives a request's events their times of arrival and their stored form. It yields them shard by shard.
func (q *WriteQueue) Stamp(writes []*board.Write) iter.Seq2[int, []Write] {
	q.requests.Add(1)
	shards := q.shards.Count()
	firstArrival := q.cfg.Clock.Stamp(len(writes))
	for i, w := range writes {
		w.Arrival = firstArrival + int64(i)
		if w.Event.Visits == nil {
			w.Shard = board.ShardOf(w.Event.Member, shards)
		}
	}
	if len(writes) == 1 {
		return func(yield func(int, []Write) bool) { yield(writes[0].Shard, queued(writes)) }
	}
	byShard := make([][]*board.Write, shards)
	for _, w := range writes {
		if byShard[w.Shard] == nil {
			byShard[w.Shard] = make([]*board.Write, 0, 1+len(writes)/shards*5/4)
		}
		byShard[w.Shard] = append(byShard[w.Shard], w)
	}
	return func(yield func(int, []Write) bool) {
		for number, part := range byShard {
			if part != nil && !yield(number, queued(part)) {
				return
			}
		}
	}
}

// queued gives one shard's writes their stored form. The events, and their members' ids, lie side by side in memory, as
// the shard goes over them several times.
func queued(part []*board.Write) []Write {
	length := 0
	for _, w := range part {
		length += len(w.Event.Member)
	}
	var joined strings.Builder
	joined.Grow(length)
	for _, w := range part {
		joined.WriteString(w.Event.Member)
	}
	members := joined.String()
	events := make([]stored.Event, len(part))
	writes := make([]Write, len(part))
	for i, w := range part {
		event := &events[i]
		event.Fill(w)
		event.Member, members = members[:len(event.Member)], members[len(event.Member):]
		writes[i] = Write{Board: w.Def, Event: event, Result: &w.Result}
	}
	return writes
}

// Write hands stamped and admitted events to their shard, which takes them in order. It adds one to done
// until each event has its result. The events that failed for a retryable cause are the last ones.
func (q *WriteQueue) Write(shard int, writes []Write, done *sync.WaitGroup) {
	done.Add(1)
	j := &job{writes: writes, done: done}
	r := q.shards.byNumber[shard].slot
	if fault := r.fault.Load(); fault != nil {
		j.fail(fault)
		return
	}
	r.send(j)
}

// Count enters a request's results in the metrics of the node that received it.
func (q *WriteQueue) Count(writes []*board.Write) {
	var counts [board.Outcomes]int
	for _, w := range writes {
		if w.Event.Visits == nil {
			counts[w.Result.Outcome]++
		}
	}
	for outcome, count := range counts {
		if count > 0 {
			q.metrics.events[outcome].Add(float64(count))
		}
	}
}
