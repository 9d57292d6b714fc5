package ranking

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMetaThatGrowsStepByStepLeavesLittleBehind(t *testing.T) {
	for _, members := range []int{10, 200, 3000} {
		x := new(Index)
		m := model{}
		random := rand.New(rand.NewPCG(3, 3))
		var view *View
		var viewed []modelEntry
		for size := 32; size <= 1024; size += 32 {
			for _, id := range random.Perm(members) {
				e := modelEntry{
					Key{Score: random.Int64N(50), Member: fmt.Sprint(id)},
					strings.Repeat("x", size-4) + fmt.Sprintf("%04d", id),
				}
				x.Set(e.Key, []byte(e.meta))
				m[e.Member] = e
			}
			if size == 512 {
				view = x.View()
				viewed = m.sorted()
			}
		}
		checkIndex(t, x, m.sorted())
		checkView(t, view, viewed)
		if got, most := x.Bytes(), members*1400+3*min(chunkBytes, members*1024); got > most {
			t.Errorf("%d members with 1 KiB of meta take %d bytes, want at most %d", members, got, most)
		}
	}
}

func TestTheMeterFollowsTheHeap(t *testing.T) {
	for _, c := range []struct{ indexes, members, meta int }{
		{1, 100_000, 0}, {1, 5000, 1000}, {2000, 3, 0}, {500, 100, 30}, {100, 600, 0},
	} {
		var meter Meter
		indexes := make([]Index, c.indexes)
		random := rand.New(rand.NewPCG(4, 4))
		write := func() {
			for i := range indexes {
				for id := range c.members {
					indexes[i].Set(Key{Score: random.Int64(), Member: fmt.Sprintf("%016d", id)},
						make([]byte, random.IntN(c.meta+1)))
				}
			}
		}
		empty := liveHeap()
		for i := range indexes {
			indexes[i].CountIn(&meter)
		}
		write()
		if heap := liveHeap() - empty; meter.Held() < heap*9/10 || meter.Held() > heap*12/10 {
			t.Errorf("%+v: the meter has %d bytes, and the heap %d", c, meter.Held(), heap)
		}
		var views []*View
		for i := range indexes {
			views = append(views, indexes[i].View())
		}
		viewed := liveHeap() - meter.Held()
		write()
		if heap := liveHeap() - viewed - meter.Held(); meter.Pinned() < heap*8/10 {
			t.Errorf("%+v: the meter has %d bytes pinned, and the heap %d", c, meter.Pinned(), heap)
		}
		for i, view := range views {
			indexes[i].Clear()
			view.Close()
		}
		if meter.Held() != 0 || meter.Pinned() != 0 {
			t.Errorf("%+v: %d bytes are left, and %d pinned", c, meter.Held(), meter.Pinned())
		}
	}
}
