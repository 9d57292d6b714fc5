package seasons

import (
	"cmp"
	"context"
	"iter"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/query/reads"
)

// entriesPerYield is how many entries background work takes before it lets requests have the processor.
const entriesPerYield = 512

// standings reads sealed periods whole.
type standings struct{ cfg *Config }

func tableOf(def *board.Definition, final *board.FinalPeriod) board.Table {
	return board.Table{Def: def, Period: final.Period, Global: final.Global, Variant: final.Variant}
}

// sumUp works out the record of a sealed period.
func (s *standings) sumUp(ctx context.Context, table board.Table) (*board.FinalPeriod, error) {
	key := s.cfg.Reader.TokenKey(table)
	sum := board.NewChecksum(table, key)
	err := s.read(ctx, table, func(entries iter.Seq[board.Entry]) error {
		for entry := range entries {
			sum.Add(&entry)
		}
		return nil
	})
	span := calendar.Of(table.Def).Span(table.Period)
	return &board.FinalPeriod{
		Board:    table.Def.Incarnation,
		Global:   table.Global,
		Period:   table.Period,
		Start:    span.Start,
		End:      span.End,
		Total:    uint64(sum.Count),
		Checksum: sum.Sum(),
		Key:      key,
		Time:     s.cfg.Clock.Settled().UnixNano(),
		Entity:   table.Def.Entity.Name,
		Bands:    table.Def.Bands,
	}, err
}

// read passes a sealed period's entries to use, and fails if they were not all.
func (s *standings) read(ctx context.Context, table board.Table, use func(iter.Seq[board.Entry]) error) error {
	view, err := s.cfg.Reader.OpenSealed(ctx, table)
	if err != nil {
		return err
	}
	export, err := view.ExportInBackground(ctx)
	if err != nil {
		return err
	}
	defer export.Close()
	if view.Stale {
		return unavailable("another node's copies are not confirmed as current")
	}
	err = use(func(yield func(board.Entry) bool) {
		for entry := range export.Entries {
			if entry.Ranks[board.Ordinal]%entriesPerYield == 0 {
				throttle.Yield(ctx)
				if ctx.Err() != nil {
					return
				}
			}
			if !yield(entry) {
				return
			}
		}
	})
	return cmp.Or(export.Err, ctx.Err(), err)
}

func (s *standings) sealedState(ctx context.Context, table board.Table) (reads.SealedState, error) {
	view, err := s.cfg.Reader.OpenSealed(ctx, table)
	if err != nil {
		return reads.SealedState{}, err
	}
	return view.SealedState(ctx)
}
