package load

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Pace says how hard a workload is driven.
type Pace struct {
	Connections int
	Duration    time.Duration
	// Rate is in requests a second; 0 sends the next as soon as the last is answered.
	Rate float64
}

// Measurement is the outcome of one run.
type Measurement struct {
	took, CPU time.Duration
	ByKind    [kinds]Tally
	// Refused were turned away as overload, and unsent were still queued when time ran out.
	Refused, Unsent int64
}

// Tally gathers the measurements of one kind of request.
type Tally struct {
	Items   int64 // members written or ranked, or pages read
	Latency *hdrhistogram.Histogram
}

// NewTallies returns an empty tally for each kind of request.
func NewTallies() (t [kinds]Tally) {
	for k := range t {
		t[k].Latency = hdrhistogram.New(1, int64(time.Hour/time.Microsecond), 2)
	}
	return t
}

// Percentile is the latency that the given percentage of requests stayed within.
func (t Tally) Percentile(p float64) time.Duration {
	return time.Duration(t.Latency.ValueAtPercentile(p)) * time.Microsecond
}

// Rate is how many items were done a second.
func (m *Measurement) Rate(k Kind) float64 { return float64(m.ByKind[k].Items) / m.took.Seconds() }

// Measure runs a workload. At a fixed rate, a request's latency counts from when it was due, so
// time spent queueing behind a slow server is included. A backlog is given as long again to clear.
func (t *Target) Measure(ctx context.Context, w Workload, p Pace) (*Measurement, error) {
	m := &Measurement{ByKind: NewTallies()}
	w.IDs = w.IDs || t.AlwaysIDs
	var next, refused atomic.Int64
	var merging sync.Mutex
	planned := int64(p.Rate * p.Duration.Seconds())
	cpuBefore, _ := t.Usage()
	start := sync.OnceValue(time.Now)
	err := t.connect(ctx, p.Connections, func(ctx context.Context, c *connection) error {
		g := w.generator()
		tallies := NewTallies()
		defer func() {
			merging.Lock()
			defer merging.Unlock()
			for k, own := range tallies {
				m.ByKind[k].Items += own.Items
				m.ByKind[k].Latency.Merge(own.Latency)
			}
		}()
		for began := start(); ctx.Err() == nil; {
			if late := time.Since(began) - p.Duration; late >= 0 && p.Rate == 0 || late >= p.Duration {
				return nil
			}
			n := next.Add(1) - 1
			o := g.request(n)
			due := time.Now()
			if p.Rate > 0 {
				if n >= planned {
					return nil
				}
				due = began.Add(time.Duration(float64(n) / p.Rate * float64(time.Second)))
				if Sleep(ctx, time.Until(due)) != nil {
					break
				}
			}
			if err := c.do(o); errors.Is(err, errOverloaded) {
				refused.Add(1)
				continue
			} else if err != nil {
				return err
			}
			tallies[o.kind].Items += int64(len(o.members))
			if err := tallies[o.kind].Latency.RecordValue(time.Since(due).Microseconds()); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	cpuAfter, _ := t.Usage()
	m.took = time.Since(start())
	m.CPU = cpuAfter - cpuBefore
	m.Refused = refused.Load()
	m.Unsent = max(planned-next.Load(), 0)
	return m, err
}
