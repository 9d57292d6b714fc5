package games

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rungdb/rung/loadtest/load"
)

// work is a kind of request to one node.
type work struct {
	node        node
	connections int
	// items is the number of members or events in a request.
	items   int
	request func(context.Context, *caller) error
}

// timing is the outcome of running some work for a while.
type timing struct {
	// cpu is the server's, for each item.
	cpu time.Duration
	// latencies are those of all requests, in ascending order.
	latencies []time.Duration
}

func (t timing) percentile(p int) time.Duration { return t.latencies[(len(t.latencies)-1)*p/100] }

func (t timing) String() string {
	return fmt.Sprintf("%.2f µs CPU, p50 %s, p99 %s", t.cpu.Seconds()*1e6, load.Millis(t.percentile(50)),
		load.Millis(t.percentile(99)))
}

// runUntil makes requests until done is closed. Each connection makes at least one.
func (w work) runUntil(ctx context.Context, done <-chan struct{}) (timing, error) {
	var t timing
	var mu sync.Mutex
	cpuBefore, _ := w.node.Usage()
	err := inParallel(ctx, w.connections, func(ctx context.Context, c *caller) error {
		for {
			began := time.Now()
			if err := w.request(ctx, c); err != nil {
				return err
			}
			mu.Lock()
			t.latencies = append(t.latencies, time.Since(began))
			mu.Unlock()
			select {
			case <-done:
				return nil
			default:
			}
		}
	})
	if err != nil {
		return t, err
	}
	cpuAfter, _ := w.node.Usage()
	t.cpu = (cpuAfter - cpuBefore) / time.Duration(len(t.latencies)*w.items)
	slices.Sort(t.latencies)
	return t, nil
}

// compare gives the kinds of work alternating turns, and returns the turn of each that took the median CPU.
func compare(ctx context.Context, kinds ...work) ([]timing, error) {
	turns := make([][]timing, len(kinds))
	for range rounds {
		for i, w := range kinds {
			over, cancel := context.WithTimeout(ctx, turn)
			t, err := w.runUntil(ctx, over.Done())
			cancel()
			if err != nil {
				return nil, err
			}
			w.node.Rest(ctx)
			turns[i] = append(turns[i], t)
		}
	}
	medians := make([]timing, len(kinds))
	for i := range kinds {
		medians[i] = load.Median(turns[i], func(t timing) float64 { return t.cpu.Seconds() })
	}
	return medians, nil
}

// addRow compares kinds of work, and gives the CPU of each as a multiple of that of the first.
func addRow(ctx context.Context, report *load.Table, name string, kinds ...work) error {
	load.Status("%s", name)
	timings, err := compare(ctx, kinds...)
	if err != nil {
		return err
	}
	cells := []string{name, timings[0].String()}
	for _, t := range timings[1:] {
		cells = append(cells, fmt.Sprintf("%s (%s)", t, load.Ratio(t.cpu.Seconds(), timings[0].cpu.Seconds())))
	}
	report.Add(cells...)
	return nil
}
