package features

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/backup"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// chunkBytes keeps a chunk within one journal message, unless a single piece is larger.
const chunkBytes = 768 << 10

// placesPerChunk keeps a run of archived standings under 4 MiB, which is the most that a reader takes.
const placesPerChunk = 2500

// backupRounds is many, as all but the first take only milliseconds.
const backupRounds = 200

// Checkpoint has every slot's owner write one soon, which makes the next start and backup quicker.
func (r *Region) Checkpoint(ctx context.Context) (err error) {
	for slot := 0; slot < len(r.slots) && err == nil; slot++ {
		_, err = r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(slot), Body: &wire.Call_Checkpoint{Checkpoint: new(wire.Empty)}})
	}
	return err
}

// Backup writes each slot's newest checkpoint and the journal after it, holding no shard in memory.
// It has every write acknowledged before it began. The catalog comes last, so that it knows every
// board that the shards do. If it then speaks for more than the shards were copied with, another
// round adds what the slots have journaled since.
func (r *Region) Backup(ctx context.Context, to io.Writer) error {
	r.backups.Add(1)
	defer r.backups.Add(-1)
	before, err := r.node.Boards()
	if err != nil {
		return err
	}
	w := backup.NewWriter(to, &stored.BackupHead{Shards: uint32(r.Shards()), Region: r.cfg.Region, Time: time.Now().UnixNano(), Archive: before.Archived()})
	copiers := make([]copier, len(r.slots))
	copiers[r.catalogSlot()].catalog = board.NewCatalog()
	// These are read before any shard is copied, so every shard's copy has the events below them.
	copiers[0].appendix = r.Queues().resumeSections()
	for range backupRounds {
		for slot := range copiers {
			if err := r.backUpSlot(ctx, w, slot, &copiers[slot]); err != nil {
				return err
			}
		}
		copied := copiers[r.catalogSlot()].catalog
		if copied.ConcludedSince(before) {
			before = copied.Copy()
			continue
		}
		if r.history != nil && r.history.Embedded() {
			if err := r.backUpHistory(ctx, w, copied); err != nil {
				return err
			}
		}
		return w.End()
	}
	return problem.New(problem.Busy, "periods became final or boards were replaced during each of the backup's %d rounds; try again", backupRounds)
}

// backUpSlot goes on from where the slot's copier was, unless the journal has been trimmed since.
func (r *Region) backUpSlot(ctx context.Context, w *backup.Writer, slot int, c *copier) error {
	end, err := r.c.Router.OwnerPosition(ctx, slot, true)
	if err != nil {
		return err
	}
	if c.log != nil {
		err = c.log.CatchUp(ctx, end.Sequence, c.Replay)
	}
	if c.log == nil || journal.IsDamage(err) {
		c.to, c.chunk, c.log = w, &stored.BackupChunk{Slot: uint32(slot)}, r.store.NewLog(slot)
		if _, err = journal.Recover(ctx, c.log, c.restart); err == nil {
			err = c.log.CatchUp(ctx, end.Sequence, c.Replay)
		}
	}
	for _, section := range c.appendix {
		c.add(&stored.Piece{Kind: &stored.Piece_Section{Section: section}}, len(section))
	}
	if c.flush(); err == nil || w.Err() != nil {
		return w.Err()
	}
	return journalProblem(err)
}

// backUpHistory adds the standings in the embedded database, which would be lost with the node.
func (r *Region) backUpHistory(ctx context.Context, w *backup.Writer, catalog *board.Catalog) error {
	for def := range catalog.Seasonal(0) {
		ledger := catalog.Ledger(def.Incarnation)
		if ledger == nil {
			continue
		}
		finals, err := r.history.Finals(ctx, def.Incarnation, 0, math.MaxInt64)
		for _, f := range finals {
			if err == nil && f.Period <= board.Stage(ledger, f.Global).GetStored() {
				err = r.backUpPeriod(w, def, f)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Region) backUpPeriod(w *backup.Writer, def *board.Definition, f *stored.Final) error {
	v, err := r.viewOf(tableOf(def, f))
	for offset, a := 0, (&archived{*v, int(f.Total)}); err == nil && offset <= a.total; offset += placesPerChunk {
		var page board.Page
		page, err = a.page(offset, placesPerChunk)
		run := &stored.Archived{Name: def.Name, Final: f, Last: offset+placesPerChunk > a.total}
		for _, e := range page.Entries {
			run.Places = append(run.Places, &stored.Place{
				Rank: uint64(e.Ranks[board.Ordinal]), Competition: uint64(e.Ranks[board.Competition]), Member: e.Member,
				Standing: &stored.Standing{Score: e.Score, Tie: e.Tie}, Meta: []byte(e.Meta), Token: e.Token,
			})
		}
		w.Write(&stored.BackupChunk{Slot: uint32(r.catalogSlot()), Archived: run})
		err = cmp.Or(err, w.Err())
	}
	return err
}

// copier is a journal.Machine that passes on what it is given. If that fails, the caller is to end
// the context: an error from here would be taken for damage.
type copier struct {
	to    *backup.Writer
	chunk *stored.BackupChunk
	bytes int
	log   *journal.Log
	// catalog is what the copy amounts to. A shard's copier has none.
	catalog *board.Catalog
	// appendix holds checkpoint sections that follow each round's copy.
	appendix [][]byte
}

func (c *copier) restart() *copier {
	if c.catalog != nil {
		c.catalog = board.NewCatalog()
	}
	c.add(&stored.Piece{Kind: &stored.Piece_Clear{Clear: true}}, 0)
	return c
}

func (c *copier) Load(section []byte) error {
	c.add(&stored.Piece{Kind: &stored.Piece_Section{Section: slices.Clone(section)}}, len(section))
	if c.catalog != nil {
		return c.catalog.Load(section)
	}
	return nil
}

func (c *copier) Replay(message []byte) error {
	if len(message) > 0 {
		c.add(&stored.Piece{Kind: &stored.Piece_Message{Message: slices.Clone(message)}}, len(message))
	}
	if c.catalog != nil {
		return c.catalog.Replay(message)
	}
	return nil
}

func (c *copier) add(piece *stored.Piece, bytes int) {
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
