package shard

import (
	"bytes"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Mirror takes a member's entry in another region, unless the shard has it so already.
func (d *Draft) Mirror(def *board.Definition, origin string, entry *wire.Mirrored) {
	b := d.state.Boards.get(def.Incarnation)
	key := regionKey(entry.Period, origin)
	if holds(b.find(key), entry) || b.isSealed(key) || d.state.Erasures.Of(def.Entity, entry.Member) != nil {
		return
	}
	d.Use(def)
	d.add(&stored.Record{
		Event:   &stored.Event{Board: def.Incarnation, Member: entry.Member, Op: stored.Op_OP_MIRROR, Meta: entry.Meta},
		Outcome: stored.Outcome_OUTCOME_APPLIED,
		After:   entry.Standing,
		Period:  entry.Period,
		Origin:  origin,
		Hidden:  entry.Hidden,
	})
}

func holds(t *table, entry *wire.Mirrored) bool {
	item, found := t.get(entry.Member)
	if !found || entry.Standing == nil {
		return !found && entry.Standing == nil
	}
	return item.Key() == keyOf(t, entry) && bytes.Equal(item.Meta, entry.Meta) &&
		t.isHidden(entry.Member) == entry.Hidden
}

// SetCursor journals how far a region has been followed, with the records that got the shard there.
func (d *Draft) SetCursor(cursor *stored.RemoteCursor) {
	d.batch.Cursors = append(d.batch.Cursors, cursor)
	d.bytes += recordBytes + len(cursor.Region)
}

// SetFollowed journals what the shard has of a region's scores on a board.
func (d *Draft) SetFollowed(def *board.Definition, followed *stored.Followed) {
	d.Use(def)
	d.batch.Followed = append(d.batch.Followed, followed)
	d.bytes += recordBytes + len(followed.Region)
}

func (bs *Boards) setFollowed(followed *stored.Followed) {
	b := bs.get(followed.Board)
	if b == nil {
		return
	}
	extras := b.ensureExtras()
	if extras.followed == nil {
		extras.followed = map[string]*stored.Followed{}
	}
	extras.followed[followed.Region] = followed
}
