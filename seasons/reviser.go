package seasons

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
)

// maxListedRevisions bounds the size of an amendment.
const maxListedRevisions = 100

// reviser makes the next revision of one table's final standings, which must have been stored.
type reviser struct {
	cfg      *Config
	variants *variants
	table    board.Table
}

// apply makes one revision of some rulings, unless they change nothing in this table.
func (r reviser) apply(ctx context.Context, boards *catalog.Catalog, rulings []board.Ruling) (*board.Amendment, error) {
	old, err := r.amendment(ctx, boards)
	if err != nil {
		return nil, err
	}
	original := inVariant(old.Current, board.VariantOriginal)
	original.Total = old.Revisions[0].Total
	original.Checksum = old.Revisions[0].Checksum
	source := original
	if old.Revision() == 1 {
		source = inVariant(original, board.VariantPublic)
	}
	if final := boards.Periods().Final(r.table.ID()); final != nil {
		if err := r.variants.keepHidden(ctx, period{r.table, final}); err != nil {
			return nil, err
		}
	}
	hidden := inVariant(original, board.VariantHidden).Table()
	next := *old
	next.Applied = boards.Revision()
	for _, ruling := range rulings {
		if next.LeftOut, err = r.withRuling(ctx, next.LeftOut, source.Table(), ruling, ruling.Against); err != nil {
			return nil, err
		}
		if next.BroughtIn, err = r.withRuling(ctx, next.BroughtIn, hidden, ruling, !ruling.Against); err != nil {
			return nil, err
		}
	}
	if slices.Equal(next.LeftOut, old.LeftOut) && slices.Equal(next.BroughtIn, old.BroughtIn) {
		return &next, nil
	}
	if def := r.table.Def; source != original {
		if _, err := r.variants.write(ctx, def, original, r.variants.stored(ctx, def, source)); err != nil {
			return nil, err
		}
	}
	return r.write(ctx, original, next)
}

// amendment returns one of a single revision for a period that has none yet.
func (r reviser) amendment(ctx context.Context, boards *catalog.Catalog) (*board.Amendment, error) {
	table := r.table
	if amendment := boards.Rulings().Amendment(table.ID()); amendment != nil {
		return amendment, nil
	}
	final := boards.Periods().Final(table.ID())
	if final == nil && table.Period <= boards.Periods().Status(table.Def.Incarnation).Evicted {
		archived, err := r.cfg.Reader.ArchivedFinals(ctx, table.Def, table.Period, table.Period)
		if err != nil {
			return nil, err
		}
		for _, record := range archived {
			if record.Global == table.Global {
				final = record
			}
		}
	}
	if final == nil { // The period had nobody.
		final = &board.FinalPeriod{Board: table.Def.Incarnation, Period: table.Period, Global: table.Global}
	}
	first := board.Revision{Number: 1, Total: final.Total, Checksum: final.Checksum, Time: final.Time}
	return &board.Amendment{Current: final, Revisions: []board.Revision{first}, Stored: 1, Announced: 1}, nil
}

// withRuling returns a list of ranks in a table with that of a ruling's member, or without it.
func (r reviser) withRuling(
	ctx context.Context, ranks []uint32, table board.TableID, ruling board.Ruling, isListed bool,
) ([]uint32, error) {
	candidates, err := r.cfg.History.InBucket(ctx, table, ruling.Bucket)
	for _, entry := range candidates {
		if board.MemberSubject(ruling.Period, entry.Member) != ruling.Subject {
			continue
		}
		rank := uint32(entry.Ranks[board.Ordinal])
		switch at, found := slices.BinarySearch(ranks, rank); {
		case isListed && !found:
			return slices.Insert(slices.Clone(ranks), at, rank), nil
		case !isListed && found:
			return slices.Delete(slices.Clone(ranks), at, at+1), nil
		}
	}
	return ranks, err
}

// write stores the revision that an amendment's lists give, and adds it to the amendment.
func (r reviser) write(
	ctx context.Context, original *board.FinalPeriod, next board.Amendment,
) (*board.Amendment, error) {
	def := r.table.Def
	hidden := tableOf(def, inVariant(original, board.VariantHidden))
	var broughtIn []board.Entry
	for _, rank := range next.BroughtIn {
		page, err := r.cfg.Reader.StoredPage(ctx, hidden, int(rank)-1, 1)
		if err != nil {
			return nil, err
		}
		broughtIn = append(broughtIn, page...)
	}
	number := next.Revision() + 1
	like := inVariant(original, board.VariantOf(number))
	like.Checksum = nil
	entries := amended(def, r.variants.stored(ctx, def, original), next.LeftOut, broughtIn)
	current, err := r.variants.write(ctx, def, like, entries)
	if err != nil {
		return nil, err
	}
	next.Current = current
	latest := board.Revision{
		Number: number, Total: current.Total, Checksum: current.Checksum, Time: r.cfg.Clock.Settled().UnixNano(),
	}
	kept := next.Revisions[max(len(next.Revisions)+2-maxListedRevisions, 1):]
	next.Revisions = slices.Concat(next.Revisions[:1], kept, []board.Revision{latest})
	return &next, nil
}

// amended leaves the entries of some ranks out of standings, and merges others in. Both lists are in order.
func amended(def *board.Definition, original entrySource, leftOut []uint32, broughtIn []board.Entry) entrySource {
	return func(take func(board.Entry) bool) error {
		goOn := true
		err := original(func(entry board.Entry) bool {
			for goOn && len(broughtIn) > 0 && broughtIn[0].Key(def).Compare(entry.Key(def)) < 0 {
				goOn = take(broughtIn[0])
				broughtIn = broughtIn[1:]
			}
			if _, isLeftOut := slices.BinarySearch(leftOut, uint32(entry.Ranks[board.Ordinal])); goOn && !isLeftOut {
				goOn = take(entry)
			}
			return goOn
		})
		if goOn && err == nil {
			slices.Values(broughtIn)(take)
		}
		return err
	}
}
