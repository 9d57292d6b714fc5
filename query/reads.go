package query

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/ranking"
)

// Members returns the entries of those members who are ranked, in any order, with the given kind of rank.
func Members(ctx context.Context, source Source, members []string, ranks board.Ranks) (board.Page, error) {
	page, err := source.Find(ctx, members)
	if err != nil || len(page.Entries) == 0 {
		return page, err
	}
	page.Total, err = source.Rank(ctx, page.Entries, ranks)
	if err != nil {
		return board.Page{}, err
	}
	// A member may have been removed between the two steps, and no rank may exceed the total.
	for i := range page.Entries {
		page.Total = max(page.Total, page.Entries[i].Ranks[ranks])
	}
	return page, nil
}

// Top returns up to limit entries, after the first offset. Like After and Around, it gives ordinal ranks in any
// case. Competition ranks are right if they were asked for, or if the page begins at the top.
func Top(ctx context.Context, source Source, offset, limit int, ranks board.Ranks) (board.Page, error) {
	run, err := source.At(ctx, offset, limit)
	if err != nil {
		return board.Page{}, err
	}
	return numberRun(ctx, source, run, ranks)
}

// After returns up to limit entries that follow the last entry of an earlier page. In a sealed period, that entry
// must have its ordinal rank.
func After(ctx context.Context, source Source, last board.Entry, limit int, ranks board.Ranks) (board.Page, error) {
	run, err := source.Scan(ctx, Span{Anchor: last, Limit: limit})
	if err != nil {
		return board.Page{}, err
	}
	return numberRun(ctx, source, run, ranks)
}

// Around returns limit entries with a member in the middle, or as near it as the ends allow. The page has no
// entries if the member is not ranked.
func Around(ctx context.Context, source Source, member string, limit int, ranks board.Ranks) (board.Page, error) {
	found, err := source.Find(ctx, []string{member})
	if err != nil || len(found.Entries) == 0 {
		return found, err
	}
	run, err := source.Scan(ctx, Span{Anchor: found.Entries[0], Centered: true, Limit: limit})
	if err != nil {
		return board.Page{}, err
	}
	return numberRun(ctx, source, run, ranks)
}

// Counted is the answer of Count.
type Counted struct {
	// Count is the number of entries in the range, and Total that of all.
	Count, Total int
}

// Count counts the entries with a score from least to most.
func Count(ctx context.Context, source Source, order board.Order, least, most int64) (Counted, error) {
	// In the index's terms, a lesser score is always the better one.
	best := min(order.Score(least), order.Score(most))
	worst := max(order.Score(least), order.Score(most))

	// The range lies between the competition ranks of its best score and of the first score beyond it, if any.
	bounds := []board.Entry{{Score: order.Score(best)}}
	if worst < math.MaxInt64 {
		bounds = append(bounds, board.Entry{Score: order.Score(worst + 1)})
	}
	total, err := source.Rank(ctx, bounds, board.Competition)
	if err != nil {
		return Counted{}, err
	}
	beyond := total + 1
	if len(bounds) > 1 {
		beyond = bounds[1].Ranks[board.Competition]
	}
	return Counted{Count: beyond - bounds[0].Ranks[board.Competition], Total: total}, nil
}

// Placed is the answer of RankOfScores.
type Placed struct{ Rank, Total int }

// RankOfScores returns the rank that a newcomer would get with some scores, who comes later than everybody else.
func RankOfScores(
	ctx context.Context, source Source, def *board.Definition, scores board.Standing, ranks board.Ranks,
) (Placed, error) {
	if !def.EarliestFirst {
		ranks = board.Competition // The newcomer is the first of their tie.
	}
	newcomer := []board.Entry{{Score: scores.Score, Further: scores.Further, Tie: board.Never}}
	total, err := source.Rank(ctx, newcomer, ranks)
	return Placed{Rank: newcomer[0].Ranks[ranks], Total: total}, err
}

// RankRange is the ordinal ranks after one, up to and including another.
type RankRange struct{ After, Through int }

// RanksOfBand returns the ranks that are in the last of some bands.
func RanksOfBand(ctx context.Context, source Source, order board.Order, bands []board.Band) (RankRange, error) {
	var ranks RankRange
	for _, band := range bands {
		counted, err := Count(ctx, source, order, order.Score(math.MinInt64), band.Score)
		if err != nil {
			return RankRange{}, err
		}
		last := band.LastRank(counted.Total)
		if band.HasScore {
			last = counted.Count
		}
		ranks = RankRange{After: ranks.Through, Through: max(ranks.Through, last)}
	}
	return ranks, nil
}

// Sort puts entries of one board in rank order, and returns their ranks among themselves.
func Sort(def *board.Definition, entries []board.Entry, ranks board.Ranks) (positions []int) {
	sortEntries(def.Order(), entries)
	positions = make([]int, 0, len(entries))
	var numbers numbering
	for i := range entries {
		unranked := board.Entry{Score: entries[i].Score, Further: entries[i].Further}
		numbers.fill(&unranked)
		positions = append(positions, unranked.Ranks[ranks])
	}
	return positions
}

func sortEntries(order board.Order, entries []board.Entry) {
	// An entry is large, and making its key takes time. So each is keyed once, and moved once.
	keys := make([]ranking.Key, len(entries))
	sources := make([]int, len(entries))
	for i := range entries {
		keys[i] = rankKey(order, &entries[i], board.Ordinal)
		sources[i] = i
	}
	slices.SortFunc(sources, func(a, b int) int {
		if keys[a].Score != keys[b].Score {
			return cmp.Compare(keys[a].Score, keys[b].Score)
		}
		return keys[a].Compare(keys[b])
	})
	for start := range sources {
		first := entries[start]
		for at := start; sources[at] != at; {
			from := sources[at]
			sources[at] = at
			if from == start {
				entries[at] = first
				break
			}
			entries[at] = entries[from]
			at = from
		}
	}
}

// numberRun fills in a run's ranks. Only the first entry's competition rank takes another step, as the entries
// that it ties with may begin before the run.
func numberRun(ctx context.Context, source Source, run Run, ranks board.Ranks) (board.Page, error) {
	if len(run.Entries) == 0 {
		return board.Page{Total: run.Total}, nil
	}
	first := &run.Entries[0]
	if ranks == board.Competition && run.Offset > 0 && first.Ranks[board.Competition] == 0 {
		if _, err := source.Rank(ctx, run.Entries[:1], board.Competition); err != nil {
			return board.Page{}, err
		}
		// Writes since the run was read must not push the competition rank past the ordinal one.
		first.Ranks[board.Competition] = min(first.Ranks[board.Competition], run.Offset+1)
	}
	numbers := numbering{ordinal: run.Offset}
	for i := range run.Entries {
		numbers.fill(&run.Entries[i])
	}
	return run.Page, nil
}

// numbering ranks entries that come in order. Its fields are those of the last one.
type numbering struct {
	ordinal, competition int
	standing             board.Standing
}

// fill gives the next entry the ranks that it lacks.
func (n *numbering) fill(entry *board.Entry) {
	n.ordinal++
	switch {
	case entry.Ranks[board.Competition] != 0:
		n.competition = entry.Ranks[board.Competition]
	case n.competition == 0 || !entry.Standing().SameScores(n.standing):
		n.competition = n.ordinal
	}
	n.standing = entry.Standing()
	entry.Ranks[board.Competition] = n.competition
	if entry.Ranks[board.Ordinal] == 0 {
		entry.Ranks[board.Ordinal] = n.ordinal
	}
}
