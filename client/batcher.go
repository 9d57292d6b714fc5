package client

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rungdb/rung/internal/problem"
)

const (
	maxBatchEvents = 1000
	// maxSenders is how many requests may be under way at once.
	maxSenders = 4
)

// batcher gathers the events of concurrent callers while earlier requests are under way. It adds no delay. Its
// goroutines end as soon as there is nothing to send, which is why a Client needs no closing.
type batcher struct {
	write func(context.Context, []Event) ([]Result, error)

	mu      sync.Mutex
	waiting []*submission // the events that no sender has taken yet
	senders int           // the number of running goroutines
}

// submission is one call of Submit. Its result and err may be read once done is closed.
type submission struct {
	event  Event
	result Result
	err    error
	done   chan struct{}
}

// Submit sends one event and waits until it is on disk. Events from concurrent calls share
// requests. A refusal is an *Error. After any other error the event may or may not count; submit
// the same *Event again, which now has an id, to be sure.
func (c *Client) Submit(ctx context.Context, e *Event) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	c.ensureID(e)
	s := &submission{event: *e, done: make(chan struct{})}
	// The request may outlive this call, so it must share no memory with the caller.
	s.event.Meta = slices.Clone(e.Meta)
	s.event.Tags = slices.Clone(e.Tags)
	c.batcher.enqueue(s)
	select {
	case <-s.done:
		return s.result, s.err
	case <-ctx.Done():
		c.batcher.withdraw(s)
		return Result{Member: e.Member, Outcome: Unknown}, ctx.Err()
	}
}

func (b *batcher) enqueue(s *submission) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, s)
	if b.senders < maxSenders {
		b.senders++
		go b.runSender()
	}
}

// withdraw keeps a submission from being sent, unless a sender has already taken it.
func (b *batcher) withdraw(s *submission) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.DeleteFunc(b.waiting, func(other *submission) bool { return other == s })
}

func (b *batcher) runSender() {
	for {
		batch := b.takeBatch()
		if len(batch) == 0 {
			return
		}
		b.send(batch)
	}
}

// takeBatch returns the oldest waiting submissions. If there are none, the calling sender is counted as ended.
func (b *batcher) takeBatch() []*submission {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(len(b.waiting), maxBatchEvents)
	if n == 0 {
		b.senders--
		return nil
	}
	batch := slices.Clone(b.waiting[:n])
	b.waiting = slices.Delete(b.waiting, 0, n)
	return batch
}

// send uses none of the callers' contexts, because one caller giving up must not fail the others.
func (b *batcher) send(batch []*submission) {
	events := make([]Event, len(batch))
	for i, s := range batch {
		events[i] = s.event
	}
	results, err := b.write(context.Background(), events)
	if len(batch) > 1 && mayBeMalformed(err) {
		// One malformed event has the whole array refused. Halving the batch finds it and lets the others through.
		b.send(batch[:len(batch)/2])
		b.send(batch[len(batch)/2:])
		return
	}
	for i, s := range batch {
		s.result = results[i]
		s.err = s.result.Err()
		if s.result.Outcome == Unknown && err != nil {
			s.err = err
		}
		close(s.done)
	}
}

// mayBeMalformed reports whether a write may have failed because of the content of one of its events.
func mayBeMalformed(err error) bool {
	if refusal, ok := errors.AsType[*Error](err); ok && problem.AccessDenied(refusal.Status) {
		return false
	}
	return err != nil && !retryable(err)
}
