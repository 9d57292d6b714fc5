package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/backup"
	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
)

// chunkBytes keeps a chunk within one journal message, unless a single piece is larger.
const chunkBytes = 768 << 10

// placesPerChunk keeps a run of archived standings under 4 MiB, which is the most that a reader takes.
const placesPerChunk = 2500

// Checkpoint has every slot's owner write one soon, which makes the next start and backup quicker.
func (r *Region) Checkpoint(ctx context.Context) (err error) {
	for slot := 0; slot < len(r.slots) && err == nil; slot++ {
		_, err = r.askOwnerPatiently(ctx, &pb.Call{Slot: uint32(slot), Body: &pb.Call_Checkpoint{Checkpoint: new(pb.Empty)}})
	}
	return err
}

// Backup writes each slot's newest checkpoint and the journal after it, holding no state in memory.
// It has every write acknowledged before it began. The catalog comes last, so that it knows every
// board that the shards do.
func (r *Region) Backup(ctx context.Context, to io.Writer) error {
	catalog, err := r.node.Boards()
	if err != nil {
		return err
	}
	w := backup.NewWriter(to, &pb.BackupHead{Shards: uint32(r.Shards()), Region: r.cfg.Region, Time: time.Now().UnixNano(), Archive: catalog.Archived()})
	for slot := range r.slots {
		reply, err := r.askOwnerPatiently(ctx, &pb.Call{Slot: uint32(slot), Body: &pb.Call_Confirm{Confirm: true}})
		if err != nil {
			return err
		}
		c, log := &copier{to: w, chunk: &pb.BackupChunk{Slot: uint32(slot)}}, r.store.NewLog(slot)
		if _, err = journal.Recover(ctx, log, c.restart); err == nil {
			err = log.CatchUp(ctx, reply.Position.Sequence, c.Replay)
		}
		if c.flush(); w.Err() != nil {
			return w.Err()
		} else if err != nil {
			return journalProblem(err)
		}
	}
	if r.history != nil && r.history.Embedded() {
		if err := r.backUpHistory(ctx, w); err != nil {
			return err
		}
	}
	return w.End()
}

// backUpHistory adds the standings in the embedded database, which would be lost with the node.
func (r *Region) backUpHistory(ctx context.Context, w *backup.Writer) error {
	catalog, err := r.node.Boards()
	if err != nil {
		return err
	}
	for def := range catalog.Seasonal(0) {
		if catalog.Ledger(def.Incarnation) == nil {
			continue
		}
		finals, err := r.history.Finals(ctx, def.Incarnation, 0, math.MaxInt64)
		if err != nil {
			return err
		}
		for _, f := range finals {
			v, err := r.viewOf(tableOf(def, f))
			for offset, a := 0, (&archived{*v, int(f.Total)}); err == nil && offset <= a.total; offset += placesPerChunk {
				var page board.Page
				page, err = a.page(offset, placesPerChunk)
				run := &pb.Archived{Name: def.Name, Final: f, Last: offset+placesPerChunk > a.total}
				for _, e := range page.Entries {
					run.Places = append(run.Places, &pb.Place{
						Rank: uint64(e.Ranks[board.Ordinal]), Competition: uint64(e.Ranks[board.Competition]), Member: e.Member,
						Standing: &pb.Standing{Score: e.Score, Tie: e.Tie}, Meta: []byte(e.Meta), Token: e.Token,
					})
				}
				w.Write(&pb.BackupChunk{Slot: uint32(r.catalogSlot()), Archived: run})
				err = cmp.Or(err, w.Err())
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Region) restoreHistory(ctx context.Context, def *board.Definition, run *pb.Archived) error {
	if r.history == nil || def == nil { // BeginRestore has seen to it that memory has them too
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

// copier is a journal.Machine that passes on what it is given. If that fails, the caller is to end
// the context: an error from here would be taken for damage.
type copier struct {
	to    *backup.Writer
	chunk *pb.BackupChunk
	bytes int
}

func (c *copier) restart() *copier {
	c.add(&pb.Piece{Kind: &pb.Piece_Clear{Clear: true}}, 0)
	return c
}

func (c *copier) Load(section []byte) error {
	c.add(&pb.Piece{Kind: &pb.Piece_Section{Section: slices.Clone(section)}}, len(section))
	return nil
}

func (c *copier) Replay(message []byte) error {
	if len(message) > 0 {
		c.add(&pb.Piece{Kind: &pb.Piece_Message{Message: slices.Clone(message)}}, len(message))
	}
	return nil
}

func (c *copier) add(piece *pb.Piece, bytes int) {
	if bytes += 8; c.bytes+bytes > chunkBytes {
		c.flush()
	}
	c.chunk.Pieces, c.bytes = append(c.chunk.Pieces, piece), c.bytes+bytes
}

func (c *copier) flush() {
	if len(c.chunk.Pieces) > 0 {
		c.to.Write(c.chunk)
		c.chunk.Pieces, c.bytes = nil, 0
	}
}

// BeginRestore closes an empty region to all but the restore with this id. What it has only from its
// peers does not count: it takes that again afterwards.
func (r *Region) BeginRestore(ctx context.Context, id uint64, head *pb.BackupHead) error {
	switch catalog := r.node.Catalog(); {
	case int(head.Shards) != r.Shards():
		return problem.New(problem.BoardConflict, "the backup has %d shards, and the region %d; create it with --shards %[1]d", head.Shards, r.Shards())
	case r.foreignNamed(head.Region) != nil:
		return problem.New(problem.BoardConflict, "the backup is of region %s, a peer of this one; its scores would count twice", head.Region)
	case head.Archive && r.history == nil:
		return problem.New(problem.BoardConflict, "the backup has periods that are only in a history database; give the region --history-db")
	case catalog == nil:
		return board.ErrRestoring
	case catalog.Restoring() != 0 || catalog.Len() == 0 || !catalog.AllAdopted(): // the catalog's owner judges these
		return r.restore(ctx, r.catalogSlot(), &pb.Restore{UnderWay: id})
	}
	if err := r.checkNoScores(ctx); err != nil {
		return err
	}
	if err := r.restore(ctx, r.catalogSlot(), &pb.Restore{UnderWay: id}); err != nil {
		return err
	}
	if err := r.checkNoScores(ctx); err != nil { // one came just before the region closed
		return errors.Join(err, r.restore(ctx, r.catalogSlot(), new(pb.Restore)))
	}
	return nil
}

func (r *Region) checkNoScores(ctx context.Context) error {
	for shard := range r.Shards() {
		reply, err := r.askOwnerPatiently(ctx, &pb.Call{Slot: uint32(shard), Body: &pb.Call_Poll{Poll: new(pb.Empty)}})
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
func (r *Region) Restore(ctx context.Context, id uint64, chunk *pb.BackupChunk) error {
	slot := r.catalogSlot()
	if r.net != nil {
		if err := r.confirm(slot, true).wait(); err != nil {
			return err
		}
	}
	switch catalog := r.node.Catalog(); {
	case catalog == nil:
		return board.ErrRestoring
	case catalog.Restoring() != id:
		return problem.New(problem.BoardConflict, "this restore has not begun, or another has taken its place")
	case chunk == nil:
		return r.restore(ctx, slot, new(pb.Restore))
	case chunk.Archived.GetFinal() != nil:
		return r.restoreHistory(ctx, catalog.ByIncarnation(chunk.Archived.Final.Board), chunk.Archived)
	case int(chunk.Slot) > slot:
		return problem.New(problem.InvalidRequest, "the chunk is of shard %d, and the region has %d", chunk.Slot, slot)
	}
	return r.restore(ctx, int(chunk.Slot), &pb.Restore{Pieces: chunk.Pieces, UnderWay: id})
}

func (r *Region) restore(ctx context.Context, slot int, restore *pb.Restore) error {
	reply, err := r.askOwnerPatiently(ctx, &pb.Call{Slot: uint32(slot), Body: &pb.Call_Restore{Restore: restore}})
	r.slots[slot].acknowledge(reply.GetPosition().GetSequence())
	return err
}
