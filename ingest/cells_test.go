package ingest

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAsSpreadsheetsWriteThem(t *testing.T) {
	zone := time.FixedZone("", 3600)
	for text, want := range map[string]string{
		"2023-12-05":                  "2023-12-04T23:00:00Z",
		"2023-12-05 10:00:00.25":      "2023-12-05T09:00:00.25Z",
		"2023-12-05 10:00:00+05:30":   "2023-12-05T04:30:00Z",
		"2023-12-05T10:00:00-0200":    "2023-12-05T12:00:00Z",
		"2023-12-05 10:00:00.000001Z": "2023-12-05T10:00:00.000001Z",
		"2023/12/05":                  "2023-12-04T23:00:00Z",
		"2023/2/5 9:30":               "2023-02-05T08:30:00Z",
		"5 Dec 2023":                  "2023-12-04T23:00:00Z",
		"05-DEC-2023 10:00":           "2023-12-05T09:00:00Z",
		"Dec 5, 2023":                 "2023-12-04T23:00:00Z",
	} {
		at, err := readTime(text, zone)
		if got := at.UTC().Format(time.RFC3339Nano); err != nil || got != want {
			t.Errorf("%q is read as %s, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"45265.5":    "a spreadsheet's count of days",
		"20231205":   "a date without separators",
		"05.12.2023": "day and month are in doubt",
		"1772000000": "Unix seconds",
		"9999/12/31": "not in the years",
	} {
		if _, err := readTime(text, zone); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want an error that says %q", text, err, want)
		}
	}
}
