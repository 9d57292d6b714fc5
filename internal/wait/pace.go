package wait

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// breath is how long background work runs before it looks up.
	breath = time.Millisecond
	// BusyRate is the requests a second at which it rests as long as it has worked. It rests at most mostRest times that.
	BusyRate = 2000
	mostRest = 4
)

// pacer belongs to one goroutine.
type pacer struct {
	requests *atomic.Uint64
	seen     uint64
	since    time.Time
}

type pacerKey struct{}

// Paced gives one goroutine's long work a context in which Breathe leaves the processor to requests.
// Go's scheduler has no priorities, and on a small machine such work would hold one up for every other.
func Paced(ctx context.Context, requests *atomic.Uint64) context.Context {
	return context.WithValue(ctx, pacerKey{}, &pacer{requests, requests.Load(), time.Now()})
}

// Breathe rests in proportion to the requests that came since it last did. An idle node never rests.
func Breathe(ctx context.Context) {
	p, _ := ctx.Value(pacerKey{}).(*pacer)
	if p == nil || time.Since(p.since) < breath {
		return
	}
	// A long time since is mostly waiting, for the disk or for something to do.
	worked, came := min(time.Since(p.since), 20*breath), p.requests.Load()-p.seen
	rate := float64(came) / time.Since(p.since).Seconds()
	time.Sleep(time.Duration(float64(worked) * min(rate/BusyRate, mostRest)))
	p.seen, p.since = p.requests.Load(), time.Now()
}
