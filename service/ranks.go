package service

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/query/reads"
)

// ranksPerRead bounds how long the ranks of a large write keep the shards from writing.
const ranksPerRead = 64

// addRanks reads the ranks of some writes' members. It leaves out those that cannot be read fresh now, as that must
// not make a write that was taken look failed.
func addRanks(
	ctx context.Context, reader *reads.Reader, writes []board.Write, results []board.Result, ranks board.Ranks,
) {
	for len(writes) > 0 {
		def := writes[0].Def
		period := periodOf(&writes[0])
		members := []string{writes[0].Event.Member}
		for i := 1; i < min(len(writes), ranksPerRead) && writes[i].Def == def && periodOf(&writes[i]) == period; i++ {
			members = append(members, writes[i].Event.Member)
		}
		for _, entry := range freshEntries(ctx, reader, def, period, members, ranks) {
			for i, member := range members {
				if member == entry.Member && results[i].Refusal == nil {
					results[i].Rank = entry.Ranks[ranks]
				}
			}
		}
		writes = writes[len(members):]
		results = results[len(members):]
	}
}

func freshEntries(
	ctx context.Context, reader *reads.Reader, def *board.Definition, period string, members []string,
	ranks board.Ranks,
) []board.Entry {
	if def == nil {
		return nil
	}
	view, err := reader.Open(ctx, def.Name, reads.Need{Period: period})
	if err != nil || view.Def.Incarnation != def.Incarnation {
		return nil
	}
	page, err := view.Members(ctx, members, ranks)
	if err != nil || view.Stale {
		return nil
	}
	return page.Entries
}

// periodOf names the period that a write went to, if its board has periods.
func periodOf(w *board.Write) string {
	if w.Def == nil || w.Def.Periods == nil {
		return ""
	}
	at := w.Arrival
	if w.Event.At != nil {
		at = *w.Event.At
	}
	periods := calendar.Of(w.Def)
	return periods.ID(periods.Current(at))
}
