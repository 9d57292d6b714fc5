package seasons

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/reads"
)

// Placing is where a member finished in one period.
type Placing struct {
	Period int64
	Entry  board.Entry
	Total  int
}

// PlacingsQuery asks for a member's places in up to Limit final periods, from the one numbered From on.
type PlacingsQuery struct {
	Member string
	From   int64
	Limit  int
	Ranks  board.Ranks
}

// Placings answers a query about the board and scope of a view, oldest period first.
func (p *Periods) Placings(ctx context.Context, view *reads.View, q PlacingsQuery) (placings []Placing, _ error) {
	if view.Def.Periods == nil {
		return nil, board.NoPeriods(view.Def)
	}
	periods, err := p.periodsThatMayRank(ctx, board.Table{Def: view.Def, Period: q.From, Global: view.Global}, q.Member)
	if err != nil {
		return nil, err
	}
	for _, period := range periods {
		page, err := view.MembersInPeriod(ctx, period, []string{q.Member}, q.Ranks)
		if err != nil {
			return nil, err
		}
		if len(page.Entries) > 0 {
			placings = append(placings, Placing{Period: period, Entry: page.Entries[0], Total: page.Total})
		}
		if len(placings) == q.Limit {
			break
		}
	}
	return placings, nil
}

// periodsThatMayRank lists final periods in order, from that of a table on.
func (p *Periods) periodsThatMayRank(ctx context.Context, from board.Table, member string) (periods []int64, _ error) {
	boards, err := p.cfg.Catalog.Local()
	if err != nil {
		return nil, err
	}
	incarnation := from.Def.Incarnation
	if status := boards.Periods().Status(incarnation); status.Archived > 0 && from.Period <= status.Evicted {
		// This fails unless the database has all the standings that it was given.
		if _, err := p.cfg.Reader.ArchivedFinals(ctx, from.Def, 0, 0); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
		defer cancel()
		periods, err = p.cfg.History.Periods(ctx, from.ID(), member, status.Evicted)
		if err != nil {
			return nil, err
		}
	}
	for final := range boards.Periods().Finals(incarnation) {
		if final.Global == from.Global && final.Period >= from.Period && final.Total > 0 {
			periods = append(periods, final.Period)
		}
	}
	for amendment := range boards.Rulings().Amendments(incarnation) {
		if final := amendment.Current; final.Global == from.Global && final.Period >= from.Period {
			periods = append(periods, final.Period)
		}
	}
	slices.Sort(periods)
	return slices.Compact(periods), nil
}
