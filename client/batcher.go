package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
)

const (
	batchEvents     = 1000
	batchesInFlight = 4
)

// batcher gathers the events of concurrent callers while earlier requests are under way. It adds
// no delay, and its goroutines end when there is nothing to send.
type batcher struct {
	mu      sync.Mutex
	waiting []*submission // one for each blocked caller
	senders int
}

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
	c.identify(e)
	s, b := &submission{event: *e, done: make(chan struct{})}, &c.batcher
	s.event.Meta, s.event.Tags = slices.Clone(e.Meta), slices.Clone(e.Tags) // the request may outlive this call
	b.mu.Lock()
	if b.waiting = append(b.waiting, s); b.senders < batchesInFlight {
		b.senders++
		go c.sendWaiting()
	}
	b.mu.Unlock()
	select {
	case <-s.done:
		return s.result, s.err
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiting = slices.DeleteFunc(b.waiting, func(w *submission) bool { return w == s })
		return Result{Member: e.Member, Outcome: Unknown}, ctx.Err()
	}
}

func (c *Client) sendWaiting() {
	for b := &c.batcher; ; {
		b.mu.Lock()
		n := min(len(b.waiting), batchEvents)
		batch := slices.Clone(b.waiting[:n])
		if b.waiting = slices.Delete(b.waiting, 0, n); n == 0 {
			b.senders--
		}
		b.mu.Unlock()
		if n == 0 {
			return
		}
		c.sendSubmissions(batch)
	}
}

// sendSubmissions runs on no caller's context, as one of them giving up must not fail the others.
func (c *Client) sendSubmissions(batch []*submission) {
	events := make([]Event, len(batch))
	for i, s := range batch {
		events[i] = s.event
	}
	results, err := c.Write(context.Background(), events)
	refusal, refused := errors.AsType[*Error](err)
	malformed := err != nil && !passing(err) && (!refused || refusal.Status != http.StatusUnauthorized && refusal.Status != http.StatusForbidden)
	if malformed && len(batch) > 1 {
		// One bad event has the whole array refused. Halving finds it and lets the rest through.
		c.sendSubmissions(batch[:len(batch)/2])
		c.sendSubmissions(batch[len(batch)/2:])
		return
	}
	for i, s := range batch {
		if s.result, s.err = results[i], results[i].Err(); s.result.Outcome == Unknown && err != nil {
			s.err = err
		}
		close(s.done)
	}
}
