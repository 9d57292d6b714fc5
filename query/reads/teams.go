package reads

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/parts"
)

// Teams reads the ranking of a segment's teams. A node that holds every shard keeps that ranking up to date. For any
// other, and for a period that has left memory, it is put together from all the teams' totals.
func (v *View) Teams(ctx context.Context, segment int, q query.TeamQuery) (query.TeamPage, error) {
	answer := func(totals []board.TeamTotal) query.TeamPage {
		teams := query.NewTeamRanking(v.Def)
		for _, total := range totals {
			teams.Add(total)
		}
		return teams.Answer(q)
	}
	local := func() (page query.TeamPage, _ error) {
		err := v.reader.cfg.Teams.Read(ctx, v.Table, segment, v.reader.allShards, func(teams *query.TeamRanking) {
			page = teams.Answer(q)
		})
		return page, err
	}
	remote := func(nodes []*parts.Remote) (query.TeamPage, error) {
		lists, err := query.AskEach(nodes, func(node *parts.Remote) ([]board.TeamTotal, error) {
			return node.TeamTotals(ctx, v.Table, segment)
		})
		return answer(slices.Concat(lists...)), err
	}
	return readStandings(ctx, v, standingsRead[query.TeamPage]{
		fromMemory: func(query.ErasedSlots) (query.TeamPage, error) { return readShards(ctx, v, local, remote) },
		fromHistory: func(*query.History) (query.TeamPage, error) {
			ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
			defer cancel()
			totals, err := v.reader.cfg.History.TeamTotals(ctx, v.ID(), segment)
			return answer(totals), err
		},
	})
}
