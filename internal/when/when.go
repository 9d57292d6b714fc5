// Package when reads times and durations as the API and the flags spell them.
package when

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

// Times are stored as 64-bit Unix nanoseconds, which hold these years and a little more.
const firstYear, lastYear = 1700, 2200

// Parse reads RFC 3339 or Unix milliseconds.
func Parse(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		millis, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return t, problem.New(problem.InvalidRequest, "%.40q is neither RFC 3339, like 2026-03-01T10:00:00Z, nor Unix milliseconds", text)
		}
		t = time.UnixMilli(millis)
	}
	if t.Year() < firstYear || t.Year() > lastYear {
		return t, problem.New(problem.InvalidRequest, "%.40q is not in the years %d to %d; a number is read as Unix milliseconds", text, firstYear, lastYear)
	}
	return t, nil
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
