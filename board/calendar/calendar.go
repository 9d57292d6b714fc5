// Package calendar cuts time into a board's periods, and names them.
//
// Periods are numbered, and each begins where the one before it ends. Hours, days, weeks, months and years
// go by the wall clock of the board's time zone: an hour that the clock repeats is one long period, and an hour
// that it skips is an empty one. All times are Unix nanoseconds.
package calendar

import (
	"cmp"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/intmath"
	"github.com/rungdb/rung/internal/when"
)

const (
	day = 24 * time.Hour
	// Weeks are counted from the Monday before the Unix epoch.
	weekOffset = 3 * day
)

// Calendar numbers the periods of one board.
type Calendar struct {
	reset *board.Reset
	began int64
	cuts  []board.Cut
	// reviewed is the last period whose review was ended by hand.
	reviewed int64
	zone     *time.Location
}

// Of returns the calendar of a board, which must have periods.
func Of(def *board.Definition) Calendar {
	c := Calendar{reset: def.Periods, zone: when.StoredZone(def.Periods.Timezone)}
	if def.Seasons != nil {
		c.began = def.Seasons.Began
		c.cuts = def.Seasons.Cuts
		c.reviewed = def.Seasons.Reviewed
	}
	return c
}

// OfSnapshots returns the calendar at the start of whose periods a board's snapshots are taken.
func OfSnapshots(rule *board.Snapshots) Calendar {
	return Calendar{reset: &rule.Every, zone: when.StoredZone(rule.Every.Timezone)}
}

// ZoneName returns the IANA name of the zone that a board's periods follow, or "" for UTC. Stored definitions may
// spell it otherwise, or have a zone on manual or fixed-length periods, which follow none.
func ZoneName(reset *board.Reset) string {
	name := when.StoredZone(reset.Timezone).String()
	if name == "UTC" || !byWallClock(reset) {
		return ""
	}
	return name
}

func byWallClock(reset *board.Reset) bool {
	return reset.Every != board.EveryManual && reset.Every != board.EveryLength && reset.Every != board.EveryOnce
}

// Span is a period's number and times. The moment End belongs to the next period.
type Span struct{ Period, Start, End int64 }

// At returns the period that a time falls in. Before a board's start, that is not positive. After the end of a
// tournament it is 2, which never ends and is no period of the board.
func (c Calendar) At(moment int64) int64 {
	period := c.scheduledPeriod(moment)
	if len(c.cuts) > 0 && (moment >= c.cuts[0].End || c.reset.Every == board.EveryManual) {
		period = max(period, c.cuts[0].Period) // Earlier cuts may have been forgotten.
	}
	for c.End(period) <= moment {
		period++
	}
	return period
}

// Current is the period that reads show at a time.
func (c Calendar) Current(now int64) int64 {
	if c.reset.Every == board.EveryOnce {
		return 1
	}
	return max(c.At(now), 1)
}

// First is the period in which the board came to this region.
func (c Calendar) First() int64 { return c.Current(c.began) }

// Previous is the period before one, passing over any that the wall clock skipped.
func (c Calendar) Previous(period int64) int64 {
	period--
	for period > 1 && c.Skipped(period) {
		period--
	}
	return period
}

// Skipped reports that the wall clock jumped over a period.
func (c Calendar) Skipped(period int64) bool {
	return byWallClock(c.reset) && c.scheduledStart(period) == c.scheduledStart(period+1)
}

// LastPastGrace is the last period whose grace has ended by a time.
func (c Calendar) LastPastGrace(now int64) int64 { return c.At(now-c.reset.Grace) - 1 }

// LastOver is the last period whose grace and review have ended by a time.
func (c Calendar) LastOver(now int64) int64 {
	over := c.LastPastGrace(now - c.reset.Review)
	if over < c.reviewed {
		return min(c.reviewed, c.LastPastGrace(now))
	}
	return over
}

// GraceEnd is when a period stops taking scores.
func (c Calendar) GraceEnd(period int64) int64 {
	return min(c.End(period), board.Never-c.reset.Grace) + c.reset.Grace
}

// Deadline is when a period's grace and review end.
func (c Calendar) Deadline(period int64) int64 {
	if period <= c.reviewed {
		return c.GraceEnd(period)
	}
	return min(c.GraceEnd(period), board.Never-c.reset.Review) + c.reset.Review
}

// End is when a period ends, or board.Never.
func (c Calendar) End(period int64) int64 {
	end := int64(board.Never)
	if c.reset.Every != board.EveryManual {
		end = c.scheduledStart(period + 1)
	}
	if at, found := FindCut(c.cuts, period); found {
		return min(end, c.cuts[at].End)
	}
	return end
}

// FindCut returns where a period's cut is in a sorted list, or where it would be inserted.
func FindCut(cuts []board.Cut, period int64) (at int, found bool) {
	return slices.BinarySearchFunc(cuts, period, func(cut board.Cut, period int64) int {
		return cmp.Compare(cut.Period, period)
	})
}

// Span returns a period's times.
func (c Calendar) Span(period int64) Span {
	span := Span{Period: period, Start: c.End(period - 1), End: c.End(period)}
	if span.Start == board.Never {
		span.Start = min(c.began, span.End)
	}
	return span
}

// EndsInFuture reports that a period's grace ends later than any difference between sound clocks explains.
// If such a period is final, a clock that ran fast made it so.
func (c Calendar) EndsInFuture(period, now int64) bool {
	return period > 0 && c.GraceEnd(period) > now+int64(clock.Tolerance)
}

// DatedInFuture reports that the board was created, or one of its periods closed by hand, in the future.
func (c Calendar) DatedInFuture(now int64) bool {
	future := now + int64(clock.Tolerance)
	return c.began > future || slices.ContainsFunc(c.cuts, func(cut board.Cut) bool { return cut.End > future })
}

// scheduledPeriod goes by the rules alone, without cuts. It is never later than the moment's real period.
func (c Calendar) scheduledPeriod(moment int64) int64 {
	switch c.reset.Every {
	case board.EveryManual:
		return 1
	case board.EveryOnce:
		return 0
	case board.EveryLength:
		return intmath.FloorDiv(max(moment, c.reset.Start-1)-c.reset.Start, c.reset.Length) + 1
	default:
		_, offset := time.Unix(0, moment).In(c.zone).Zone()
		return c.periodOfWallTime(time.Unix(int64(offset), moment-c.reset.Time).UTC())
	}
}

// scheduledStart is when a period starts by the rules alone: the first moment at which the wall clock has
// reached its start. time.Date is of no use, as it leaves open which moment it picks around a change of offset.
func (c Calendar) scheduledStart(period int64) int64 {
	if c.reset.Every == board.EveryOnce && period > 2 {
		return board.Never
	}
	if !byWallClock(c.reset) {
		mostPeriods := (board.Never - max(c.reset.Start, 0)) / c.reset.Length
		return c.reset.Start + min(period-1, mostPeriods)*c.reset.Length
	}
	wall := c.wallTimeOf(period).Add(time.Duration(c.reset.Time))
	from := wall.Add(-day).In(c.zone)
	for {
		_, offset := from.Zone()
		_, offsetEnd := from.ZoneBounds()
		start := wall.Add(-time.Duration(offset) * time.Second)
		if offsetEnd.IsZero() || start.Before(offsetEnd) || !offsetEnd.After(from) {
			return max(start.UnixNano(), from.UnixNano())
		}
		from = offsetEnd
	}
}

// periodOfWallTime takes a reading of the wall clock, written as if it were UTC.
func (c Calendar) periodOfWallTime(wall time.Time) int64 {
	switch c.reset.Every {
	case board.EveryHour:
		return intmath.FloorDiv(wall.UnixNano(), int64(time.Hour))
	case board.EveryDay:
		return intmath.FloorDiv(wall.UnixNano(), int64(day))
	case board.EveryWeek:
		return weekOf(wall.AddDate(0, 0, -c.reset.Weekday))
	case board.EveryYear:
		return int64(wall.Year() - 1970)
	}
	return int64(wall.Year()-1970)*12 + int64(wall.Month()) - 1
}

// weekOf numbers the weeks that begin on a Monday.
func weekOf(wall time.Time) int64 {
	return intmath.FloorDiv(wall.Add(weekOffset).UnixNano(), int64(7*day))
}

// wallTimeOf undoes periodOfWallTime.
func (c Calendar) wallTimeOf(period int64) time.Time {
	epoch := time.Unix(0, 0).UTC()
	switch c.reset.Every {
	case board.EveryHour:
		return time.Unix(period*3600, 0).UTC()
	case board.EveryDay:
		return epoch.AddDate(0, 0, int(period))
	case board.EveryWeek:
		return epoch.AddDate(0, 0, 7*int(period)+c.reset.Weekday).Add(-weekOffset)
	case board.EveryYear:
		return epoch.AddDate(int(period), 0, 0)
	}
	return epoch.AddDate(0, int(period), 0)
}
