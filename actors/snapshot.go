package actors

import (
	"context"
	"errors"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/replica"
)

// Snapshot returns a view of this node's replica of a slot, or journal.ErrNotHeld. The view must be released.
func (rs *Replicas) Snapshot(slot int) (journal.Snapshot, error) {
	for {
		var c snapshotCommand
		// The context never ends, because a view that was opened after Snapshot had returned would stay open.
		err := rs.bySlot[slot].ask(context.Background(), &c)
		if !errors.Is(err, errRebuilding) {
			return c.taken, err
		}
		rs.cfg.Env.Clock.Sleep(tickInterval)
	}
}

var errRebuilding = errors.New("a snapshot now would hold writes up")

// snapshotCommand holds its result once it has been answered.
type snapshotCommand struct{ taken journal.Snapshot }

func (c *snapshotCommand) execute(a *slotActor) error {
	if a.replica.Role() == replica.Absent {
		return journal.ErrNotHeld
	}
	if a.machine.isRebuilding() {
		return errRebuilding
	}
	c.taken = a.machine.snapshot()
	c.taken.At = a.replica.Position()
	return nil
}

// Digest returns a checksum of this node's replica of a slot, and the position at which it was taken.
func (rs *Replicas) Digest(slot int) (*wire.Digest, journal.Position, error) {
	state, err := rs.Snapshot(slot)
	if err != nil {
		return nil, journal.Position{}, notLoaded(rs.bySlot[slot].log)
	}
	defer state.Release()
	digest, err := wire.DigestOf(state.Save)
	return digest, state.At, err
}

// EmptyState returns a slot's state before its first message.
func EmptyState(slot, slots int) journal.State {
	if slot == slots-1 {
		return catalog.New()
	}
	return shard.New()
}

// Restore has a slot's owner journal a part of a backup. A restore begins only in a region that has no
// boards of its own, or in place of a restore that did not finish.
func (rs *Replicas) Restore(ctx context.Context, slot int, part *stored.Restore) (journal.Position, error) {
	payload := stored.Marshal(&stored.Batch{Restore: part}) // These bytes are also a valid CatalogBatch.
	if len(payload) > journal.MaxMessageBytes {
		return journal.Position{}, problem.New(problem.TooLarge,
			"a chunk of %d bytes does not fit the journal", len(payload))
	}
	return rs.bySlot[slot].decide(ctx, restoreStep{payload: payload, needsMemory: len(part.Pieces) > 0})
}

type restoreStep struct {
	payload     []byte
	needsMemory bool
}

func (step restoreStep) propose(a *slotActor) (*proposal, error) {
	if err := a.machine.checkRestore(); err != nil {
		return nil, err
	}
	if step.needsMemory && a.cfg.Memory.Full() {
		return nil, problem.New(problem.LimitReached,
			"the backup does not fit this node's memory; raise --memory-limit, and restore it again")
	}
	p := &proposal{
		batch: entry.Entry{Payload: step.payload},
		apply: func() error { return a.machine.replay(step.payload) },
	}
	if _, isCatalog := a.machine.(*Catalog); isCatalog {
		p.batch.Flags = entry.ChangesRules
	}
	return p, nil
}
