package board

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/when"
)

// Never is the end of a manual period that is open.
const Never = math.MaxInt64

const (
	day = 24 * time.Hour
	// Weeks are counted from the Monday before the Unix epoch.
	weekOffset = 3 * day
	// maxPeriod keeps the arithmetic on a period's number from overflowing.
	maxPeriod = 1 << 33
)

// ZoneName returns the IANA name of the zone that a board's periods follow, or "" for UTC. Stored definitions may
// spell it otherwise, or have a zone on manual or fixed-length periods, which follow none.
func ZoneName(reset *stored.Reset) string {
	name := when.StoredZone(reset.Timezone).String()
	if name == "UTC" || !(Calendar{reset: reset}).byWallClock() {
		return ""
	}
	return name
}

// Calendar numbers a board's periods. Each begins where the one before ends. Those of a calendar
// go by the wall clock: an hour that it repeats is one long period, and one that it skips is empty.
type Calendar struct {
	reset   *stored.Reset
	seasons *stored.Seasons
	zone    *time.Location
}

// CalendarOf needs a board with periods.
func CalendarOf(def *Definition) Calendar {
	return Calendar{def.Periods, def.Seasons, when.StoredZone(def.Periods.Timezone)}
}

// Span is a period's number and times. Its end belongs to the next.
type Span struct{ Period, Start, End int64 }

// At returns the period that a time falls in. Before a board's start, that is not positive.
func (c Calendar) At(t int64) int64 {
	n, cuts := c.nominal(t), c.seasons.GetCuts()
	if len(cuts) > 0 && (t >= cuts[0].End || c.reset.Every == stored.Every_EVERY_MANUAL) {
		n = max(n, cuts[0].Period) // earlier cuts may have been forgotten
	}
	for c.End(n) <= t {
		n++
	}
	return n
}

// Current is the period that reads show at a time.
func (c Calendar) Current(now int64) int64 { return max(c.At(now), 1) }

// First is the period in which the board came to this region.
func (c Calendar) First() int64 { return c.Current(c.seasons.GetBegan()) }

// Previous passes over an hour that was skipped.
func (c Calendar) Previous(n int64) int64 {
	for n--; n > 1 && c.Skipped(n); {
		n--
	}
	return n
}

// Skipped reports that the wall clock jumped over a period.
func (c Calendar) Skipped(n int64) bool {
	return c.byWallClock() && c.nominalStart(n) == c.nominalStart(n+1)
}

func (c Calendar) byWallClock() bool {
	return c.reset.Every != stored.Every_EVERY_MANUAL && c.reset.Every != stored.Every_EVERY_LENGTH
}

// Over is the last period whose grace has ended by a time.
func (c Calendar) Over(now int64) int64 { return c.At(now-c.reset.Grace) - 1 }

// Deadline is when a period's grace ends.
func (c Calendar) Deadline(n int64) int64 { return min(c.End(n), Never-c.reset.Grace) + c.reset.Grace }

// End is when a period ends, or Never.
func (c Calendar) End(n int64) int64 {
	end := int64(Never)
	if c.reset.Every != stored.Every_EVERY_MANUAL {
		end = c.nominalStart(n + 1)
	}
	if at, found := findCut(c.seasons.GetCuts(), n); found {
		return min(end, c.seasons.Cuts[at].End)
	}
	return end
}

func findCut(cuts []*stored.Cut, period int64) (int, bool) {
	return slices.BinarySearchFunc(cuts, period, func(c *stored.Cut, n int64) int { return cmp.Compare(c.Period, n) })
}

// Span returns a period's times.
func (c Calendar) Span(n int64) Span {
	s := Span{n, c.End(n - 1), c.End(n)}
	if s.Start == Never {
		s.Start = min(c.seasons.GetBegan(), s.End)
	}
	return s
}

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// nominal is never later than the period of t.
func (c Calendar) nominal(t int64) int64 {
	switch c.reset.Every {
	case stored.Every_EVERY_MANUAL:
		return 1
	case stored.Every_EVERY_LENGTH:
		return floorDiv(max(t, c.reset.Start-1)-c.reset.Start, c.reset.Length) + 1
	default:
		_, offset := time.Unix(0, t).In(c.zone).Zone()
		return c.numberOf(time.Unix(int64(offset), t-c.reset.Time).UTC())
	}
}

// numberOf and wallOf go between a period's number and a reading of the wall clock, written in UTC.
func (c Calendar) numberOf(wall time.Time) int64 {
	switch c.reset.Every {
	case stored.Every_EVERY_HOUR:
		return floorDiv(wall.UnixNano(), int64(time.Hour))
	case stored.Every_EVERY_DAY:
		return floorDiv(wall.UnixNano(), int64(day))
	case stored.Every_EVERY_WEEK:
		return floorDiv(wall.Add(weekOffset).UnixNano(), int64(7*day))
	}
	return int64(wall.Year()-1970)*12 + int64(wall.Month()) - 1
}

func (c Calendar) wallOf(n int64) time.Time {
	epoch := time.Unix(0, 0).UTC()
	switch c.reset.Every {
	case stored.Every_EVERY_HOUR:
		return time.Unix(n*3600, 0).UTC()
	case stored.Every_EVERY_DAY:
		return epoch.AddDate(0, 0, int(n))
	case stored.Every_EVERY_WEEK:
		return epoch.AddDate(0, 0, 7*int(n)).Add(-weekOffset)
	}
	return epoch.AddDate(0, int(n), 0)
}

// nominalStart is the first moment at which the wall clock has reached the period's cut. time.Date
// leaves open which moment it picks around a change of offset.
func (c Calendar) nominalStart(n int64) int64 {
	if c.reset.Every == stored.Every_EVERY_LENGTH {
		return c.reset.Start + min(n-1, (Never-max(c.reset.Start, 0))/c.reset.Length)*c.reset.Length
	}
	wall := c.wallOf(n).Add(time.Duration(c.reset.Time))
	for from := wall.Add(-day).In(c.zone); ; {
		_, offset := from.Zone()
		_, end := from.ZoneBounds()
		if at := wall.Add(-time.Duration(offset) * time.Second); end.IsZero() || at.Before(end) || !end.After(from) {
			return max(at.UnixNano(), from.UnixNano())
		}
		from = end
	}
}

var idLayouts = map[stored.Every]string{stored.Every_EVERY_HOUR: "2006-01-02T15", stored.Every_EVERY_DAY: "2006-01-02", stored.Every_EVERY_MONTH: "2006-01"}

// ID is how users name a period.
func (c Calendar) ID(n int64) string {
	if !c.byWallClock() {
		return strconv.FormatInt(n, 10)
	} else if c.reset.Every == stored.Every_EVERY_WEEK {
		year, week := c.wallOf(n).ISOWeek()
		return fmt.Sprintf("%d-W%02d", year, week)
	}
	return c.wallOf(n).Format(idLayouts[c.reset.Every])
}

// Parse undoes ID.
func (c Calendar) Parse(id string, now int64) (int64, error) {
	n, _ := strconv.ParseInt(id, 10, 64)
	if c.reset.Every == stored.Every_EVERY_WEEK {
		var year, week int
		_, _ = fmt.Sscanf(id, "%4d-W%2d", &year, &week) // what is wrong shows below
		n = c.numberOf(time.Date(year, 1, 4+7*(week-1), 0, 0, 0, 0, time.UTC))
	} else if c.byWallClock() {
		wall, _ := time.Parse(idLayouts[c.reset.Every], id)
		n = c.numberOf(wall)
	}
	if n < 1 || n > maxPeriod || c.ID(n) != id || c.byWallClock() && c.wallOf(n).Year() > 2200 {
		return 0, problem.New(problem.InvalidRequest, "%.40q is not a period of this board; the current one is %s", id, c.ID(c.Current(now)))
	}
	return n, nil
}

// Resolve reads an id, "previous", or "" or "current" for the current period. It refuses one that has not begun.
func (c Calendar) Resolve(text string, now int64) (n int64, err error) {
	switch n = c.Current(now); text {
	case "", "current":
	case "previous":
		if n = c.Previous(n); n < 1 {
			err = problem.New(problem.PeriodNotFound, "the board is in its first period")
		}
	default:
		if n, err = c.Parse(text, now); err == nil && n > c.Current(now+int64(MaxAhead)) {
			err = problem.New(problem.PeriodNotFound, "period %s has not begun; the current one is %s", text, c.ID(c.Current(now)))
		}
	}
	return n, err
}
