package routing

import (
	"context"
	"sync"

	"github.com/rungdb/rung/internal/tasks"
)

// sharedCall lets concurrent readers share one question to another node. Whoever joins gets a round that
// begins after they came, and shares it with all who came meanwhile. One round runs at a time.
type sharedCall struct {
	mu      sync.Mutex
	running bool
	next    *round
}

type round struct {
	done chan struct{}
	err  error
}

func (r *round) wait() error {
	<-r.done
	return r.err
}

func (c *sharedCall) join(owner *tasks.Group, call func(context.Context) error) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.running && !owner.Go(func(ctx context.Context) { c.runRounds(ctx, call) }) {
		stopped := &round{done: make(chan struct{}), err: unavailable("the node is stopping")}
		close(stopped.done)
		return stopped
	}
	c.running = true
	if c.next == nil {
		c.next = &round{done: make(chan struct{})}
	}
	return c.next
}

func (c *sharedCall) runRounds(ctx context.Context, call func(context.Context) error) {
	for current := c.takeNext(); current != nil; current = c.takeNext() {
		current.err = call(ctx)
		close(current.done)
	}
}

func (c *sharedCall) takeNext() *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.next
	c.next = nil
	c.running = next != nil
	return next
}

func (c *sharedCall) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.running
}
