package actors

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// withSnapshot calls use, outside the actor, with the state as of one point.
func (k *keeper) withSnapshot(use func(at journal.Point, save journal.SaveFunc) error) error {
	var at journal.Point
	var save journal.SaveFunc
	var release func()
	err := k.do(k.node.ctx, func() error {
		if k.Role() == wire.Role_ROLE_ABSENT {
			return k.unreadable()
		}
		at = k.log.Point()
		save, release = k.state.snapshot()
		return nil
	})
	if err != nil {
		return err
	}
	defer release()
	return use(at, save)
}

// Digest sums up this node's copy of a slot, and says at which position.
func (n *Node) Digest(slot int) (digest *wire.Digest, at journal.Position, _ error) {
	err := n.keepers[slot].withSnapshot(func(point journal.Point, save journal.SaveFunc) (err error) {
		at = point.Position
		digest, err = board.Digest(save)
		return err
	})
	return digest, at, err
}

// Restore has the owner journal a part of a backup. A restore begins only in a region without
// boards of its own, or in place of one that did not finish.
func (n *Node) Restore(ctx context.Context, slot int, r *stored.Restore) (journal.Position, error) {
	k := n.keepers[slot]
	payload := marshal(&stored.Batch{Restore: r}) // a CatalogBatch reads the same
	if len(payload) > journal.MaxMessageBytes {
		return journal.Position{}, problem.New(problem.TooLarge, "a chunk of %d bytes does not fit the journal", len(payload))
	}
	return k.asOwner(ctx, func() error {
		if c := n.Catalog(); k == &n.catalog.keeper && c.Restoring() == 0 && !c.AllAdopted() {
			return problem.New(problem.BoardConflict, "the region has %d boards; restore into an empty one", c.Len())
		}
		if len(r.Pieces) > 0 && n.MemoryFull() {
			return problem.New(problem.LimitReached,
				"the backup does not fit this node's memory; raise --memory-limit, and restore it again")
		}
		return asError(k.commit(&proposal{payload: payload, apply: func() error { return k.state.replay(payload) }}))
	})
}
