// Package throttle slows background work down while the node is serving requests.
//
// Go's scheduler has no priorities, so on a small machine a long job would delay every request. Such a job calls Yield
// often, and sleeps there in proportion to the rate of requests. On an idle node it never sleeps.
package throttle

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/env"
)

const (
	// BusyRate is the number of requests a second from which background work sleeps for as long as it has worked.
	BusyRate = 2000

	// timeSlice is how long background work runs before it considers sleeping.
	timeSlice = time.Millisecond
	// maxCountedWork bounds the time between two calls of Yield that counts as work. A longer time was mostly spent
	// waiting, for the disk or for something to do.
	maxCountedWork = 20 * timeSlice
)

// throttle may be shared by the goroutines of one job, which then share its time slices.
type throttle struct {
	env      env.Env
	requests *atomic.Uint64

	mu              sync.Mutex
	sliceStart      time.Time
	requestsAtStart uint64
}

type contextKey struct{}

// Background returns a context in which Yield takes effect.
// requests counts all requests that the node has received.
func Background(ctx context.Context, e env.Env, requests *atomic.Uint64) context.Context {
	t := &throttle{env: e, requests: requests}
	t.startSlice()
	return context.WithValue(ctx, contextKey{}, t)
}

// Yield sleeps in proportion to the rate of requests in the last time slice. It does nothing unless ctx comes from
// Background, so code that serves both requests and background work may always call it.
func Yield(ctx context.Context) {
	t, ok := ctx.Value(contextKey{}).(*throttle)
	if !ok {
		return
	}
	if pause, isOver := t.endOfSlice(); isOver {
		t.env.Sleep(ctx, pause)
		t.startSlice()
	}
}

// endOfSlice returns how long to sleep, if the time slice is over.
func (t *throttle) endOfSlice() (pause time.Duration, isOver bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	elapsed := t.env.Clock.Since(t.sliceStart)
	if elapsed < timeSlice {
		return 0, false
	}
	worked := min(elapsed, maxCountedWork)
	rate := float64(t.requests.Load()-t.requestsAtStart) / elapsed.Seconds()
	return time.Duration(float64(worked) * min(rate/BusyRate, 1)), true
}

func (t *throttle) startSlice() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sliceStart = t.env.Clock.Now()
	t.requestsAtStart = t.requests.Load()
}
