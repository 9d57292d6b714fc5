package seasons

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

const (
	dropDeletedEvery = time.Second
	// These bound what is stored in shared transactions.
	entriesStoredTogether, periodsStoredTogether = 20_000, 2000
)

// archiver copies final periods to the history database, and frees those that have been kept for their time.
type archiver struct {
	cfg      *Config
	schedule *schedule
	shards   *shardClient
	copies   *storedCopies
	variants *variants
}

// work takes the boards together, as storing many small ones one by one would mostly wait for the disk. If that fails,
// it takes them one by one, so that a board with a fault does not hold the others up.
func (a *archiver) work(ctx context.Context, defs []*board.Definition) error {
	err := a.archive(ctx, defs...)
	if err == nil || len(defs) == 1 {
		return err
	}
	var errs error
	for _, def := range defs {
		errs = errors.Join(errs, a.archive(ctx, def))
	}
	return errs
}

func (a *archiver) archive(ctx context.Context, defs ...*board.Definition) error {
	boards, err := a.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	if err := a.storeAll(ctx, boards.Periods(), defs); err != nil {
		return err
	}
	for some := range slices.Chunk(defs, boardsPerCall) {
		if err := a.evictExpired(ctx, boards.Periods(), some); err != nil {
			return err
		}
	}
	return nil
}

// storeAll stores the final periods that are not stored yet. Progress is recorded after each large one.
func (a *archiver) storeAll(ctx context.Context, periods *catalog.Periods, defs []*board.Definition) error {
	var group []period
	var entries uint64
	for _, def := range defs {
		status := periods.Status(def.Incarnation)
		for final := range periods.Finals(def.Incarnation) {
			if final.Period <= status.Scope(final.Global).Stored {
				continue
			}
			group = append(group, period{tableOf(def, final), final})
			entries += final.Total
			if entries < entriesStoredTogether && len(group) < periodsStoredTogether {
				continue
			}
			if err := a.store(ctx, group); err != nil {
				return err
			}
			group, entries = nil, 0
		}
	}
	return a.store(ctx, group)
}

func (a *archiver) store(ctx context.Context, group []period) error {
	if len(group) == 0 {
		return nil
	}
	if err := a.copies.store(ctx, group...); err != nil {
		return err
	}
	updates := make([]catalog.Request, len(group))
	for i, p := range group {
		next := board.NewPeriodStatus(p.final.Board, p.final.Global, board.ScopeStatus{Stored: p.final.Period})
		updates[i] = catalog.UpdatePeriods{Status: next}
	}
	_, err := a.cfg.Catalog.Change(ctx, "", updates...)
	return err
}

// lastExpired returns the last period that has been kept in memory for its time, and schedules the next.
func (a *archiver) lastExpired(def *board.Definition, periods *catalog.Periods) int64 {
	now := a.cfg.Clock.Settled().UnixNano()
	keep := int64(a.cfg.KeepFinal)
	status := periods.Status(def.Incarnation)
	lastFinal := status.Scope(def.Sharing != nil).Final
	expired := min(lastFinal, calendar.Of(def).LastOver(now-keep))
	if next := max(expired, status.Evicted) + 1; next <= lastFinal {
		a.schedule.dueBy(def.Incarnation, min(calendar.Of(def).Deadline(next), board.Never-keep)+keep)
	}
	// Standings that were summed up late get their full time too, as a fast clock may have ended them.
	for final := range periods.Finals(def.Incarnation) {
		if final.Period <= expired && final.Time > now-keep {
			expired = final.Period - 1
			a.schedule.dueBy(def.Incarnation, final.Time+keep)
		}
	}
	return expired
}

// lastSealedByPeers holds back the periods, up to a limit, whose scores a peer may still be taking.
func (a *archiver) lastSealedByPeers(ctx context.Context, def *board.Definition, limit int64) (int64, error) {
	byBoard, err := a.shards.survey(ctx, def)
	if err != nil {
		return 0, err
	}
	through := byBoard[0].reachedByAll(def, a.cfg.Peers, limit, sealedGlobalThere)
	if through < limit {
		expiredAt := calendar.Of(def).Deadline(limit) + int64(a.cfg.KeepFinal)
		a.schedule.dueBy(def.Incarnation, nextLook(a.cfg.Clock.Settled().UnixNano(), expiredAt))
	}
	return through, nil
}

// evictExpired frees the periods that have been kept in memory for their time.
func (a *archiver) evictExpired(ctx context.Context, periods *catalog.Periods, defs []*board.Definition) error {
	now := a.cfg.Clock.Settled().UnixNano()
	call := advance{closedThrough: now}
	var updates []catalog.Request
	var leaving []period
	for _, def := range defs {
		through, err := a.lastToEvict(ctx, def, periods)
		if err != nil {
			return err
		}
		if through <= periods.Status(def.Incarnation).Evicted {
			continue
		}
		for final := range periods.Finals(def.Incarnation) {
			if final.Period <= through {
				leaving = append(leaving, period{tableOf(def, final), final})
			}
		}
		// Claims are forgotten a day after they have closed, so that no difference of clocks lets one be made twice.
		claimsClosed := calendar.Of(def).LastOver(now - int64(board.ClaimsLast+24*time.Hour))
		call.add(def, &stored.Progress{Evicted: through, ClaimsClosed: min(claimsClosed, through)})
		status := board.PeriodStatus{Board: def.Incarnation, Evicted: through}
		updates = append(updates, catalog.UpdatePeriods{Status: status})
	}
	if len(updates) == 0 {
		return nil
	}
	for _, p := range leaving { // Each stored copy is compared with memory, row by row, just before that is freed.
		if _, err := a.copies.repair(ctx, p.table, p.final); err != nil {
			return err
		}
	}
	if err := a.variants.keepHidden(ctx, leaving...); err != nil {
		return err
	}
	if _, err := a.shards.advanceAll(ctx, call); err != nil {
		return err
	}
	_, err := a.cfg.Catalog.Change(ctx, "", updates...)
	return err
}

func (a *archiver) lastToEvict(ctx context.Context, def *board.Definition, periods *catalog.Periods) (int64, error) {
	through := a.lastExpired(def, periods)
	if def.Sharing == nil || through <= periods.Status(def.Incarnation).Evicted {
		return through, nil
	}
	return a.lastSealedByPeers(ctx, def, through)
}

// dropDeletedBoards removes the standings of deleted boards from the database, until ctx ends. It waits for backups,
// whose catalog may still have such a board.
func (a *archiver) dropDeletedBoards(ctx context.Context) {
	dropped := 0
	a.cfg.Env.Every(ctx, dropDeletedEvery, func(time.Time) {
		boards, err := a.cfg.Catalog.Local()
		if err != nil || boards.DeletedCount() == dropped || a.cfg.BackupUnderWay() {
			return
		}
		if a.cfg.Directory.Owns(a.cfg.Directory.CatalogSlot()) && a.dropDeleted(ctx, boards) == nil {
			dropped = boards.DeletedCount()
		}
	})
}

// dropDeleted leaves a board alone that the catalog does not know at all. That may be another region's, or be about
// to be restored.
func (a *archiver) dropDeleted(ctx context.Context, boards *catalog.Catalog) error {
	inDatabase, err := a.cfg.History.Boards(ctx)
	if err != nil {
		return err
	}
	for _, incarnation := range inDatabase {
		if boards.LiveOrDeleted(incarnation) == nil || boards.ByIncarnation(incarnation) != nil {
			continue
		}
		if err := a.cfg.History.DropBoard(ctx, incarnation); err != nil {
			return err
		}
	}
	return nil
}
