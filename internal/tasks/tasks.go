// Package tasks gives an owner to goroutines that are started on demand.
package tasks

import (
	"context"
	"sync"
)

// Group differs from a sync.WaitGroup in that tasks may be offered to it while it is being stopped.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

// NewGroup returns a group that must be stopped.
func NewGroup() *Group {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Go runs a task with a context that ends when the group is stopped. Once it has been, Go returns
// false and runs nothing.
func (g *Group) Go(task func(ctx context.Context)) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Go(func() { task(g.ctx) })
	return true
}

// Stop ends the tasks' context, and returns when they have all returned.
func (g *Group) Stop() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.running.Wait()
}
