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
	// A cycle's cost follows the objects in the heap. With bytesPerObject of garbage for each, it is a small share.
	bytesPerObject = 32
	// While garbage comes fast, it may gather for burstLooks, and for one more look for every objectsPerLook. Requests
	// wait longer during a cycle, so long cycles must be rare. It is up to a quarter of the heap, within these bounds.
	burstLooks, objectsPerLook   = 2, 10_000
	minBurstLimit, maxBurstLimit = 48 << 20, 768 << 20
	// A node that allocates less than quietBytes in lookEvery is quiet. After looksUntilIdle of those it is idle.
	lookEvery      = 250 * time.Millisecond
	quietBytes     = 256 << 10
	looksUntilIdle = 120
)

// collectorPacer steers the garbage collector.
//
// Go's default lets the heap double. But large boards have few objects, so they can be collected often and held in
// little more than their size. Go also collects every two minutes for no reason, which takes seconds with many
// small boards; an idle node therefore collects only when it reaches a memory limit.
type collectorPacer struct {
	// heapLimit is where the collector runs as often as it takes to stay within it.
	heapLimit int64
	// allocated is the total at the last look, and recent is what had been added since the one before.
	allocated, recent int64
	quietLooks        int
	// allocatedAtRelease is the total when memory was last given back.
	allocatedAtRelease int64
}

// paceGC works until ctx ends. If GOGC is given, it only sets the limit.
func paceGC(ctx context.Context, heapLimit int64) {
	p := collectorPacer{heapLimit: min(heapLimit, debug.SetMemoryLimit(-1))} // GOMEMLIMIT may be lower.
	debug.SetMemoryLimit(p.heapLimit)
	if os.Getenv("GOGC") != "" {
		<-ctx.Done()
		return
	}
	cycled := make(chan struct{}, 1)
	watch := func() { runtime.AddCleanup(new([64]byte), func(c chan struct{}) { c <- struct{}{} }, cycled) }
	watch()
	p.pace()
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-cycled:
			p.quietLooks = min(p.quietLooks, 1) // An idle node has reached its limit, and begins to count again.
			p.pace()
			watch()
		case <-ticker.C:
			p.look()
		}
	}
}

// targets returns the live heap, the garbage to allow beside it, and the limit to set.
func (p *collectorPacer) targets() (live, headroom, limit int64) {
	live = max(gauge("/gc/heap/live:bytes"), 4<<20)
	headroom = headroomFor(live, gauge("/gc/heap/objects:objects"), p.recent)
	// A node that was started with too low a limit for its data must not collect without pause.
	return live, headroom, max(p.heapLimit, live+live/8)
}

// headroomFor returns the garbage to allow beside a heap of live bytes, when recent bytes came since the last look.
func headroomFor(live, objects, recent int64) int64 {
	usual := max(minHeadroom, live/32, bytesPerObject*objects)
	looks := burstLooks + objects/objectsPerLook
	burstLimit := min(max(live/4, minBurstLimit), maxBurstLimit)
	if burst := min(looks*recent, burstLimit); burst > 2*usual {
		return burst
	}
	return usual
}

func (p *collectorPacer) pace() {
	live, headroom, limit := p.targets()
	debug.SetGCPercent(int(100 * headroom / live))
	debug.SetMemoryLimit(limit)
}

func (p *collectorPacer) look() {
	allocated := gauge("/gc/heap/allocs:bytes")
	p.recent = allocated - p.allocated
	p.allocated = allocated
	if p.recent >= quietBytes {
		p.quietLooks = 0
		return
	}
	p.quietLooks++
	// Go would keep the headroom that some work has filled. Doing this after less work would only add cycles.
	if _, headroom, _ := p.targets(); p.quietLooks == 1 && allocated-p.allocatedAtRelease > 8*headroom {
		p.allocatedAtRelease = allocated
		debug.FreeOSMemory()
	}
	if p.quietLooks == looksUntilIdle {
		_, headroom, limit := p.targets()
		held := gauge("/memory/classes/total:bytes") - gauge("/memory/classes/heap/released:bytes")
		debug.SetMemoryLimit(min(limit, held+headroom))
		debug.SetGCPercent(-1)
	}
}

func gauge(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
