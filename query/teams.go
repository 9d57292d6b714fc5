package query

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/ranking"
)

// teamBytes is about the memory of one team in a TeamRanking, besides its value.
const teamBytes = 160

// TeamRanking orders the teams of one segment by their totals, and teams with equal totals by their values. It reads
// like a board whose members are the teams. Reads may run together, and Add needs it to itself.
type TeamRanking struct {
	// rules are those of that board.
	rules  *board.Definition
	totals map[string]board.TeamTotal
	index  ranking.Index
	bytes  int64
}

// NewTeamRanking ranks teams in the direction of a board's first column.
func NewTeamRanking(def *board.Definition) *TeamRanking {
	return &TeamRanking{rules: &board.Definition{Ascending: def.Ascending}, totals: map[string]board.TeamTotal{}}
}

// Add changes a team's total. The changes may come in any order, even one that takes members out before they are in.
func (r *TeamRanking) Add(change board.TeamTotal) {
	total, known := r.totals[change.Value]
	if !known {
		total.Value = strings.Clone(change.Value)
		r.bytes += teamBytes + 2*int64(len(total.Value))
	}
	total.Add(change)
	if total.Members > 0 {
		r.index.Set(r.rules.Order().Key(board.Standing{Score: total.Sum.Clamp()}, total.Value), nil)
	} else {
		r.index.Delete(total.Value)
	}
	r.totals[total.Value] = total
	if total == (board.TeamTotal{Value: total.Value}) {
		delete(r.totals, total.Value)
		r.bytes -= teamBytes + 2*int64(len(total.Value))
	}
}

// Bytes estimates the ranking's memory.
func (r *TeamRanking) Bytes() int64 { return r.bytes }

// Totals lists the teams in no order.
func (r *TeamRanking) Totals() []board.TeamTotal { return slices.Collect(maps.Values(r.totals)) }

// TeamQuery asks for one team by its Value or, if that is empty, for a page.
type TeamQuery struct {
	Value string
	// After is the last team of an earlier page. Without it, the page begins after Offset teams.
	After         *board.Team
	Offset, Limit int
	Ranks         board.Ranks
}

// TeamPage is the answer to a TeamQuery.
type TeamPage struct {
	Teams []board.Team
	// Total is the number of all teams, and More says that some follow the page.
	Total int
	More  bool
}

// Answer reads the ranking.
func (r *TeamRanking) Answer(q TeamQuery) TeamPage {
	source := NewShards(r.rules, 1, func(int) *ranking.Index { return &r.index })
	defer source.Release()
	ctx := context.Background() // This source neither waits nor fails.
	var page board.Page
	switch {
	case q.Value != "":
		page, _ = Members(ctx, source, []string{q.Value}, q.Ranks)
	case q.After != nil:
		page, _ = After(ctx, source, board.Entry{Member: q.After.Value, Score: q.After.Score}, q.Limit, q.Ranks)
	default:
		page, _ = Top(ctx, source, q.Offset, q.Limit, q.Ranks)
	}
	answer := TeamPage{Total: page.Total}
	for _, entry := range page.Entries {
		answer.Teams = append(answer.Teams, board.Team{
			Rank:    entry.Ranks[q.Ranks],
			Value:   entry.Member,
			Score:   entry.Score,
			Members: r.totals[entry.Member].Members,
		})
		answer.More = entry.Ranks[board.Ordinal] < page.Total
	}
	return answer
}
