package seasons

import (
	"context"
	"errors"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

// A clock that ran fast leaves periods final whose time has not come. Once it is set back, those are opened again
// with the scores that they had: first in the catalog, and then in each shard.

func (f *finalizer) reopenEarlyPeriods(ctx context.Context, defs []*board.Definition) error {
	byBoard, err := f.shards.survey(ctx, defs...)
	if err != nil {
		return err
	}
	boards, err := f.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	now := f.cfg.Clock.Now().UnixNano()
	for i, listed := range defs {
		def := boards.ByIncarnation(listed.Incarnation)
		if def == nil {
			continue
		}
		status := boards.Periods().Status(def.Incarnation)
		lastSealed := status.Scope(false).Final
		for _, survey := range byBoard[i] {
			lastSealed = max(lastSealed, survey.Sealed)
		}
		if periods := calendar.Of(def); periods.EndsInFuture(lastSealed, now) || periods.DatedInFuture(now) {
			err = errors.Join(err, f.reopen(ctx, def, status))
		}
	}
	return err
}

func (f *finalizer) reopen(ctx context.Context, def *board.Definition, status board.PeriodStatus) error {
	obstacle, err := f.obstacleToReopening(ctx, def, status)
	if obstacle != "" {
		f.cfg.Logger.Error("a board's periods are ahead of the clock and stay so; "+
			"it takes no writes until the clock has caught up", "board", def.Name, "cause", obstacle)
	}
	if obstacle != "" || err != nil {
		return err
	}
	results, err := f.cfg.Catalog.Change(ctx, "", catalog.ReopenPeriods{Board: def.Incarnation})
	if err != nil || results[0].Definition == nil {
		return err
	}
	def = results[0].Definition
	boards, err := f.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	periods := calendar.Of(def)
	lastFinal := boards.Periods().Status(def.Incarnation).Scope(false).Final
	lastSealed := max(periods.LastOver(f.cfg.Clock.Now().UnixNano()), lastFinal)
	f.cfg.Logger.Warn("the clock has been set back; a board's periods from one on are open again",
		"board", def.Name, "period", periods.ID(lastSealed+1))
	_, err = f.shards.advanceBoard(ctx, def, &stored.Progress{Sealed: lastSealed, Reopens: true})
	if err != nil {
		return err
	}
	return f.cfg.History.DropPeriodsAfter(ctx, def.Incarnation, lastSealed)
}

// obstacleToReopening is empty unless it is more likely the present clock that is wrong.
func (f *finalizer) obstacleToReopening(
	ctx context.Context, def *board.Definition, status board.PeriodStatus,
) (string, error) {
	now := f.cfg.Clock.Now().UnixNano()
	periods := calendar.Of(def)
	if len(f.cfg.Peers) > 0 && periods.EndsInFuture(status.Scope(true).Final, now) {
		return "other regions have ended them too", nil
	}
	firstOpen := periods.LastPastGrace(now) + 1
	if status.Evicted < firstOpen {
		return "", nil
	}
	archived, err := f.cfg.History.Finals(ctx, def.Incarnation, firstOpen, status.Evicted)
	if len(archived) > 0 {
		return "their standings have left memory", nil
	}
	return "", err
}
