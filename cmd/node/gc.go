package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minHeadroom is the garbage allowed between cycles, however small the heap.
const minHeadroom = 48 << 20

// tuneGC sets the collector's headroom after every cycle, unless GOGC is given. Go's default lets
// the heap double. A cycle's cost follows the objects in the heap, not its bytes, and large boards
// have few objects, so they can be collected often and held in little more than their size.
func tuneGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/objects:objects"}}
	metrics.Read(samples)
	live, objects := max(samples[0].Value.Uint64(), 4<<20), samples[1].Value.Uint64()
	headroom := max(minHeadroom, live/16, 32*objects)
	debug.SetGCPercent(int(100 * headroom / live))
	runtime.AddCleanup(new([64]byte), func(struct{}) { tuneGC() }, struct{}{})
}
