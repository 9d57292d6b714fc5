package actors

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// A shard shares its time so that neither a flood nor a large bucket holds other requests up.
const (
	// Behind a backlog of this many events, up to mostOvertaking jobs of up to smallJob go first.
	backlogEvents  = 2000
	smallJob       = 8
	mostOvertaking = 256

	// While the node is busy, each core ages agedPerSecond entries, and agedPerEvent more so as to keep up.
	agedPerSecond = 12_000
	agedPerEvent  = 4
)

// overtake moves small jobs ahead of a backlog. Each member's events, and each source's, keep their order.
func overtake(waiting []*job) {
	var events int
	hurried, free := map[*job]bool{}, map[string]bool{}
	for _, j := range waiting {
		if events >= backlogEvents && len(j.writes) <= smallJob && len(hurried) < mostOvertaking {
			hurried[j] = true
			for _, w := range j.writes {
				free[w.Event.Member] = true
			}
		}
		events += len(j.writes)
	}
	if len(hurried) == 0 {
		return
	}
	bound := func(w *Write) bool { return !free[w.Event.Member] || w.Event.Source != "" }
	var first, rest []*job
	for _, j := range waiting {
		if hurried[j] && !slices.ContainsFunc(j.writes, bound) {
			first = append(first, j)
			continue
		}
		rest = append(rest, j)
		for _, w := range j.writes {
			delete(free, w.Event.Member)
		}
	}
	copy(waiting[copy(waiting, first):], rest)
}

// ageable is how many entries a batch with some events may age.
func (s *shard) ageable(now time.Time, events int) int {
	since := min(now.Sub(s.aged), tickInterval)
	if !s.node.busy.Load() {
		return math.MaxInt
	} else if events == 0 && since < tickInterval/2 {
		return 0 // or every append would bring about another
	}
	s.aged = now
	return 1 + agedPerEvent*events + int(since.Seconds()*agedPerSecond*float64(runtime.GOMAXPROCS(0)))/len(s.node.shards)
}
