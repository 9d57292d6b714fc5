// Package clock tells the region's time, which stamps events, picks periods and ends them.
//
// A node that is alone has only its own clock. In a cluster the region's time is the median of the
// journal nodes' clocks, so that no single wrong one decides anything. Each of those is kept as an offset
// from this node's monotonic clock: a vote stays good while its node is down, and no step of this
// node's wall clock moves it.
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
	// StepHold is how long a node that is alone lets a step forward prove itself. Until then the step
	// ends no period and expires nothing.
	StepHold = 10 * time.Minute
	// agreement is how near two clocks must be to vouch for each other.
	agreement = time.Minute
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
	// seats is the number of journal nodes, or 0 for a node that is alone. seat is this node's place
	// among them, from 1, or 0 if it has none.
	seats, seat int

	// trusted is the offset that the votes give or, on a node that is alone, the greatest that has lasted.
	trusted   atomic.Int64
	confirmed atomic.Bool
	lastStamp atomic.Int64
	latest    atomic.Int64

	mu        sync.Mutex
	votes     map[int]int64  // offsets by seat
	steppedAt *time.Duration // the uptime at which a step that is being held was noticed
}

// Alone returns the clock of a region of one node.
func Alone(source Source) *Clock { return InCluster(source, 0, 0) }

// InCluster returns the clock of a node among some journal nodes. seat is its place among them, from 1, or 0.
func InCluster(source Source, seats, seat int) *Clock {
	c := &Clock{source: source, seats: seats, seat: seat, votes: map[int]int64{}}
	c.trusted.Store(source().offset())
	c.Check()
	return c
}

// Read returns this machine's own clocks.
func (c *Clock) Read() Reading { return c.source() }

func (c *Clock) regionTime(r Reading) int64 {
	if c.seats == 0 {
		return r.Wall.UnixNano()
	}
	return c.trusted.Load() + int64(r.Uptime)
}

// notBefore keeps time from going back by a little. A stamp that is further ahead is from a wrong
// clock, and waiting for it would hide every write until then.
func notBefore(now, stamp int64) int64 {
	if stamp-now > int64(Tolerance) {
		return now
	}
	return max(now, stamp)
}

// Now is never before the last stamp, so a read picks the period that an acknowledged write went to.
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
	raise(&c.latest, stamp)
	if notBefore(c.regionTime(c.source()), stamp) == stamp {
		raise(&c.lastStamp, stamp)
	}
}

func raise(value *atomic.Int64, to int64) {
	for old := value.Load(); old < to && !value.CompareAndSwap(old, to); {
		old = value.Load()
	}
}

// LatestArrival is the latest time of arrival in the journal. It is after Now if a clock has been wrong.
func (c *Clock) LatestArrival() time.Time { return time.Unix(0, c.latest.Load()) }

// Settled is the time to go by for what is hard to take back, such as ending a period or forgetting an id.
// It is behind Now while a step forward is being held, and means nothing while Confirmed fails.
func (c *Clock) Settled() time.Time {
	r := c.source()
	return time.Unix(0, min(c.regionTime(r), c.trusted.Load()+int64(r.Uptime+Tolerance)))
}

var (
	errUnset = problem.New(problem.Unavailable, "the node's clock reads a year before %d; set it", earliest.Year())

	errUnconfirmed = problem.New(problem.Unavailable,
		"the region's time is not known, as no majority of the journal nodes' clocks agree within %v", agreement)
)

// Confirmed fails while the region's time is in doubt.
func (c *Clock) Confirmed() error {
	switch {
	case c.seats > 0 && !c.confirmed.Load():
		return errUnconfirmed
	case c.regionTime(c.source()) < earliest.UnixNano():
		return errUnset
	}
	return nil
}

// Observe takes a journal node's wall clock, which it read after this node asked for it.
func (c *Clock) Observe(seat int, theirs time.Time, asked Reading) {
	answered := c.source()
	least, most := theirs.UnixNano()-int64(answered.Uptime), theirs.UnixNano()-int64(asked.Uptime)
	// A slow answer is no sign of a wrong clock. Where the two do differ, the vote is never too late a time.
	vote := answered.offset()
	if vote < least || vote > most {
		vote = least
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.votes[seat] = vote
	c.countVotes(answered)
}

// Check must be called a few times a second. It returns how far this node's clock is ahead of the
// time that the region goes by.
func (c *Clock) Check() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.source()
	if c.seats > 0 {
		c.countVotes(now)
		return time.Duration(now.offset() - c.trusted.Load())
	}
	step := time.Duration(now.offset() - c.trusted.Load())
	if step > Tolerance && c.steppedAt == nil {
		c.steppedAt = &now.Uptime
	}
	if step > Tolerance && now.Uptime-*c.steppedAt < StepHold {
		return step
	}
	c.steppedAt = nil
	raise(&c.trusted, now.offset())
	return 0
}

// countVotes takes the earlier of two middle clocks, so that a majority has passed whatever time it gives.
func (c *Clock) countVotes(own Reading) {
	if c.seat > 0 {
		c.votes[c.seat] = own.offset()
	}
	votes := slices.Sorted(maps.Values(c.votes))
	if len(votes) == 0 {
		return
	}
	median, agreeing := votes[(len(votes)-1)/2], 0
	for _, vote := range votes {
		if time.Duration(vote-median).Abs() <= agreement {
			agreeing++
		}
	}
	c.trusted.Store(median)
	c.confirmed.Store(len(votes) > c.seats/2 && agreeing > len(votes)/2)
}
