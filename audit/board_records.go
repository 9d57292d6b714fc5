package audit

import (
	"context"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
)

// takeRecord is given a record and its place in its shard's journal.
type takeRecord func(board.Place, *stored.Record) error

// boardRecords reads the records of one board in a shard that this node owns, as far as the present journal and its
// copy in the history database have them. They come in the terms of the board's definition.
type boardRecords struct {
	cfg    *Config
	events *eventDecoder
	shard  int
	def    *board.Definition
	// member is empty for everybody's records.
	member      string
	useDatabase bool
}

// read goes through the records that some needles find, from a place up to a position.
func (b boardRecords) read(
	ctx context.Context, needles stored.Needles, from board.Place, end journal.Position, take takeRecord,
) (*walk, error) {
	w := &walk{
		cfg: b.cfg, events: b.events, slot: b.shard, end: end, useDatabase: b.useDatabase, needles: needles,
		member: b.member, after: history.Ref{Lineage: end.Lineage, Place: max(from, 1) - 1},
	}
	w.take = func(line history.Event) error {
		if line.Record.Event.Board != b.def.Incarnation {
			return nil
		}
		if !line.Record.ConvertTo(b.def) {
			return shard.ErrNotHeld
		}
		return take(line.Place, line.Record)
	}
	return w, w.run(ctx)
}

// readAll is read without any needles but the board's own.
func (b boardRecords) readAll(
	ctx context.Context, from board.Place, end journal.Position, take takeRecord,
) (*walk, error) {
	return b.read(ctx, stored.Needles{stored.NeedleOfBoard(b.def.Incarnation)}, from, end, take)
}

// decide passes on the records that have come since a position, and then has a batch decided while no more can come.
// It moves the position forward. Only the last few records are read inside the shard's actor.
func (b boardRecords) decide(
	ctx context.Context, position *journal.Position, take takeRecord,
	decide func(*shard.Draft, *board.Definition) error,
) error {
	b.useDatabase = false
	catchUp := func() (err error) {
		if end := b.cfg.Replicas.Committed(b.shard); end != *position {
			_, err = b.readAll(ctx, board.PlaceOf(position.Sequence+1, 0), end, take)
			*position = end
		}
		return err
	}
	if err := catchUp(); err != nil {
		return err
	}
	return b.cfg.Shards.Decide(b.shard, actors.DeciderFunc(func(draft *shard.Draft, boards *catalog.Catalog) error {
		def, deleted := boards.Current(b.def)
		if deleted != nil {
			return deleted
		}
		if err := catchUp(); err != nil {
			return err
		}
		return decide(draft, def)
	}))
}
