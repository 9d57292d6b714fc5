package main

import (
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/internal/wait"
)

// usableShare leaves room for requests under way, for views during a checkpoint, and for the collector.
const usableShare = 0.8

// memoryGuard has new members refused while the process holds more than its limit.
type memoryGuard struct {
	limit int64
	full  atomic.Bool
}

// newMemoryGuard takes a limit of 0 for a share of the container's or the machine's memory.
func newMemoryGuard(limit int64, metrics prometheus.Registerer) *memoryGuard {
	if limit == 0 {
		available, _ := memlimit.FromSystem()
		if allowed, err := memlimit.FromCgroup(); err == nil && (available == 0 || allowed < available) {
			available = allowed
		}
		limit = int64(usableShare * float64(available))
	}
	g, f := &memoryGuard{limit: limit}, promauto.With(metrics)
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_memory_limit_bytes", Help: "At this, new members are refused."}, func() float64 { return float64(limit) })
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_memory_used_bytes", Help: "What counts against that."}, func() float64 { return float64(memoryUsed()) })
	return g
}

// memoryUsed leaves out what is free to be used again, though it may still be resident.
func memoryUsed() int64 {
	return gauge("/memory/classes/total:bytes") - gauge("/memory/classes/heap/released:bytes") - gauge("/memory/classes/heap/free:bytes")
}

// run collects garbage before it refuses anything, and now and then while it does, as a deleted
// board frees nothing until that. It looks more often the nearer the limit is.
func (g *memoryGuard) run(ctx context.Context, logger *slog.Logger) {
	const fastestGrowth = 500 << 20 // bytes a second
	var collectAfter time.Time
	for pause := time.Duration(0); g.limit > 0 && wait.Pause(ctx, pause); {
		if began := time.Now(); (memoryUsed() > g.limit || g.full.Load()) && began.After(collectAfter) {
			runtime.GC()
			full := memoryUsed() > g.limit-g.limit/32 // some room must be free, or refusals would flicker
			if collectAfter = time.Now().Add(5 * time.Since(began)); full {
				collectAfter = collectAfter.Add(2 * time.Second)
			}
			if was := g.full.Swap(full); full && !was {
				logger.Error("the node is at its memory limit, and refuses new members", "limit", g.limit)
			} else if was && !full {
				logger.Info("the node takes new members again")
			}
		}
		pause = min(max(time.Duration(float64(g.limit-memoryUsed())/fastestGrowth*float64(time.Second)), 20*time.Millisecond), 2*time.Second)
	}
}
