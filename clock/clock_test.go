package clock

import (
	"testing"
	"time"
)

var trueStart = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// machine has a wall clock that is wrong by some time.
type machine struct {
	uptime, wrongBy time.Duration
}

func (m *machine) read() Reading { return Reading{m.trueTime().Add(m.wrongBy), m.uptime} }

func (m *machine) trueTime() time.Time { return trueStart.Add(m.uptime) }

func near(t *testing.T, what string, got, want time.Time) {
	t.Helper()
	if got.Sub(want).Abs() > Tolerance {
		t.Errorf("%s is %v, want %v", what, got.UTC(), want.UTC())
	}
}

func TestNoSingleClockSetsAClustersTime(t *testing.T) {
	for _, wrongBy := range []time.Duration{72 * time.Hour, -72 * time.Hour} {
		for wrong := 1; wrong <= 3; wrong++ {
			offsets := map[int]time.Duration{wrong: wrongBy}
			m := &machine{wrongBy: offsets[1]}
			c := InCluster(m.read, 3, 1)
			for seat := 2; seat <= 3; seat++ {
				c.Observe(seat, m.trueTime().Add(offsets[seat]), c.Read())
			}
			m.uptime += time.Hour // The other nodes do not answer in this time.
			if off := c.Check(); off != offsets[1] || c.Confirmed() != nil {
				t.Errorf("with clock %d off by %v, this one is said to be off by %v: %v", wrong, wrongBy, off,
					c.Confirmed())
			}
			near(t, "now", c.Now(), m.trueTime())
			near(t, "a stamp", time.Unix(0, c.Stamp(1)), m.trueTime())
			near(t, "the settled time", c.Settled(), m.trueTime())
		}
	}
}

func TestAStepOfAClusterNodesClockMovesNothing(t *testing.T) {
	m := new(machine)
	c := InCluster(m.read, 3, 1)
	c.Observe(2, m.trueTime(), c.Read())
	c.Observe(3, m.trueTime(), c.Read())
	m.wrongBy = 72 * time.Hour
	near(t, "the time before the step is noticed", c.Now(), m.trueTime())
	c.Check()
	near(t, "the time after that", c.Now(), m.trueTime())
}

func TestTimeIsInDoubtWithoutTwoClocksThatAgree(t *testing.T) {
	m := &machine{wrongBy: 72 * time.Hour}
	c := InCluster(m.read, 3, 1)
	if c.Confirmed() == nil {
		t.Error("one clock of three confirms itself")
	}
	c.Observe(2, m.trueTime(), c.Read())
	if c.Confirmed() == nil {
		t.Error("two clocks that are three days apart confirm each other")
	}
	c.Observe(3, m.trueTime(), c.Read())
	if err := c.Confirmed(); err != nil {
		t.Error(err)
	}
}

func TestASlowAnswerIsNoWrongClock(t *testing.T) {
	m := new(machine)
	c := InCluster(m.read, 3, 1)
	asked := c.Read()
	theirs := m.trueTime().Add(time.Second)
	m.uptime += 30 * time.Second
	c.Observe(2, theirs, asked)
	c.Observe(3, theirs, asked)
	if off := c.Check(); off != 0 {
		t.Errorf("the clock is said to be off by %v", off)
	}
}

func TestALoneNodeHoldsAStepForwardUntilItHasLasted(t *testing.T) {
	m := new(machine)
	c := Alone(m.read)
	m.wrongBy = 72 * time.Hour
	near(t, "now", c.Now(), m.read().Wall)
	near(t, "the settled time", c.Settled(), m.trueTime())
	if off := c.Check(); off != m.wrongBy {
		t.Errorf("the step is said to be %v", off)
	}
	m.uptime += StepHold
	if off := c.Check(); off != 0 {
		t.Errorf("after the hold the step is said to be %v", off)
	}
	near(t, "the settled time after the hold", c.Settled(), m.read().Wall)
}

func TestStampsRiseThroughASmallStepBackAndFollowALargeOne(t *testing.T) {
	m := new(machine)
	c := Alone(m.read)
	first := c.Stamp(3)
	m.wrongBy = -time.Second
	if next := c.Stamp(1); next != first+3 || c.Now().UnixNano() != next {
		t.Errorf("the next stamp is %d after the first, and now %d", next-first, c.Now().UnixNano()-first)
	}
	m.wrongBy = 72 * time.Hour
	fromTheFuture := c.Stamp(1)
	m.wrongBy = 0
	c.StampAfter(fromTheFuture)
	near(t, "a stamp", time.Unix(0, c.Stamp(1)), m.trueTime())
	near(t, "now", c.Now(), m.trueTime())
}

func TestAClockThatHasLostItsSettingIsInDoubt(t *testing.T) {
	m := &machine{wrongBy: -27 * 365 * 24 * time.Hour}
	if Alone(m.read).Confirmed() == nil {
		t.Error("the year 2000 is believed")
	}
}
