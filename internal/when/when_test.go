package when

import (
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"1772000000000":             "2026-02-25T06:13:20Z",
		"100000000000":              "1973-03-03T09:46:40Z",
		"1970-01-01T00:00:01Z":      "1970-01-01T00:00:01Z",
		"99999999999":               "looks like Unix seconds",
		"1772000000":                "looks like Unix seconds",
		"1772000000.123456":         "looks like Unix seconds",
		"1.772e9":                   "looks like Unix seconds",
		"0":                         "looks like Unix seconds",
		"-1":                        "is negative",
		"-200000000000":             "is negative",
		"1772000000000000":          "a number is read as Unix milliseconds",
		"-inf":                      "is neither",
		"":                          "is neither",
		"2200-12-31T23:00:00-05:00": "is not in the years",
	} {
		at, err := Parse(text)
		got := at.UTC().Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestEveryEmbeddedZoneLoadsUnderItsName(t *testing.T) {
	if n := len(zonesByLowerName()); n < 590 {
		t.Fatalf("there are only %d zones", n)
	}
	for _, load := range zonesByLowerName() {
		if err := CheckZone(load().String()); err != nil {
			t.Error(err)
		}
	}
}

func TestNamesFromAHostsZoneDirectoryOpenButAreNotTakenAnew(t *testing.T) {
	for stored, want := range map[string]string{
		"posix/Europe/Paris": "Europe/Paris",
		"right/Asia/Tokyo":   "Asia/Tokyo",
		"america/new_york":   "America/New_York",
		"./Asia//Shanghai":   "Asia/Shanghai",
		"posixrules":         "America/New_York",
		"localtime":          "UTC",
		"Local":              "UTC",
	} {
		if got := StoredZone(stored).String(); got != want {
			t.Errorf("%s opens as %s, want %s", stored, got, want)
		}
		if CheckZone(stored) == nil {
			t.Errorf("%s is taken in a new definition", stored)
		}
	}
}
