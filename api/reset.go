package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/when"
)

const (
	defaultGrace = 5 * time.Minute
	// maxSpan bounds a period's length, its grace and a window.
	maxSpan = 3660 * 24 * time.Hour
)

var everyNames = []string{
	board.EveryManual: "manual",
	board.EveryHour:   "hour",
	board.EveryDay:    "day",
	board.EveryWeek:   "week",
	board.EveryMonth:  "month",
	board.EveryYear:   "year",
	board.EveryOnce:   "once",
}

var weekdays = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}

type reset struct {
	Every    string `json:"every" doc:"hour, day, week, month, year, manual, once, or a duration such as 14d."`
	Timezone string `json:"timezone,omitempty" doc:"Of hour, day, week, month and year. The default is UTC."`

	Time string `json:"time,omitempty" doc:"Of a day or longer: the cut, like 04:00. The default is midnight."`

	Weekday string `json:"weekday,omitempty" doc:"Of week: its first day, like wednesday. The default is monday."`

	Start *instant `json:"start,omitempty" doc:"When period 1 begins. For a duration the default is the Unix epoch."`
	End   *instant `json:"end,omitempty" doc:"Of once: when the only period ends."`
	Grace string   `json:"grace,omitempty" doc:"How long after its end a period takes events. The default is 5m."`

	Review string `json:"review,omitempty" doc:"How long after that it takes only voids and hides."`
}

// parseSpan reads a duration from least to maxSpan.
func parseSpan(field, text string, least time.Duration) (int64, error) {
	var d when.Duration
	if err := d.UnmarshalText([]byte(text)); err != nil {
		return 0, invalid("%s: %.200v", field, err)
	}
	if time.Duration(d) < least || time.Duration(d) > maxSpan {
		return 0, invalid("%s must be %v to %v, found %.40s", field, when.Duration(least), when.Duration(maxSpan), text)
	}
	return int64(d), nil
}

// rules names the field of the definition in its errors.
func (r *reset) rules(field string) (*board.Reset, error) {
	if r == nil {
		return nil, nil
	}
	rules := new(board.Reset)
	for _, fill := range []func(*board.Reset) error{r.fillEvery, r.fillCut, r.fillStart} {
		if err := fill(rules); err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
	}
	return rules, nil
}

func (r *reset) fillEvery(rules *board.Reset) (err error) {
	rules.Every = board.EveryLength
	if named := slices.Index(everyNames, r.Every); named >= 0 && r.Every != "" {
		rules.Every = board.Every(named)
	} else if rules.Length, err = parseSpan("every", r.Every, time.Second); err != nil {
		return invalid("every must be hour, day, week, month, year, manual, once, or a duration of 1s to 3660d, "+
			"found %.40q", r.Every)
	}
	if rules.Review, err = parseSpan("review", cmp.Or(r.Review, "0s"), 0); err != nil {
		return err
	}
	rules.Grace, err = parseSpan("grace", cmp.Or(r.Grace, defaultGrace.String()), 0)
	return err
}

// fillCut sets when by the wall clock a period begins.
func (r *reset) fillCut(rules *board.Reset) (err error) {
	if rules.Timezone, err = r.zone(rules.Every); err != nil {
		return err
	}
	if rules.Time, err = timeOfDay(r.Time); err != nil {
		return err
	}
	rules.Weekday = slices.Index(weekdays, strings.ToLower(cmp.Or(r.Weekday, weekdays[0])))
	byDate := []board.Every{board.EveryDay, board.EveryWeek, board.EveryMonth, board.EveryYear}
	switch {
	case r.Time != "" && !slices.Contains(byDate, rules.Every):
		return invalid("time goes with day, week, month and year")
	case r.Weekday != "" && rules.Every != board.EveryWeek:
		return invalid("weekday goes with week")
	case rules.Weekday < 0:
		return invalid("weekday must be one of %s; found %.40q", strings.Join(weekdays, ", "), r.Weekday)
	}
	return nil
}

func (r *reset) fillStart(rules *board.Reset) error {
	isOnce := rules.Every == board.EveryOnce
	switch {
	case isOnce && (r.Start == nil || r.End == nil):
		return invalid("once needs start and end")
	case r.End != nil && !isOnce:
		return invalid("end goes with once")
	case r.Start == nil:
		return nil
	case rules.Every != board.EveryLength && !isOnce || *r.Start < 0:
		return invalid("start goes with a duration or once, and is in 1970 or later")
	case isOnce && (*r.End <= *r.Start || *r.End-*r.Start > instant(maxSpan)):
		return invalid("end must be after start, by at most %v", when.Duration(maxSpan))
	}
	rules.Start = int64(*r.Start)
	if isOnce {
		rules.Length = int64(*r.End - *r.Start)
	}
	return nil
}

// zone returns "" for UTC. That goes with any kind of period: a duration's days are UTC's, and answers say so.
func (r *reset) zone(every board.Every) (string, error) {
	if r.Timezone == "" || r.Timezone == "UTC" {
		return "", nil
	}
	if every == board.EveryLength || every == board.EveryManual || every == board.EveryOnce {
		return "", invalid("timezone has no effect with every %.40q; remove it, or use hour, day, week or month",
			r.Every)
	}
	if err := when.CheckZone(r.Timezone); err != nil {
		return "", err
	}
	return r.Timezone, nil
}

func timeOfDay(text string) (int64, error) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		// time.Parse also takes a fraction of a second, which a cut cannot have.
		if t, err := time.Parse(layout, cmp.Or(text, "00:00")); err == nil && t.Nanosecond() == 0 {
			return int64(t.Sub(t.Truncate(24 * time.Hour))), nil
		}
	}
	return 0, invalid("time must read like 04:00, found %.40q", text)
}

func describeReset(rules *board.Reset) *reset {
	if rules == nil {
		return nil
	}
	r := &reset{
		Every:    when.Duration(rules.Length).String(),
		Timezone: cmp.Or(calendar.ZoneName(rules), "UTC"),
		Grace:    when.Duration(rules.Grace).String(),
	}
	if rules.Every != board.EveryLength {
		r.Every = everyNames[rules.Every]
	}
	if rules.Time != 0 {
		r.Time = strings.TrimSuffix(time.Unix(0, rules.Time).UTC().Format(time.TimeOnly), ":00")
	}
	if rules.Review != 0 {
		r.Review = when.Duration(rules.Review).String()
	}
	if rules.Weekday != 0 {
		r.Weekday = weekdays[rules.Weekday]
	}
	if rules.Every == board.EveryOnce {
		r.End = new(instant(rules.Start + rules.Length))
	}
	if rules.Start != 0 || rules.Every == board.EveryOnce {
		r.Start = new(instant(rules.Start))
	}
	return r
}

// maxAttempts bounds a board's limit of attempts.
const maxAttempts = 1_000_000

func (d definition) fillAttempts(rules *board.Definition) error {
	switch {
	case d.Attempts == nil:
		return nil
	case *d.Attempts < 1 || *d.Attempts > maxAttempts:
		return invalid("attempts must be 1 to %d, found %d", maxAttempts, *d.Attempts)
	case d.Window != nil:
		return invalid("give either attempts or window")
	}
	rules.Attempts = uint32(*d.Attempts)
	return nil
}
