package seasons

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query"
)

// variants writes the tables that the history database has of a period besides its first copy.
type variants struct {
	cfg    *Config
	shards *shardClient
	copies *storedCopies
}

// entrySource passes entries to take in order, until that returns false.
type entrySource func(take func(board.Entry) bool) error

// stored is the source of a table that the database has, without the names of erased members.
func (v *variants) stored(ctx context.Context, def *board.Definition, final *board.FinalPeriod) entrySource {
	return func(take func(board.Entry) bool) error {
		total := int(final.Total)
		for offset := 0; offset < total; offset += query.HistoryPage {
			page, err := v.cfg.Reader.StoredPage(ctx, tableOf(def, final), offset, min(query.HistoryPage, total-offset))
			if err != nil {
				return err
			}
			if slices.ContainsFunc(page, func(entry board.Entry) bool { return !take(entry) }) {
				return nil
			}
		}
		return nil
	}
}

// write ranks some entries afresh, stores them in place of the table of a record, and reads them back. It returns the
// record with their total and checksum. If the record has a checksum, theirs must be the same.
func (v *variants) write(
	ctx context.Context, def *board.Definition, like *board.FinalPeriod, entries entrySource,
) (*board.FinalPeriod, error) {
	final := *like
	table := tableOf(def, &final)
	db := v.cfg.History
	if err := db.DropEntries(ctx, table.ID()); err != nil {
		return nil, err
	}
	ranked := new(query.Export)
	ranked.Entries = func(yield func(board.Entry) bool) {
		ranked.Err = entries(func(entry board.Entry) bool {
			entry.Ranks = [2]int{}
			return yield(entry)
		})
	}
	ranked.Number(nil)
	sum := board.NewChecksum(table, final.Key)
	err := db.PutEntries(ctx, table.ID(), func(yield func(board.Entry) bool) {
		for entry := range ranked.Entries {
			sum.Add(&entry)
			if !yield(entry) {
				return
			}
		}
	})
	if err := cmp.Or(ranked.Err, err); err != nil {
		return nil, err
	}
	final.Total = uint64(sum.Count)
	final.Checksum = sum.Sum()
	if like.Checksum != nil && !bytes.Equal(like.Checksum, final.Checksum) {
		return nil, newMismatch(table, "the database's copy no longer has the checksum on record")
	}
	if err := v.blankErased(ctx, def, &final); err != nil {
		return nil, err
	}
	if err := db.PutFinal(ctx, def, &final); err != nil {
		return nil, err
	}
	if err := db.DropOtherRecords(ctx, &final); err != nil {
		return nil, err
	}
	return &final, v.copies.check(ctx, table, &final, nil)
}

// blankErased repeats the erasures that were carried out in the database before their members were written to it.
func (v *variants) blankErased(ctx context.Context, def *board.Definition, final *board.FinalPeriod) error {
	var ranks []int
	err := v.stored(ctx, def, final)(func(entry board.Entry) bool {
		if entry.Member == "" {
			ranks = append(ranks, entry.Ranks[board.Ordinal])
		}
		return true
	})
	if err != nil {
		return err
	}
	return v.cfg.History.Blank(ctx, final.Table(), ranks)
}

// keepHidden stores the members who were hidden when some periods became final, so that they can be reinstated later.
// The periods must be in memory. One that has such a table already keeps it, as amendments go by its ranks.
func (v *variants) keepHidden(ctx context.Context, periods ...period) error {
	var defs []*board.Definition
	for _, p := range periods {
		defs = append(defs, p.table.Def)
	}
	defs = slices.Compact(defs)
	if len(defs) == 0 {
		return nil
	}
	byBoard, err := v.shards.survey(ctx, defs...)
	if err != nil {
		return err
	}
	for _, p := range periods {
		hasHidden := func(survey *wire.Survey) bool {
			if p.table.Global {
				return slices.Contains(survey.HiddenGlobalPeriods, p.table.Period)
			}
			return slices.Contains(survey.HiddenPeriods, p.table.Period)
		}
		if slices.ContainsFunc(byBoard[slices.Index(defs, p.table.Def)], hasHidden) {
			if err := v.writeHidden(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *variants) writeHidden(ctx context.Context, p period) error {
	final := inVariant(p.final, board.VariantHidden)
	final.Checksum = nil
	if kept, err := v.cfg.History.Record(ctx, final.Table()); err != nil || kept != nil {
		return err
	}
	def := p.table.Def
	hidden, err := v.shards.hidden(ctx, p.table)
	if err != nil {
		return err
	}
	slices.SortFunc(hidden, func(a, b board.Entry) int { return a.Key(def).Compare(b.Key(def)) })
	_, err = v.write(ctx, def, final, func(take func(board.Entry) bool) error {
		slices.Values(hidden)(take)
		return nil
	})
	return err
}
