package service

import (
	"cmp"
	"context"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/query/reads"
)

// ranksPerRead bounds how long the ranks of a large write keep the shards from writing.
const ranksPerRead = 64

// rankedMember is where the member of a write stands in the table that the write is for. Its rank is 0 if they are
// not ranked, or if the table cannot be read fresh now: that must not make a write fail.
type rankedMember struct {
	def    *board.Definition
	period int64
	member string
	rank   int
}

// readRanksBefore returns the ranks that the members of some writes have now, before the writes are sent.
func readRanksBefore(
	ctx context.Context, reader *reads.Reader, writes []board.Write, now time.Time, ranks board.Ranks,
) []rankedMember {
	members := make([]rankedMember, len(writes))
	for i := range writes {
		w := &writes[i]
		members[i] = rankedMember{def: w.Def, member: w.Event.Member}
		if w.Def != nil && w.Def.Periods != nil {
			members[i].period = calendar.Of(w.Def).Current(*cmp.Or(w.Event.At, new(now.UnixNano())))
		}
	}
	readRanks(ctx, reader, members, ranks)
	return members
}

// addRanks gives the results of the writes that were taken their members' ranks, now and before.
func addRanks(
	ctx context.Context, reader *reads.Reader, writes []board.Write, results []board.Result, before []rankedMember,
	ranks board.Ranks,
) {
	members := make([]rankedMember, len(writes))
	for i := range writes {
		if results[i].Refusal == nil {
			members[i] = rankedMember{def: writes[i].Def, period: results[i].Period, member: writes[i].Event.Member}
		}
	}
	readRanks(ctx, reader, members, ranks)
	for i, now := range members {
		results[i].Rank = now.rank
		if now.rank != 0 && before[i].def == now.def && before[i].period == now.period {
			results[i].PreviousRank = before[i].rank
		}
	}
}

// readRanks reads the members of one table together, as far as they follow each other.
func readRanks(ctx context.Context, reader *reads.Reader, members []rankedMember, ranks board.Ranks) {
	for len(members) > 0 {
		first := members[0]
		var ids []string
		for _, next := range members[:min(len(members), ranksPerRead)] {
			if next.def != first.def || next.period != first.period {
				break
			}
			ids = append(ids, next.member)
		}
		for _, entry := range freshEntries(ctx, reader, board.Table{Def: first.def, Period: first.period}, ids, ranks) {
			for i, id := range ids {
				if id == entry.Member {
					members[i].rank = entry.Ranks[ranks]
				}
			}
		}
		members = members[len(ids):]
	}
}

func freshEntries(
	ctx context.Context, reader *reads.Reader, table board.Table, members []string, ranks board.Ranks,
) []board.Entry {
	def := table.Def
	if def == nil {
		return nil
	}
	need := reads.Need{Members: members}
	if def.Periods != nil {
		need.Period = calendar.Of(def).ID(table.Period)
	}
	view, err := reader.Open(ctx, def.Name, need)
	if err != nil || view.Def.Incarnation != def.Incarnation {
		return nil
	}
	page, err := view.Members(ctx, members, ranks)
	if err != nil || view.Stale {
		return nil
	}
	return page.Entries
}
