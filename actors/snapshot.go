package actors

import (
	"context"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// snapshot is a view of a slot's whole state that later writes do not change. It can be used outside the
// actor, and must be released.
type snapshot struct {
	save    journal.SaveFunc
	release func()
}

// takeSnapshot returns a replica's state, and the point in the journal that it shows.
func takeSnapshot(r *replica) (snapshot, journal.Point, error) {
	var c snapshotCommand
	if err := r.ask(r.running, &c); err != nil {
		return snapshot{}, journal.Point{}, err
	}
	return c.taken, c.at, nil
}

// snapshotCommand holds its results once it has been answered.
type snapshotCommand struct {
	taken snapshot
	at    journal.Point
}

func (c *snapshotCommand) execute(r *replica) error {
	if r.ownership.role() == wire.Role_ROLE_ABSENT {
		return notLoaded(r.log)
	}
	c.at = r.log.Point()
	c.taken = r.machine.snapshot()
	return nil
}

// salvageLog starts a damaged log again from the state that came before the damage.
func salvageLog(ctx context.Context, r *replica, damage error, intact snapshot) error {
	defer intact.release()
	r.cfg.Logger.Warn("salvaging: whatever followed the damage is lost",
		"log", r.log.Name(), "keptThroughMessage", r.log.Point().Sequence, "damage", damage)
	return r.log.Restart(ctx, intact.save)
}

// Digest returns a checksum of this node's replica of a slot, and the position at which it was taken.
func (rs *Replicas) Digest(slot int) (*wire.Digest, journal.Position, error) {
	state, at, err := takeSnapshot(rs.bySlot[slot])
	if err != nil {
		return nil, journal.Position{}, err
	}
	defer state.release()
	digest, err := wire.DigestOf(state.save)
	return digest, at.Position, err
}

// Restore has a slot's owner journal a part of a backup. A restore begins only in a region that has no
// boards of its own, or in place of a restore that did not finish.
func (rs *Replicas) Restore(ctx context.Context, slot int, part *stored.Restore) (journal.Position, error) {
	payload := marshal(&stored.Batch{Restore: part}) // These bytes are also a valid CatalogBatch.
	if len(payload) > journal.MaxMessageBytes {
		return journal.Position{}, problem.New(problem.TooLarge,
			"a chunk of %d bytes does not fit the journal", len(payload))
	}
	return rs.bySlot[slot].askOwner(ctx, restoreCommand{payload: payload, needsMemory: len(part.Pieces) > 0})
}

type restoreCommand struct {
	payload     []byte
	needsMemory bool
}

func (c restoreCommand) execute(r *replica) error {
	if err := r.machine.checkRestore(); err != nil {
		return err
	}
	if c.needsMemory && isFull(r.cfg.Memory) {
		return problem.New(problem.LimitReached,
			"the backup does not fit this node's memory; raise --memory-limit, and restore it again")
	}
	apply := func() error { return r.machine.replay(c.payload) }
	return asError(r.commit(&proposal{payload: c.payload, apply: apply}))
}
