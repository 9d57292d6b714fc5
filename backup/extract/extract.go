// Package extract takes one board out of a backup file, as the records that backup.BoardRestorer takes.
package extract

import (
	"fmt"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
)

// Pass reads the whole backup once, and fails if it is damaged.
type Pass func(each func(*stored.BackupChunk) error) (*stored.BackupHead, error)

// Board is a board that has been found in a backup.
type Board struct {
	// Def has its old name and incarnation.
	Def  *board.Definition
	Head *stored.BackupHead

	boards *catalog.Catalog
	// archived counts the backup's regional standings of periods that had left memory.
	archived map[board.Incarnation]uint64
}

// Find reads the backup's catalog. It also finds a board that was in the trash.
func Find(pass Pass, shards int, name string) (*Board, error) {
	b := &Board{boards: catalog.New(), archived: map[board.Incarnation]uint64{}}
	var err error
	b.Head, err = pass(func(chunk *stored.BackupChunk) error {
		if int(chunk.Slot) != shards {
			return nil
		}
		if archived := chunk.Archived; archived.GetLast() && b.isWanted(archived.Final) {
			b.archived[archived.Final.Board]++
		}
		return (&stored.Restore{Pieces: chunk.Pieces}).ApplyTo(b.boards, func() { *b.boards = *catalog.New() })
	})
	if err != nil {
		return nil, err
	}
	if b.Def = b.boards.Get(board.KindBoard, name); b.Def == nil {
		b.Def = b.boards.Trash().Latest(name)
	}
	if b.Def == nil {
		return nil, fmt.Errorf("the backup has no board %q", name)
	}
	return b, nil
}

// isWanted picks the standings that are not also in the shards.
func (b *Board) isWanted(final *stored.FinalPeriod) bool {
	return !final.Global && !final.Snapshot && final.Variant == 0 &&
		final.Period <= b.boards.Periods().Status(final.Board).Evicted
}

// Send makes the records that restore the board under a name and a new, random incarnation. It holds one shard in
// memory at a time, and reads the backup once for each.
func (b *Board) Send(pass Pass, name string, as board.Incarnation, send func(*stored.BoardRecord) error) error {
	stage := b.boards.ForRestore(b.Def, name, as)
	first := &stored.BoardHead{
		Backup: b.Head, Board: stored.DefinitionOf(stage.Board), OldIncarnation: b.Def.Incarnation,
		Changes: stage.Changes, Archived: b.archived[b.Def.Incarnation],
	}
	if err := send(&stored.BoardRecord{Head: first}); err != nil {
		return err
	}
	head := &stored.BoardHead{Backup: b.Head, Board: &stored.Definition{Incarnation: as}}
	for number := range b.Head.Shards {
		state := shard.New()
		_, err := pass(func(chunk *stored.BackupChunk) error {
			final := chunk.Archived.GetFinal()
			if number == 0 && final.GetBoard() == b.Def.Incarnation && b.isWanted(final) {
				return send(&stored.BoardRecord{Head: head, Archived: chunk.Archived})
			}
			if chunk.Slot != number {
				return nil
			}
			return (&stored.Restore{Pieces: chunk.Pieces}).ApplyTo(state, func() { *state = *shard.New() })
		})
		if err != nil {
			return err
		}
		err = state.Extract(b.Def, as, func(section []byte) error {
			return send(&stored.BoardRecord{Head: head, Shard: number, Section: section})
		})
		if err != nil {
			return err
		}
	}
	return send(&stored.BoardRecord{Head: head, End: true})
}
