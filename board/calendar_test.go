package board

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/internal/wire"
)

func TestPeriodsThroughDaylightSavingAndNewYear(t *testing.T) {
	const hour, daily, week, month = stored.Every_EVERY_HOUR, stored.Every_EVERY_DAY, stored.Every_EVERY_WEEK, stored.Every_EVERY_MONTH
	for _, c := range []struct {
		every          stored.Every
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
		{daily, "America/New_York", 150 * time.Minute, "2026-03-08T07:00:00Z", "2026-03-08", "23h30m"}, // 02:30 is skipped
		{daily, "America/New_York", 90 * time.Minute, "2026-11-01T06:10:00Z", "2026-11-01", "25h"},     // the second 01:10
		{daily, "America/Santiago", 0, "2026-09-06T04:00:00Z", "2026-09-06", "23h"},                    // midnight is skipped
		{hour, "America/New_York", 0, "2026-11-01T06:30:00Z", "2026-11-01T01", "2h"},
		{hour, "America/New_York", 0, "2026-03-08T07:00:00Z", "2026-03-08T03", "1h"},
		{hour, "Asia/Kolkata", 0, "2026-03-01T04:29:59Z", "2026-03-01T09", "1h"},
		{month, "Europe/Paris", 0, "2026-02-28T23:00:00Z", "2026-03", "743h"},
	} {
		calendar := CalendarOf(&Definition{Periods: &stored.Reset{Every: c.every, Timezone: c.zone, Time: int64(c.cut)}})
		at, _ := time.Parse(time.RFC3339, c.at)
		length, _ := time.ParseDuration(c.length)
		s := calendar.Span(calendar.At(at.UnixNano()))
		if parsed, _ := calendar.Parse(c.id, 0); calendar.ID(s.Period) != c.id || parsed != s.Period || s.End-s.Start != int64(length) {
			t.Errorf("%+v: it is in %s, of %v", c, calendar.ID(s.Period), time.Duration(s.End-s.Start))
		}
	}
}

func TestEveryMomentIsInItsPeriod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	zones := []string{"", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "America/Havana", "Antarctica/Troll", "Africa/Casablanca"}
	for range 40_000 {
		reset := &stored.Reset{Every: stored.Every(1 + random.IntN(5)), Timezone: zones[random.IntN(len(zones))], Length: int64(time.Second) + random.Int64N(int64(day))}
		if reset.Every != stored.Every_EVERY_HOUR {
			reset.Time = random.Int64N(8) * int64(30*time.Minute)
		}
		zone := when.StoredZone(reset.Timezone)
		// Near a change of offset, where there is one.
		at := time.Unix(1_262_304_000+random.Int64N(40*365*86_400), 0).In(zone)
		if start, _ := at.ZoneBounds(); start.Year() > 1971 {
			at = start.Add(time.Duration(random.IntN(13)-6) * 30 * time.Minute)
		}
		c := CalendarOf(&Definition{Periods: reset})
		s := c.Span(c.At(at.UnixNano()))
		if parsed, _ := c.Parse(c.ID(s.Period), 0); at.UnixNano() < s.Start || at.UnixNano() >= s.End || parsed != s.Period || c.Span(c.Previous(s.Period)).End != s.Start {
			t.Fatalf("%v: %v is in %s, %+v", reset, at, c.ID(s.Period), s)
		}
	}
}

func TestClosingMorePeriodsThanAreRemembered(t *testing.T) {
	for _, every := range []stored.Every{stored.Every_EVERY_MANUAL, stored.Every_EVERY_DAY} {
		r := newRegion(t, 1)
		def := r.define(&Definition{Name: "b", Periods: &stored.Reset{Every: every}})
		first := CalendarOf(def).First()
		for period := first; period < first+maxCuts+5; period++ {
			result := r.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Close{Close: &wire.Close{Name: "b", Period: period}}})
			must(t, result.Refusal.Err())
			r.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Post{Post: &stored.Posting{Ledger: LedgerOf(def.Incarnation, false, &stored.Stage{Final: period})}}})
			if r.now = r.now.Add(time.Second); CalendarOf(result.Definition).Current(r.now.UnixNano()) != period+1 {
				t.Fatalf("%v: after closing %d it is %d", every, period, CalendarOf(result.Definition).Current(r.now.UnixNano()))
			}
		}
	}
}
