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
}

type reset struct {
	Every    string `json:"every" doc:"hour, day, week, month, manual, or a duration such as 14d."`
	Timezone string `json:"timezone,omitempty" doc:"Of hour, day, week and month. The default is UTC."`

	Time string `json:"time,omitempty" doc:"Of day, week and month: the cut, like 04:00. The default is midnight."`

	Start *instant `json:"start,omitempty" doc:"Of a duration: when period 1 begins. The default is the Unix epoch."`
	Grace string   `json:"grace,omitempty" doc:"How long after its end a period takes events. The default is 5m."`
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

func (r *reset) rules() (_ *board.Reset, err error) {
	if r == nil {
		return nil, nil
	}
	rules := &board.Reset{Every: board.EveryLength}
	if named := slices.Index(everyNames, r.Every); named >= 0 {
		rules.Every = board.Every(named)
	} else if rules.Length, err = parseSpan("reset: every", r.Every, time.Second); err != nil {
		return nil, invalid("reset: every must be hour, day, week, month, manual, or a duration of 1s to 3660d, "+
			"found %.40q", r.Every)
	}
	if rules.Grace, err = parseSpan("reset: grace", cmp.Or(r.Grace, defaultGrace.String()), 0); err != nil {
		return nil, err
	}
	if rules.Timezone, err = r.zone(rules.Every); err != nil {
		return nil, err
	}
	if r.Start != nil {
		rules.Start = int64(*r.Start)
	}
	if rules.Time, err = timeOfDay(r.Time); err != nil {
		return nil, err
	}
	switch byDate := rules.Every >= board.EveryDay && rules.Every <= board.EveryMonth; {
	case r.Time != "" && !byDate:
		return nil, invalid("reset: time goes with day, week and month")
	case r.Start != nil && (rules.Every != board.EveryLength || rules.Start < 0):
		return nil, invalid("reset: start goes with a duration, and is in 1970 or later")
	}
	return rules, nil
}

// zone returns "" for UTC. That goes with any kind of period: a duration's days are UTC's, and answers say so.
func (r *reset) zone(every board.Every) (string, error) {
	if r.Timezone == "" || r.Timezone == "UTC" {
		return "", nil
	}
	if every == board.EveryLength || every == board.EveryManual {
		return "", invalid("reset: timezone has no effect with every %.40q; remove it, or use hour, day, week or month",
			r.Every)
	}
	if err := when.CheckZone(r.Timezone); err != nil {
		return "", fmt.Errorf("reset: %w", err)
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
	return 0, invalid("reset: time must read like 04:00, found %.40q", text)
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
	if rules.Start != 0 {
		r.Start = new(instant(rules.Start))
	}
	return r
}
