package backup

import (
	"context"
	"slices"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
)

const (
	// maxChunkBytes keeps a chunk within one journal message, unless a single piece is larger.
	maxChunkBytes = 768 << 10
	// pieceOverhead allows for the encoding around a piece.
	pieceOverhead = 8
)

// slotCopier is a journal.Machine that writes a slot's checkpoint and messages to a backup, and does not apply them.
//
// Load and Replay do not return a failure to write, since the journal would take that for damage. The owner of
// the failed writer is to end the context instead.
type slotCopier struct {
	slot    int
	journal Journal
	file    *backupfile.Writer
	// catalog is what the copy amounts to. A shard's copier has none.
	boards *catalog.Catalog
	// appendix holds checkpoint sections that follow each round's copy.
	appendix [][]byte

	// at is how far the slot has been copied. It is zero before the first round.
	at journal.Position
	// pending has not been written yet.
	pending      []*stored.Piece
	pendingBytes int
}

// copyThrough copies the slot up to a sequence. It goes on from the last round, unless the journal has been
// trimmed since.
func (c *slotCopier) copyThrough(ctx context.Context, sequence uint64) error {
	var err error
	isFirstRound := c.at == journal.Position{}
	if !isFirstRound {
		c.at, err = c.journal.Log(c.slot).Replay(ctx, c.at, sequence, c)
	}
	if isFirstRound || journal.IsDamage(err) {
		err = c.copyFromCheckpoint(ctx)
	}
	for _, section := range c.appendix {
		c.addSection(section)
	}
	c.flush()
	if err == nil || c.file.Err() != nil {
		return c.file.Err()
	}
	return journal.ReadProblem(err)
}

func (c *slotCopier) copyFromCheckpoint(ctx context.Context) (err error) {
	c.pending = nil
	c.pendingBytes = 0
	// That reaches at least as far as the journal was known to at the start of the round.
	_, c.at, err = journal.Recover(ctx, c.journal.Log(c.slot), c.restart)
	return err
}

// restart tells a restore to discard what the backup has had of the slot so far.
func (c *slotCopier) restart() *slotCopier {
	if c.boards != nil {
		c.boards = catalog.New()
	}
	c.add(&stored.Piece{Kind: &stored.Piece_Clear{Clear: true}}, 0)
	return c
}

// Load implements journal.Machine.
func (c *slotCopier) Load(section []byte) error {
	c.addSection(slices.Clone(section))
	if c.boards != nil {
		return c.boards.Load(section)
	}
	return nil
}

// Replay implements journal.Machine.
func (c *slotCopier) Replay(message []byte) error {
	if len(message) > 0 {
		c.add(&stored.Piece{Kind: &stored.Piece_Message{Message: slices.Clone(message)}}, len(message))
	}
	if c.boards != nil {
		return c.boards.Replay(message)
	}
	return nil
}

func (c *slotCopier) addSection(section []byte) {
	c.add(&stored.Piece{Kind: &stored.Piece_Section{Section: section}}, len(section))
}

func (c *slotCopier) add(piece *stored.Piece, size int) {
	size += pieceOverhead
	if c.pendingBytes+size > maxChunkBytes {
		c.flush()
	}
	c.pending = append(c.pending, piece)
	c.pendingBytes += size
}

func (c *slotCopier) flush() {
	if len(c.pending) == 0 {
		return
	}
	c.file.Write(&stored.BackupChunk{Slot: uint32(c.slot), Pieces: c.pending})
	c.pending = nil
	c.pendingBytes = 0
}
