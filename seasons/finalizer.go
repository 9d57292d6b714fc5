package seasons

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

// finalizer brings boards' periods in line with the region's time.
type finalizer struct {
	cfg       *Config
	schedule  *schedule
	shards    *shardClient
	sealer    *Sealer
	standings *standings
	// following are the jobs that take up a period once it is final.
	following []*schedule
}

func (f *finalizer) work(ctx context.Context, defs []*board.Definition) error {
	return errors.Join(f.reopenEarlyPeriods(ctx, defs), f.finalize(ctx, defs))
}

// sealedBoard is a board whose periods every shard has sealed in one scope.
type sealedBoard struct {
	def     *board.Definition
	through int64
	surveys surveys
}

func (f *finalizer) finalize(ctx context.Context, defs []*board.Definition) error {
	boards, err := f.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	now := f.cfg.Clock.Settled().UnixNano()
	seal := advance{closedThrough: now}
	for _, def := range defs {
		def = cmp.Or(boards.ByIncarnation(def.Incarnation), def)
		periods := calendar.Of(def)
		lastOver := periods.LastOver(now)
		f.schedule.dueBy(def.Incarnation, periods.Deadline(max(lastOver, 0)+1))
		isGlobal := def.Sharing != nil
		isBehind := lastOver > boards.Periods().Status(def.Incarnation).Scope(isGlobal).Final
		// A new board has nothing in the periods that were over when it came, but its peers wait for its word on them.
		// A tournament's only period must become final in any case.
		if isBehind &&
			(isGlobal || def.Periods.Every == board.EveryOnce || lastOver > periods.LastOver(def.Seasons.Began)) {
			seal.add(def, &stored.Progress{Sealed: lastOver})
		}
	}
	if len(seal.boards) == 0 {
		return nil
	}
	byBoard, err := f.shards.advanceAll(ctx, seal)
	if err != nil {
		return err
	}
	sealed := make([]sealedBoard, len(seal.boards))
	for i, def := range seal.boards {
		sealed[i] = sealedBoard{def: def, through: seal.progress[i].Sealed, surveys: byBoard[i]}
	}
	if err := f.record(ctx, boards, sealed, false); err != nil {
		return err
	}
	return f.finalizeGlobal(ctx, boards, sealed)
}

// finalizeGlobal follows the sealing of the region's own scores.
func (f *finalizer) finalizeGlobal(ctx context.Context, boards *catalog.Catalog, regional []sealedBoard) error {
	var closes []*globalClose
	for _, b := range regional {
		if b.def.Sharing != nil {
			closes = append(closes, newGlobalClose(b, f.cfg.Peers))
		}
	}
	if err := f.sealer.sealGlobal(ctx, closes); err != nil {
		return err
	}
	now := f.cfg.Clock.Settled().UnixNano()
	var sealed []sealedBoard
	var defs []*board.Definition
	for _, c := range closes {
		if c.sealed > boards.Periods().Status(c.def.Incarnation).Scope(true).Final {
			sealed = append(sealed, sealedBoard{def: c.def, through: c.sealed})
			defs = append(defs, c.def)
		}
		if c.sealed < c.due {
			f.schedule.dueBy(c.def.Incarnation, nextLook(now, calendar.Of(c.def).Deadline(c.due)))
		}
	}
	if len(sealed) == 0 {
		return nil
	}
	byBoard, err := f.shards.survey(ctx, defs...)
	if err != nil {
		return err
	}
	for i := range sealed {
		sealed[i].surveys = byBoard[i]
	}
	return f.record(ctx, boards, sealed, true)
}

// record makes sealed periods final in the catalog.
func (f *finalizer) record(ctx context.Context, boards *catalog.Catalog, sealed []sealedBoard, global bool) error {
	var updates []catalog.Request
	var errs error
	for _, b := range sealed {
		summed, err := f.sumUp(ctx, b, boards.Periods().Status(b.def.Incarnation), global)
		updates = append(updates, summed...)
		errs = errors.Join(errs, err)
	}
	if len(updates) == 0 {
		return errs
	}
	_, err := f.cfg.Catalog.Change(ctx, "", updates...)
	for _, b := range sealed {
		for _, job := range f.following {
			job.dueNow(b.def.Incarnation)
		}
	}
	return errors.Join(errs, err)
}

// sumUp returns the updates that make a board's sealed periods final. After an error they cover those before it.
func (f *finalizer) sumUp(
	ctx context.Context, b sealedBoard, status board.PeriodStatus, global bool,
) (updates []catalog.Request, _ error) {
	lastFinal := status.Scope(global).Final
	first := max(calendar.Of(b.def).First(), status.Evicted+1)
	addUpdate := func(period int64, finals ...*board.FinalPeriod) {
		scope := board.ScopeStatus{First: first, Final: period}
		if f.cfg.Webhook == nil {
			scope.Announced = period
		}
		next := board.NewPeriodStatus(b.def.Incarnation, global, scope)
		updates = append(updates, catalog.UpdatePeriods{Status: next, Finals: finals})
	}
	for _, period := range b.surveys.periodsToRecord(b.def, global) {
		if period <= max(lastFinal, status.Evicted) || period > b.through {
			continue
		}
		table := board.Table{Def: b.def, Period: period, Global: global}
		if err := f.settleLeague(ctx, table); err != nil {
			return updates, err
		}
		final, err := f.standings.sumUp(ctx, table)
		if err != nil {
			return updates, err
		}
		if global {
			final.Without = b.surveys.incompletePeers(f.cfg.Peers, period)
		}
		first = min(first, period)
		addUpdate(period, final)
	}
	if b.through <= lastFinal {
		return updates, nil
	}
	if b.def.League != nil {
		if err := f.cfg.Leagues.FinishMoves(ctx, b.def, b.through); err != nil {
			return updates, err
		}
	}
	addUpdate(b.through)
	return updates, nil
}

// settleLeague makes the moves that follow from a sealed period. The earlier periods must have been settled. If the
// region was down, the period's members may not even have been seated.
func (f *finalizer) settleLeague(ctx context.Context, table board.Table) error {
	def := table.Def
	if def.League == nil {
		return nil
	}
	leagues := f.cfg.Leagues
	if err := leagues.FinishMoves(ctx, def, table.Period-1); err != nil {
		return err
	}
	if err := leagues.SeatAll(ctx, def, table.Period); err != nil {
		return err
	}
	if table.Period >= calendar.Of(def).First() { // The first period's seats did not wait for any before it.
		err := f.standings.read(ctx, table, func(entries iter.Seq[board.Entry]) error {
			return leagues.Move(ctx, def, table.Period, entries)
		})
		if err != nil {
			return err
		}
	}
	return leagues.FinishMoves(ctx, def, table.Period)
}
