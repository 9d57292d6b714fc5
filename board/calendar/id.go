package calendar

import (
	"fmt"
	"strconv"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// maxPeriod and maxYear keep the arithmetic on a period's number from overflowing.
const (
	maxPeriod = 1 << 33
	maxYear   = 2200
)

var idLayouts = map[board.Every]string{
	board.EveryHour:  "2006-01-02T15",
	board.EveryDay:   "2006-01-02",
	board.EveryMonth: "2006-01",
	board.EveryYear:  "2006",
}

// ID is how users name a period. A week has the number of the ISO week that its first day is in.
func (c Calendar) ID(period int64) string {
	switch {
	case !byWallClock(c.reset):
		return strconv.FormatInt(period, 10)
	case c.reset.Every == board.EveryWeek:
		year, week := c.wallTimeOf(period).ISOWeek()
		return fmt.Sprintf("%d-W%02d", year, week)
	}
	return c.wallTimeOf(period).Format(idLayouts[c.reset.Every])
}

// Parse undoes ID. It needs the time only to give an example in its refusal.
func (c Calendar) Parse(id string, now int64) (int64, error) {
	// Errors in parsing can be ignored, as whatever is malformed does not come back from ID.
	var period int64
	switch {
	case !byWallClock(c.reset):
		period, _ = strconv.ParseInt(id, 10, 64)
	case c.reset.Every == board.EveryWeek:
		var year, week int
		_, _ = fmt.Sscanf(id, "%4d-W%2d", &year, &week)
		period = weekOf(time.Date(year, 1, 4+7*(week-1), 0, 0, 0, 0, time.UTC))
	default:
		wall, _ := time.Parse(idLayouts[c.reset.Every], id)
		period = c.periodOfWallTime(wall)
	}
	if period < 1 || period > maxPeriod || c.ID(period) != id || c.reset.Every == board.EveryOnce && period > 1 ||
		byWallClock(c.reset) && c.wallTimeOf(period).Year() > maxYear {
		return 0, problem.New(problem.InvalidRequest,
			"%.40q is not a period of this board; the current one is %s", id, c.ID(c.Current(now)))
	}
	return period, nil
}

// Resolve reads an id, "previous", or "" or "current" for the current period. It refuses a period that has
// not begun.
func (c Calendar) Resolve(text string, now int64) (int64, error) {
	current := c.Current(now)
	switch text {
	case "", "current":
		return current, nil
	case "previous":
		previous := c.Previous(max(c.At(now), 1))
		if previous < 1 {
			return previous, problem.New(problem.PeriodNotFound, "the board is in its first period")
		}
		return previous, nil
	}
	period, err := c.Parse(text, now)
	if err == nil && period > c.Current(now+int64(board.MaxAhead)) {
		err = problem.New(problem.PeriodNotFound, "period %s has not begun; the current one is %s", text, c.ID(current))
	}
	return period, err
}
