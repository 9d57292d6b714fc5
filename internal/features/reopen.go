package features

import (
	"context"
	"errors"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// reopenAhead opens the periods again that a fast clock has sealed. Each step is safe to repeat.
func (r *Region) reopenAhead(ctx context.Context, defs []*board.Definition) error {
	surveys, err := r.advance(ctx, &wire.Advance{Boards: defs})
	if err != nil {
		return err
	}
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return err
	}
	now := r.Now().UnixNano()
	for i, def := range defs {
		sealed := catalog.Ledger(def.Incarnation).GetRegional().GetFinal()
		for _, survey := range surveys[i] {
			sealed = max(sealed, survey.Sealed)
		}
		def = catalog.ByIncarnation(def.Incarnation)
		if def != nil && (board.EndsAfter(def, sealed, now) || board.DatedAfter(def, now)) {
			err = errors.Join(err, r.reopen(ctx, def, catalog.Ledger(def.Incarnation)))
		}
	}
	return err
}

func (r *Region) reopen(ctx context.Context, def *board.Definition, ledger *stored.Ledger) error {
	now := r.Now().UnixNano()
	obstacle, err := r.obstacleToReopening(ctx, def, ledger, now)
	if obstacle != "" {
		r.logger.Error("a board's periods are ahead of the clock and stay so; it takes no writes until the clock has caught up",
			"board", def.Name, "cause", obstacle)
	}
	if obstacle != "" || err != nil {
		return err
	}
	results, err := r.Change("", &wire.CatalogRequest{Request: &wire.CatalogRequest_Rewind{Rewind: def.Incarnation}})
	if err != nil || results[0].Definition == nil {
		return err
	}
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return err
	}
	def = results[0].Definition
	calendar := board.CalendarOf(def)
	lastSealed := max(calendar.Over(r.Now().UnixNano()), catalog.Ledger(def.Incarnation).GetRegional().GetFinal())
	r.logger.Warn("the clock has been set back; a board's periods from one on are open again",
		"board", def.Name, "period", calendar.ID(lastSealed+1))
	progress := &stored.Progress{Board: def.Incarnation, Sealed: lastSealed, Reopens: true}
	_, err = r.advance(ctx, &wire.Advance{Boards: []*board.Definition{def}, Progress: []*stored.Progress{progress}})
	if err != nil || r.history == nil {
		return err
	}
	return r.history.DropPeriodsAfter(ctx, def.Incarnation, lastSealed)
}

// obstacleToReopening is empty unless it is more likely the present clock that is wrong.
func (r *Region) obstacleToReopening(ctx context.Context, def *board.Definition, ledger *stored.Ledger, now int64) (string, error) {
	if r.HasPeers() && board.EndsAfter(def, ledger.GetGlobal().GetFinal(), now) {
		return "other regions have ended them too", nil
	}
	firstOpen := board.CalendarOf(def).Over(now) + 1
	if r.history == nil || ledger.GetEvicted() < firstOpen {
		return "", nil
	}
	archived, err := r.history.Finals(ctx, def.Incarnation, firstOpen, ledger.Evicted)
	if len(archived) > 0 {
		return "their standings have left memory", nil
	}
	return "", err
}
