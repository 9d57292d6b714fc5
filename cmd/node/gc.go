package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// minHeadroom is the garbage allowed between cycles, however small the heap.
	minHeadroom = 16 << 20
	// Beyond this size a cycle is long enough to hold requests up, so a third more makes cycles rare.
	largeHeap = 768 << 20
	// A node that allocates less than quietBytes in quietPeriod is idle.
	quietBytes  = 4 << 20
	quietPeriod = 30 * time.Second
)

// paceGC steers the garbage collector until ctx ends, unless GOGC is given. Near heapLimit the collector
// runs as often as it takes to stay within it.
//
// Go's default lets the heap double. But a cycle's cost follows the objects in the heap, not its
// bytes, and large boards have few objects, so they can be collected often and held in little more
// than their size. Go also collects every two minutes for no reason, which takes seconds with many
// small boards; an idle node therefore collects only when it reaches a memory limit.
func paceGC(ctx context.Context, heapLimit int64) {
	heapLimit = min(heapLimit, debug.SetMemoryLimit(-1)) // GOMEMLIMIT may be lower.
	debug.SetMemoryLimit(heapLimit)
	if os.Getenv("GOGC") != "" {
		return
	}
	cycled := make(chan struct{}, 1)
	watch := func() { runtime.AddCleanup(new([64]byte), func(c chan struct{}) { c <- struct{}{} }, cycled) }
	watch()
	ticker := time.NewTicker(quietPeriod)
	defer ticker.Stop()
	for idle, allocated := false, int64(0); ; {
		live := max(gauge("/gc/heap/live:bytes"), 4<<20)
		headroom := max(minHeadroom, live/16, (live-largeHeap)/3, 32*gauge("/gc/heap/objects:objects"))
		// A node that was started with too low a limit for its data must not collect without pause.
		limit := max(heapLimit, live+live/8)
		if !idle {
			debug.SetGCPercent(int(100 * headroom / live))
			debug.SetMemoryLimit(limit)
		}
		select {
		case <-ctx.Done():
			return
		case <-cycled:
			idle = false
			watch()
		case <-ticker.C:
			before := allocated
			allocated = gauge("/gc/heap/allocs:bytes")
			if !idle && allocated-before < quietBytes {
				held := gauge("/memory/classes/total:bytes") - gauge("/memory/classes/heap/released:bytes")
				debug.SetMemoryLimit(min(limit, held+headroom))
				debug.SetGCPercent(-1)
				idle = true
			}
		}
	}
}

func gauge(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
