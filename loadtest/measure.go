package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// pace says how hard a workload is driven.
type pace struct {
	connections int
	duration    time.Duration
	// rate is in requests a second; 0 sends the next as soon as the last is answered.
	rate float64
}

// measurement is the outcome of one run.
type measurement struct {
	took, cpu time.Duration
	byKind    [kinds]tally
	// refused were turned away as overload, and unsent were still queued when time ran out.
	refused, unsent int64
}

type tally struct {
	items   int64 // members written or ranked, or pages read
	latency *hdrhistogram.Histogram
}

func newTallies() (t [kinds]tally) {
	for k := range t {
		t[k].latency = hdrhistogram.New(1, int64(time.Hour/time.Microsecond), 2)
	}
	return t
}

func (t tally) percentile(p float64) time.Duration {
	return time.Duration(t.latency.ValueAtPercentile(p)) * time.Microsecond
}

func (m *measurement) rate(k kind) float64 { return float64(m.byKind[k].items) / m.took.Seconds() }

// measure runs a workload. At a fixed rate, a request's latency counts from when it was due, so
// time spent queueing behind a slow server is included. A backlog is given as long again to clear.
func (t *target) measure(ctx context.Context, w workload, p pace) (*measurement, error) {
	m := &measurement{byKind: newTallies()}
	var next, refused atomic.Int64
	var merging sync.Mutex
	planned := int64(p.rate * p.duration.Seconds())
	cpuBefore, _ := t.usage()
	start := sync.OnceValue(time.Now)
	err := t.connect(ctx, p.connections, func(ctx context.Context, c *connection) error {
		g := w.generator()
		tallies := newTallies()
		defer func() {
			merging.Lock()
			defer merging.Unlock()
			for k, own := range tallies {
				m.byKind[k].items += own.items
				m.byKind[k].latency.Merge(own.latency)
			}
		}()
		for began := start(); ctx.Err() == nil; {
			if late := time.Since(began) - p.duration; late >= 0 && p.rate == 0 || late >= p.duration {
				return nil
			}
			n := next.Add(1) - 1
			o := g.request(n)
			due := time.Now()
			if p.rate > 0 {
				if n >= planned {
					return nil
				}
				due = began.Add(time.Duration(float64(n) / p.rate * float64(time.Second)))
				if sleep(ctx, time.Until(due)) != nil {
					break
				}
			}
			if err := c.do(o); errors.Is(err, errOverloaded) {
				refused.Add(1)
				continue
			} else if err != nil {
				return err
			}
			tallies[o.kind].items += int64(len(o.members))
			if err := tallies[o.kind].latency.RecordValue(time.Since(due).Microseconds()); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	cpuAfter, _ := t.usage()
	m.took = time.Since(start())
	m.cpu = cpuAfter - cpuBefore
	m.refused = refused.Load()
	m.unsent = max(planned-next.Load(), 0)
	return m, err
}
