package leagues

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/query/reads"
)

// Standing is a member's cohort in one period.
type Standing struct {
	// Pending says that the member has a score and no seat yet. The other fields are then zero.
	Pending bool
	Cohort  board.Cohort
	// Rank is the member's among the entries, which have their ordinal ranks within the cohort.
	Rank    int
	Entries []board.Entry
}

// StandingOf reads a member's cohort. It reports false if they are not ranked in the view's period.
func StandingOf(ctx context.Context, view *reads.View, member string) (_ Standing, ranked bool, _ error) {
	if view.Def.League == nil {
		return Standing{}, false, board.NoLeague(view.Def)
	}
	found, err := view.Members(ctx, []string{member}, board.Ordinal)
	if err != nil || len(found.Entries) == 0 {
		return Standing{}, false, err
	}
	cohort, seated := found.Entries[0].Segments.Cohort()
	if !seated {
		return Standing{Pending: true}, true, nil
	}
	entries, err := EntriesOf(ctx, view, cohort)
	at := slices.IndexFunc(entries, func(entry board.Entry) bool { return entry.Member == member })
	return Standing{Cohort: cohort, Rank: at + 1, Entries: entries}, at >= 0, err
}

// EntriesOf reads a cohort of a board that has a league.
func EntriesOf(ctx context.Context, view *reads.View, cohort board.Cohort) ([]board.Entry, error) {
	within := view.Within(cohort.Segment())
	page, err := within.Top(ctx, 0, view.Def.League.Size, board.Ordinal)
	view.Join(within.Freshness)
	return page.Entries, err
}
