package ingest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/when"
)

// notation is a way to write numbers: 1,234.5 or 1.234,5.
type notation struct {
	name           string
	decimal, group string
	grouped        *regexp.Regexp
}

func newNotation(name, decimal, group string) notation {
	return notation{name, decimal, group, regexp.MustCompile(
		`^[+-]?[1-9]\d{0,2}([` + group + ` '’\x{a0}\x{202f}]\d{3})+(` + regexp.QuoteMeta(decimal) + `\d*)?$`)}
}

// notations has the usual one first.
var notations = [2]notation{newNotation("point", ".", ","), newNotation("comma", ",", ".")}

// read returns a number in the API's spelling, or false if the text is none in this notation.
func (n notation) read(text string) (string, bool) {
	if fixed.IsShortInteger(text) {
		return text, true
	}
	if strings.Contains(text, ":") { // A duration has no groups of digits, so either mark is a decimal one.
		text = strings.Replace(text, ",", ".", 1)
		return fixed.ClockToSeconds(text), fixed.IsClock(text)
	}
	if rest, negative := strings.CutPrefix(text, "−"); negative {
		text = "-" + rest
	}
	if strings.ContainsAny(text, n.group+" '’\u00a0\u202f") {
		if !n.grouped.MatchString(text) {
			return "", false
		}
		text = strings.Map(func(r rune) rune {
			if strings.ContainsRune("0123456789+-"+n.decimal, r) {
				return r
			}
			return -1
		}, text)
	}
	text = strings.Replace(text, n.decimal, ".", 1)
	return text, fixed.Check(text) == nil
}

func isNumber(text string) bool {
	return slices.ContainsFunc(notations[:], func(n notation) bool {
		_, isReadable := n.read(text)
		return isReadable
	})
}

// layouts are further ways to write a time whose order of fields is beyond doubt. Go takes a fraction of a second
// after any seconds.
var layouts = func() (all []string) {
	for _, date := range []string{"2006-01-02", "2006/1/2", "2 Jan 2006", "2-Jan-2006", "Jan 2, 2006"} {
		all = append(all, date)
		for _, clock := range []string{"15:04:05Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04:05", "15:04"} {
			all = append(all, date+" "+clock, date+"T"+clock)
		}
	}
	return all
}()

var (
	// A spreadsheet counts days from 1900, which gives five digits from 1927 to 2173.
	serialDate  = regexp.MustCompile(`^\d{5}([.,]\d+)?$`)
	compactDate = regexp.MustCompile(`^(19|20)\d\d[01]\d[0-3]\d$`)
	dayOrMonth  = regexp.MustCompile(`^\d\d?[-./]\d\d?[-./]\d\d`)
)

// readTime gives the zero time for an empty cell. zone is nil unless the user gave one.
func readTime(text string, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	at, cause := when.Parse(text)
	if cause == nil {
		return at, nil
	}
	for _, layout := range layouts {
		at, err := time.ParseInLocation(layout, text, cmp.Or(zone, time.UTC))
		if err != nil {
			continue
		}
		if err := when.CheckYear(at); err != nil {
			return at, badTime(err)
		}
		if zone == nil && !strings.Contains(layout, "Z") {
			return at, fmt.Errorf("time %q has no zone; give --timezone, such as UTC or Europe/Paris", text)
		}
		return at.UTC(), nil
	}
	const remedy = "format the column like 2026-03-01 10:00"
	switch {
	case serialDate.MatchString(text):
		cause = fmt.Errorf("%.40q looks like a spreadsheet's count of days; %s", text, remedy)
	case compactDate.MatchString(text):
		cause = fmt.Errorf("%q looks like a date without separators; %s", text, remedy)
	case dayOrMonth.MatchString(text):
		cause = fmt.Errorf("%.40q does not begin with its year, so day and month are in doubt; %s", text, remedy)
	}
	return time.Time{}, badTime(cause)
}

// badTime adds the way to import a file whose times cannot be mended.
func badTime(cause error) error { return fmt.Errorf(`time %w; --at "" ignores the column`, cause) }
