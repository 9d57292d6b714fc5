package calendar

import (
	"testing"
	"time"

	"github.com/rungdb/rung/board"
)

func TestYearsAndWeeksThatBeginOnAnyDay(t *testing.T) {
	for _, c := range []struct {
		reset             board.Reset
		moment, id, start string
	}{
		{board.Reset{Every: board.EveryYear}, "2026-12-31T23:59:59Z", "2026", "2026-01-01T00:00:00Z"},
		{
			board.Reset{Every: board.EveryYear, Timezone: "Asia/Tokyo"},
			"2026-12-31T15:00:00Z", "2027", "2026-12-31T15:00:00Z",
		},
		{board.Reset{Every: board.EveryWeek, Weekday: 2}, "2026-03-03T23:00:00Z", "2026-W09", "2026-02-25T00:00:00Z"},
		{board.Reset{Every: board.EveryWeek, Weekday: 2}, "2026-03-04T00:00:00Z", "2026-W10", "2026-03-04T00:00:00Z"},
		{board.Reset{Every: board.EveryWeek, Weekday: 6}, "2027-01-05T00:00:00Z", "2026-W53", "2027-01-03T00:00:00Z"},
	} {
		moment, err := time.Parse(time.RFC3339, c.moment)
		if err != nil {
			t.Fatal(err)
		}
		periods := Of(&board.Definition{Periods: &c.reset})
		period := periods.At(moment.UnixNano())
		start := time.Unix(0, periods.Span(period).Start).UTC().Format(time.RFC3339)
		parsed, err := periods.Parse(c.id, moment.UnixNano())
		if periods.ID(period) != c.id || start != c.start || parsed != period {
			t.Errorf("%s is in %s from %s, want %s from %s (%v)", c.moment, periods.ID(period), start, c.id, c.start,
				err)
		}
	}
}
