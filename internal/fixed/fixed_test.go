package fixed

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/rungdb/rung/internal/problem"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		text     string
		decimals int
		want     string // the score as written back, or the refusal's code
	}{
		{"395.5", 3, "395.5"},
		{"-0.050", 3, "-0.05"},
		{"-0", 3, "0"},
		{"010", 0, "10"},
		{"+010.e0", 0, "10"},
		{"1e6", 3, "1000000"},
		{"1.5E-2", 3, "0.015"},
		{"5.000000", 0, "5"},
		{"9007199254740993", 3, "9007199254740993"},
		{"-9223372036854775808", 0, "-9223372036854775808"},
		{"9223372036854775.807", 3, "9223372036854775.807"},
		{"0.30000000000000004", 3, "0.3"},
		{"-0.7999999999999999", 9, "-0.8"},
		{"99.9999999999986", 3, "100"},
		{"0.09999999999999432", 3, "0.1"},
		{"5.551115123125783e-17", 3, "0"},
		{"1234567.8900000001", 3, "1234567.89"},
		{"0.3004", 3, "excess_digits"},
		{"1e-13", 3, "excess_digits"},
		{"0.3333333333333333", 9, "excess_digits"},
		{"1234567890123.4561", 3, "excess_digits"},
		{"9007199254740992.5", 0, "excess_digits"},
		{"9223372036854775808", 0, "overflow"},
		{"9223372036854776", 3, "overflow"},
		{"1e999", 3, "overflow"},
		{"", 3, "invalid_request"},
		{"NaN", 3, "invalid_request"},
		{"0x10", 3, "invalid_request"},
		{"1/2", 3, "invalid_request"},
		{"1e99999999", 3, "invalid_request"},
	} {
		score, err := Parse(c.text, c.decimals)
		got := Format(score, c.decimals)
		if err != nil {
			got = string(problem.From(err).Code)
		}
		if got != c.want {
			t.Errorf("Parse(%q, %d) = %s, want %s", c.text, c.decimals, got, c.want)
		}
	}
}

func TestEveryScoreReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		score := rapid.Int64().Draw(t, "score")
		decimals := rapid.IntRange(0, MaxDecimals).Draw(t, "decimals")
		if got, err := Parse(Format(score, decimals), decimals); err != nil || got != score {
			t.Fatalf("%s reads as %d, %v", Format(score, decimals), got, err)
		}
	})
}

func TestInterval(t *testing.T) {
	for _, c := range []struct {
		lo, hi      string
		least, most int64
		ok          bool
	}{
		{"", "", math.MinInt64, math.MaxInt64, true},
		{"1.5", "3.5", 2, 3, true},
		{"-3.5", "-1.5", -3, -2, true},
		{"3.0000000000000004", "3", 3, 3, true},
		{"-1e30", "1e30", math.MinInt64, math.MaxInt64, true},
		{lo: "1.2", hi: "1.8"},
		{lo: "1e30"},
		{hi: "-1e30"},
	} {
		least, most, ok, err := Interval(c.lo, c.hi, 0)
		if err != nil || ok != c.ok || ok && (least != c.least || most != c.most) {
			t.Errorf("Interval(%q, %q) = %d, %d, %v, %v; want %+v", c.lo, c.hi, least, most, ok, err, c)
		}
	}
}
