package features

import (
	"context"
	"errors"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

var errNeedsHistory = problem.New(problem.BoardConflict, "the backup has periods that are only in a history database; give the region --history-db")

// BeginRestore closes an empty region to all but the restore with this id. What it has only from its
// peers does not count: it takes that again afterwards.
func (r *Region) BeginRestore(ctx context.Context, id uint64, head *stored.BackupHead) error {
	switch catalog := r.node.Catalog(); {
	case int(head.Shards) != r.Shards():
		return problem.New(problem.BoardConflict, "the backup has %d shards, and the region %d; create it with --shards %[1]d", head.Shards, r.Shards())
	case r.foreignNamed(head.Region) != nil:
		return problem.New(problem.BoardConflict, "the backup is of region %s, a peer of this one; its scores would count twice", head.Region)
	case head.Archive && r.history == nil:
		return errNeedsHistory
	case catalog == nil:
		return board.ErrRestoring
	case catalog.Restoring() != 0 || catalog.Len() == 0 || !catalog.AllAdopted(): // the catalog's owner judges these
		return r.restore(ctx, r.catalogSlot(), &stored.Restore{UnderWay: id})
	}
	if err := r.checkNoScores(ctx); err != nil {
		return err
	}
	if err := r.restore(ctx, r.catalogSlot(), &stored.Restore{UnderWay: id}); err != nil {
		return err
	}
	if err := r.checkNoScores(ctx); err != nil { // one came just before the region closed
		return errors.Join(err, r.restore(ctx, r.catalogSlot(), new(stored.Restore)))
	}
	return nil
}

func (r *Region) checkNoScores(ctx context.Context) error {
	for shard := range r.Shards() {
		reply, err := wire.NewDirectoryClient(r.c.Router.Owner(shard)).Poll(ctx, new(wire.Empty))
		if err != nil {
			return err
		}
		if reply.Copies[shard].OwnEntries > 0 {
			return problem.New(problem.BoardConflict, "scores have been written in the region; restore into an empty one")
		}
	}
	return nil
}

// Restore journals the next chunk of a backup, so that every copy takes it as it would a write. A
// nil chunk ends the restore. After an error the restore must begin again.
func (r *Region) Restore(ctx context.Context, id uint64, chunk *stored.BackupChunk) error {
	slot := r.catalogSlot()
	if _, err := r.c.Freshener.Freshen([]int{slot}, nil, true); err != nil {
		return err
	}
	switch catalog := r.node.Catalog(); {
	case catalog == nil:
		return board.ErrRestoring
	case catalog.Restoring() != id:
		return problem.New(problem.BoardConflict, "this restore has not begun, or another has taken its place")
	case chunk == nil && catalog.Archived() && r.history == nil: // the first left memory during the backup
		return errNeedsHistory
	case chunk == nil:
		return r.restore(ctx, slot, new(stored.Restore))
	case chunk.Archived.GetFinal() != nil:
		return r.restoreHistory(ctx, catalog.ByIncarnation(chunk.Archived.Final.Board), chunk.Archived)
	case int(chunk.Slot) > slot:
		return problem.New(problem.InvalidRequest, "the chunk is of shard %d, and the region has %d", chunk.Slot, slot)
	}
	return r.restore(ctx, int(chunk.Slot), &stored.Restore{Pieces: chunk.Pieces, UnderWay: id})
}

func (r *Region) restore(ctx context.Context, slot int, restore *stored.Restore) error {
	reply, err := r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(slot), Body: &wire.Call_Restore{Restore: restore}})
	r.c.Freshener.Acknowledge(slot, reply.GetPosition().GetSequence())
	return err
}

func (r *Region) restoreHistory(ctx context.Context, def *board.Definition, run *stored.Archived) error {
	if r.history == nil || def == nil { // the restore does not end unless memory has them too
		return nil
	}
	err := r.history.PutEntries(ctx, board.IDOf(run.Final), func(yield func(board.Entry) bool) {
		for _, p := range run.Places {
			e := board.Entry{Member: p.Member, Score: p.Standing.GetScore(), Tie: p.Standing.GetTie(), Meta: string(p.Meta), Token: p.Token}
			if e.Ranks = [2]int{int(p.Rank), int(p.Competition)}; !yield(e) {
				return
			}
		}
	})
	if err != nil || !run.Last {
		return err
	}
	return r.history.PutFinal(ctx, def, run.Final)
}
