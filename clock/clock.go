// Package clock tells the region's time, which stamps events, picks periods and ends them.
//
// A node that is alone has only its own clock. In a cluster the region's time is the median of the
// journal nodes' clocks, so that no single wrong clock decides anything. Each journal node's clock is one
// vote, and is kept as an offset from this node's monotonic clock. A vote therefore stays valid while its node
// is down, and does not move when this node's wall clock is set.
//
// Stamps rise strictly, and Now is never before the last one, unless a clock is set back by more than Tolerance.
package clock

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
)

const (
	// Tolerance is how far a clock may be off, or be set, without counting as wrong.
	Tolerance = 5 * time.Second
	// StepHold is how long a node that is alone waits before it trusts a jump forward of its clock. Until then
	// the jump ends no period and expires nothing.
	StepHold = 10 * time.Minute
	// maxDisagreement is how near two clocks must be to confirm each other.
	maxDisagreement = time.Minute
)

// earliest is before any release. A clock that reads less has lost its setting.
var earliest = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Reading is a machine's two clocks at one moment.
type Reading struct {
	Wall time.Time
	// Uptime is monotonic, and counts from any moment.
	Uptime time.Duration
}

// offset is the wall clock's time at an uptime of 0, in Unix nanoseconds. Only setting the clock changes it.
func (r Reading) offset() int64 { return r.Wall.UnixNano() - int64(r.Uptime) }

// Source reads a machine's clocks.
type Source func() Reading

// NewSource returns the source that reads an Env's clock.
func NewSource(e env.Env) Source {
	start := e.Clock.Now()
	return func() Reading {
		now := e.Clock.Now()
		return Reading{Wall: now, Uptime: now.Sub(start)}
	}
}

// Clock is safe for concurrent use.
type Clock struct {
	source Source
	// seats is the number of journal nodes, or 0 for a node that is alone.
	seats int
	// seat is this node's number among the journal nodes, from 1, or 0 if it is not one of them.
	seat int

	// trustedOffset is the median of the votes. On a node that is alone, it is the greatest offset that Check
	// has accepted.
	trustedOffset atomic.Int64
	// confirmed is set while most journal nodes have voted, and most of the votes agree with the median.
	confirmed     atomic.Bool
	lastStamp     atomic.Int64
	latestArrival atomic.Int64

	mu        sync.Mutex
	votes     map[int]int64  // each journal node's offset, by seat
	steppedAt *time.Duration // the uptime at which a jump forward was noticed, or nil if none is being held
}

// Alone returns the clock of a region of one node.
func Alone(source Source) *Clock { return InCluster(source, 0, 0) }

// InCluster returns the clock of a node in a region that has seats journal nodes. seat is the node's number
// among them, from 1, or 0 if it is not a journal node.
func InCluster(source Source, seats, seat int) *Clock {
	c := &Clock{source: source, seats: seats, seat: seat, votes: map[int]int64{}}
	c.trustedOffset.Store(source().offset())
	c.Check()
	return c
}

// Read returns this machine's own clocks.
func (c *Clock) Read() Reading { return c.source() }

func (c *Clock) regionTime(r Reading) int64 {
	if c.seats == 0 {
		return r.Wall.UnixNano()
	}
	return c.trustedOffset.Load() + int64(r.Uptime)
}

// notBefore returns the later of now and a stamp, so that time does not go back by a little. A stamp that is
// more than Tolerance ahead is ignored: it is from a wrong clock, and going by it would hide every write until then.
func notBefore(now, stamp int64) int64 {
	if stamp-now > int64(Tolerance) {
		return now
	}
	return max(now, stamp)
}

// Now returns the region's time. It is never before the last stamp, so a read picks the period that an
// acknowledged write went to.
func (c *Clock) Now() time.Time {
	return time.Unix(0, notBefore(c.regionTime(c.source()), c.lastStamp.Load()))
}

// Stamp reserves n times of arrival, a nanosecond apart, and returns the first.
func (c *Clock) Stamp(n int) int64 {
	for {
		last := c.lastStamp.Load()
		first := notBefore(c.regionTime(c.source()), last+1)
		if c.lastStamp.CompareAndSwap(last, first+int64(n)-1) {
			return first
		}
	}
}

// StampAfter makes all further stamps later than one that was read from the journal, unless that one lies in
// the future.
func (c *Clock) StampAfter(stamp int64) {
	raise(&c.latestArrival, stamp)
	if notBefore(c.regionTime(c.source()), stamp) == stamp {
		raise(&c.lastStamp, stamp)
	}
}

// raise sets a value to at least to.
func raise(value *atomic.Int64, to int64) {
	for {
		old := value.Load()
		if old >= to || value.CompareAndSwap(old, to) {
			return
		}
	}
}

// LatestArrival is the latest time of arrival in the journal. It is after Now if a clock has been wrong.
func (c *Clock) LatestArrival() time.Time { return time.Unix(0, c.latestArrival.Load()) }

// Settled is the time to go by for what is hard to take back, such as ending a period or forgetting an id.
// It is behind Now while a jump forward is being held, and means nothing while Confirmed returns an error.
func (c *Clock) Settled() time.Time {
	r := c.source()
	return time.Unix(0, min(c.regionTime(r), c.trustedOffset.Load()+int64(r.Uptime+Tolerance)))
}

var (
	errUnset = problem.New(problem.Unavailable, "the node's clock reads a year before %d; set it", earliest.Year())

	errUnconfirmed = problem.New(problem.Unavailable,
		"the region's time is not known, as no majority of the journal nodes' clocks agree within %v", maxDisagreement)
)

// Confirmed returns an error while the region's time is in doubt.
func (c *Clock) Confirmed() error {
	switch {
	case c.seats > 0 && !c.confirmed.Load():
		return errUnconfirmed
	case c.regionTime(c.source()) < earliest.UnixNano():
		return errUnset
	}
	return nil
}

// Observe records a journal node's vote. theirs is that node's wall clock, which it read at some moment between
// asked, this node's reading when it sent the question, and now.
func (c *Clock) Observe(seat int, theirs time.Time, asked Reading) {
	answered := c.source()
	least := theirs.UnixNano() - int64(answered.Uptime)
	most := theirs.UnixNano() - int64(asked.Uptime)
	// Their offset lies between least and most. If ours does too, the clocks are taken to agree, since a slow
	// answer is no sign of a wrong clock. Otherwise the vote is the least offset, so that it is never too late a time.
	vote := answered.offset()
	if vote < least || vote > most {
		vote = least
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.votes[seat] = vote
	c.countVotes(answered)
}

// Check looks for changes of this node's wall clock, and must be called a few times a second. It returns how far
// that clock is ahead of the time that the region goes by.
func (c *Clock) Check() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.source()
	if c.seats > 0 {
		c.countVotes(now)
		return time.Duration(now.offset() - c.trustedOffset.Load())
	}
	step := time.Duration(now.offset() - c.trustedOffset.Load())
	if step > Tolerance && c.steppedAt == nil {
		c.steppedAt = &now.Uptime
	}
	if step > Tolerance && now.Uptime-*c.steppedAt < StepHold {
		return step
	}
	c.steppedAt = nil
	raise(&c.trustedOffset, now.offset())
	return 0
}

// countVotes sets the region's time to the median vote. Of two middle votes it takes the earlier, so that a majority
// of the clocks has passed whatever time it gives. The caller holds mu.
func (c *Clock) countVotes(own Reading) {
	if c.seat > 0 {
		c.votes[c.seat] = own.offset()
	}
	votes := slices.Sorted(maps.Values(c.votes))
	if len(votes) == 0 {
		return
	}
	median := votes[(len(votes)-1)/2]
	agreeing := 0
	for _, vote := range votes {
		if time.Duration(vote-median).Abs() <= maxDisagreement {
			agreeing++
		}
	}
	c.trustedOffset.Store(median)
	c.confirmed.Store(len(votes) > c.seats/2 && agreeing > len(votes)/2)
}
