package calendar

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/when"
)

func TestPeriodsThroughDaylightSavingAndNewYear(t *testing.T) {
	const hour, daily, week, month = board.EveryHour, board.EveryDay, board.EveryWeek, board.EveryMonth
	for _, c := range []struct {
		every          board.Every
		zone           string
		cut            time.Duration
		at, id, length string
	}{
		{week, "", 0, "2024-12-31T12:00:00Z", "2025-W01", "168h"},
		{week, "", 0, "2025-01-01T12:00:00Z", "2025-W01", "168h"},
		{week, "", 0, "2027-01-03T23:59:59Z", "2026-W53", "168h"},
		{daily, "Asia/Shanghai", 0, "2026-02-28T16:00:00Z", "2026-03-01", "24h"},
		{daily, "Asia/Shanghai", 4 * time.Hour, "2026-02-28T19:59:59Z", "2026-02-28", "24h"},
		{daily, "America/New_York", 0, "2026-03-08T12:00:00Z", "2026-03-08", "23h"},
		{daily, "America/New_York", 0, "2026-11-01T12:00:00Z", "2026-11-01", "25h"},
		// 02:30 is skipped
		{daily, "America/New_York", 150 * time.Minute, "2026-03-08T07:00:00Z", "2026-03-08", "23h30m"},
		// the second 01:10
		{daily, "America/New_York", 90 * time.Minute, "2026-11-01T06:10:00Z", "2026-11-01", "25h"},
		// midnight is skipped
		{daily, "America/Santiago", 0, "2026-09-06T04:00:00Z", "2026-09-06", "23h"},
		{hour, "America/New_York", 0, "2026-11-01T06:30:00Z", "2026-11-01T01", "2h"},
		{hour, "America/New_York", 0, "2026-03-08T07:00:00Z", "2026-03-08T03", "1h"},
		{hour, "Asia/Kolkata", 0, "2026-03-01T04:29:59Z", "2026-03-01T09", "1h"},
		{month, "Europe/Paris", 0, "2026-02-28T23:00:00Z", "2026-03", "743h"},
	} {
		calendar := Of(&board.Definition{Periods: &board.Reset{Every: c.every, Timezone: c.zone, Time: int64(c.cut)}})
		at, _ := time.Parse(time.RFC3339, c.at)
		length, _ := time.ParseDuration(c.length)
		s := calendar.Span(calendar.At(at.UnixNano()))
		if parsed, _ := calendar.Parse(c.id, 0); calendar.ID(s.Period) != c.id || parsed != s.Period ||
			s.End-s.Start != int64(length) {
			t.Errorf("%+v: it is in %s, of %v", c, calendar.ID(s.Period), time.Duration(s.End-s.Start))
		}
	}
}

func TestEveryMomentIsInItsPeriod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	zones := []string{
		"",
		"America/New_York",
		"Australia/Lord_Howe",
		"Pacific/Apia",
		"America/Havana",
		"Antarctica/Troll",
		"Africa/Casablanca",
	}
	for range 40_000 {
		reset := &board.Reset{
			Every:    board.Every(1 + random.IntN(5)),
			Timezone: zones[random.IntN(len(zones))],
			Length:   int64(time.Second) + random.Int64N(int64(day)),
		}
		if reset.Every != board.EveryHour {
			reset.Time = random.Int64N(8) * int64(30*time.Minute)
		}
		zone := when.StoredZone(reset.Timezone)
		// Near a change of offset, where there is one.
		at := time.Unix(1_262_304_000+random.Int64N(40*365*86_400), 0).In(zone)
		if start, _ := at.ZoneBounds(); start.Year() > 1971 {
			at = start.Add(time.Duration(random.IntN(13)-6) * 30 * time.Minute)
		}
		c := Of(&board.Definition{Periods: reset})
		s := c.Span(c.At(at.UnixNano()))
		if parsed, _ := c.Parse(
			c.ID(s.Period), 0); at.UnixNano() < s.Start || at.UnixNano() >= s.End || parsed != s.Period ||
			c.Span(c.Previous(s.Period)).End != s.Start {
			t.Fatalf("%v: %v is in %s, %+v", reset, at, c.ID(s.Period), s)
		}
	}
}
