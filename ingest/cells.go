package ingest

import (
	"cmp"
	"fmt"
	"regexp"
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

// layouts are further ways to write a time whose order of fields is beyond doubt.
var layouts = []string{"2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02"}

// readTime gives the zero time for an empty cell. zone is nil unless the user gave one.
func readTime(text string, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	iso := strings.Replace(text, " ", "T", 1)
	at, err := when.Parse(iso)
	if err == nil {
		return at, nil
	}
	for _, layout := range layouts {
		if at, err = time.ParseInLocation(layout, iso, cmp.Or(zone, time.UTC)); err != nil {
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
	_, err = when.Parse(text)
	return at, badTime(err)
}

// badTime adds the way to import a file whose times cannot be mended.
func badTime(cause error) error { return fmt.Errorf(`time %w; --at "" ignores the column`, cause) }
