// Package when reads times, durations and time zones as the API and the flags spell them.
package when

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

// Times are stored as 64-bit Unix nanoseconds, which hold these years and a little more.
const firstYear, lastYear = 1700, 2200

// minMillis is March 1973 in Unix milliseconds, and the year 5138 in seconds. A smaller number is almost surely
// seconds, and taking it would date an event in January 1970.
const minMillis = 1e11

// Parse reads RFC 3339 or Unix milliseconds.
func Parse(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return parseMillis(text)
	}
	return t, CheckYear(t)
}

func parseMillis(text string) (time.Time, error) {
	const example = "like 2026-03-01T10:00:00Z"
	refuse := func(reason string) (time.Time, error) {
		return time.Time{}, problem.New(problem.InvalidRequest, "%.40q %s", text, reason)
	}
	// Seconds often come with a fraction, as from Python's time.time().
	number, err := strconv.ParseFloat(text, 64)
	isNumber := err == nil && !math.IsInf(number, 0)
	if isNumber && number < 0 {
		return refuse("is negative; Unix milliseconds start at 10^11, " +
			"so give an earlier time as RFC 3339, " + example)
	}
	if isNumber && number < minMillis {
		return refuse("looks like Unix seconds; give Unix milliseconds (seconds × 1000) or RFC 3339, " + example)
	}
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return refuse("is neither RFC 3339, " + example + ", nor Unix milliseconds")
	}
	t := time.UnixMilli(millis)
	if CheckYear(t) != nil {
		return refuse(fmt.Sprintf("is after the year %d; a number is read as Unix milliseconds", lastYear))
	}
	return t, nil
}

// CheckYear refuses a time that cannot be stored.
func CheckYear(t time.Time) error {
	if year := t.UTC().Year(); year < firstYear || year > lastYear {
		return problem.New(problem.InvalidRequest, "%q is not in the years %d to %d",
			t.Format(time.RFC3339), firstYear, lastYear)
	}
	return nil
}

// Duration is a time.Duration that may also be given in days, like 7d.
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if number, ok := strings.CutSuffix(string(text), "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		parsed = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration like 90s, 5m or 7d", text)
	}
	*d = Duration(parsed)
	return nil
}

// String uses the largest unit that leaves a whole number.
func (d Duration) String() string {
	for i, unit := range [...]time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if d > 0 && time.Duration(d)%unit == 0 {
			return fmt.Sprintf("%d%c", time.Duration(d)/unit, "dhms"[i])
		}
	}
	return time.Duration(d).String()
}
