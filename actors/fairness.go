package actors

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/throttle"
)

// A shard shares its time, so that neither a flood of events nor the aging of a large window bucket holds
// other requests up.
const (
	// Behind a backlog of backlogEvents, up to maxPromotedJobs jobs of up to smallJobEvents go first.
	backlogEvents   = 2000
	smallJobEvents  = 8
	maxPromotedJobs = 256

	// While the node is busy, each core ages agedPerSecond entries, and agedPerEvent more for each event so
	// that aging keeps up with the writes.
	agedPerSecond = 70_000
	agedPerEvent  = 4
	// On a quiet node one batch follows another. They are small all the same, as requests may come at any moment.
	agedPerQuietBatch = 250
)

// promoteSmallJobs moves small jobs ahead of a backlog. The events of each member, and of each source,
// keep their order.
func (q jobQueue) promoteSmallJobs() {
	candidates := map[*job]bool{}
	// A member's events may move until one of them is found in a job that stays in place.
	movableMembers := map[string]bool{}
	eventsAhead := 0
	for _, j := range q {
		if eventsAhead >= backlogEvents && len(j.writes) <= smallJobEvents && len(candidates) < maxPromotedJobs {
			candidates[j] = true
			for _, w := range j.writes {
				movableMembers[w.Event.Member] = true
			}
		}
		eventsAhead += len(j.writes)
	}
	if len(candidates) == 0 {
		return
	}
	mustStay := func(w Write) bool { return !movableMembers[w.Event.Member] || w.Event.Source != "" }
	var promoted, others []*job
	for _, j := range q {
		if candidates[j] && !slices.ContainsFunc(j.writes, mustStay) {
			promoted = append(promoted, j)
			continue
		}
		others = append(others, j)
		for _, w := range j.writes {
			delete(movableMembers, w.Event.Member)
		}
	}
	copy(q, promoted)
	copy(q[len(promoted):], others)
}

// traffic tells from the count of requests whether the node is busy.
type traffic struct {
	requests   *atomic.Uint64
	atLastTick uint64
	busy       atomic.Bool
}

func (t *traffic) tick() {
	requests := t.requests.Load()
	t.busy.Store(float64(requests-t.atLastTick) >= throttle.BusyRate*tickInterval.Seconds())
	t.atLastTick = requests
}

// agingPacer limits how fast one shard of a busy node ages entries out of their windows.
type agingPacer struct {
	traffic  *traffic
	shards   int
	lastAged time.Time
}

// allowance returns how many entries a batch with some events may age.
func (p *agingPacer) allowance(now time.Time, events int) int {
	if !p.traffic.busy.Load() {
		return agedPerQuietBatch + agedPerEvent*events
	}
	elapsed := min(now.Sub(p.lastAged), tickInterval)
	if events == 0 && elapsed < tickInterval/2 {
		return 0 // Otherwise every append would bring about another.
	}
	p.lastAged = now
	forAllShards := int(elapsed.Seconds() * agedPerSecond * float64(runtime.GOMAXPROCS(0)))
	return 1 + agedPerEvent*events + forAllShards/p.shards
}
