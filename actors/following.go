package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// maxBacklogBytes bounds the announcements in a mailbox. What is dropped is read from the journal.
	maxBacklogBytes = 8 << 20
	// announcementDelay is how long a message may take to be announced before it is read from the journal.
	announcementDelay = 30 * time.Millisecond
)

// following is what a standby needs to keep up with its slot's owner.
type following struct {
	backlogBytes atomic.Int64
	// wanted is the sequence that the next catchUp message is to reach.
	wanted         atomic.Uint64
	catchUpPending atomic.Bool
	// unsubscribe ends the owner's announcements. Only the actor uses it.
	unsubscribe func()
}

func (f *following) stopListening() {
	if f.unsubscribe != nil {
		f.unsubscribe()
		f.unsubscribe = nil
	}
}

// Load makes this node a standby of a slot that it does not hold.
func (rs *Replicas) Load(ctx context.Context, slot int) error {
	return rs.bySlot[slot].ask(ctx, loadCommand{})
}

type loadCommand struct{ salvage bool }

func (c loadCommand) execute(r *replica) error { return r.load(c.salvage) }

func (r *replica) load(salvage bool) (err error) {
	if r.ownership.role() != wire.Role_ROLE_ABSENT {
		return nil
	}
	if !r.cfg.Alone {
		r.following.unsubscribe, err = r.log.Listen(func(announcement journal.Announcement) {
			if r.following.backlogBytes.Load() < maxBacklogBytes {
				r.following.backlogBytes.Add(int64(announcement.Bytes()))
				r.send(announcement)
			}
		})
	}
	if err == nil {
		err = r.machine.load(r.running, salvage)
	}
	if err != nil {
		r.unload("cannot be loaded: " + err.Error())
		return err
	}
	r.progress.advance(r.log.Point().Position)
	r.becomeStandby()
	if r.cfg.Alone {
		r.setRole(wire.Role_ROLE_OWNER, "")
		r.machine.becameOwner()
		r.drain() // This journals what expired while the node was down.
	}
	return nil
}

// Unload frees a standby's state.
func (rs *Replicas) Unload(ctx context.Context, slot int) error {
	return rs.bySlot[slot].ask(ctx, unloadCommand{})
}

type unloadCommand struct{}

func (unloadCommand) execute(r *replica) error {
	if r.ownership.role() == wire.Role_ROLE_STANDBY && r.unknownAppend == nil {
		r.unload("is not loaded")
	}
	return nil
}

// unload frees the state. Writes are then refused for the given reason.
func (r *replica) unload(reason string) {
	r.setRole(wire.Role_ROLE_ABSENT, reason)
	r.unknownAppend = nil
	r.following.stopListening()
	r.machine.unload()
	r.progress.applied.Store(0)
	r.following.wanted.Store(0)
}

// Rebuild discards a replica's state, so that it is loaded again from the journal.
func (rs *Replicas) Rebuild(ctx context.Context, slot int, cause error) error {
	return rs.bySlot[slot].ask(ctx, rebuildCommand{cause})
}

type rebuildCommand struct{ cause error }

func (c rebuildCommand) execute(r *replica) error {
	r.discardState(c.cause)
	return nil
}

// catchUp is the message that has a replica read the journal up to following.wanted.
type catchUp struct{}

// CatchUp has a replica read the journal up to a sequence that another node has reached. It does not wait.
func (rs *Replicas) CatchUp(slot int, through uint64) {
	r := rs.bySlot[slot]
	if through <= r.progress.committed.Load() || r.ownership.role() == wire.Role_ROLE_ABSENT {
		return
	}
	r.following.wanted.Store(through)
	if r.following.catchUpPending.CompareAndSwap(false, true) {
		r.send(catchUp{})
	}
}

func (r *replica) catchUp(through uint64) {
	target := journal.Position{Lineage: r.progress.lineage.Load(), Sequence: through}
	r.follow(target, func() error { return r.log.CatchUp(r.running, through, r.machine.replay) })
}

func (r *replica) followAnnouncement(announcement journal.Announcement) {
	r.following.backlogBytes.Add(-int64(announcement.Bytes()))
	r.follow(announcement.Position, func() error { return r.log.Follow(r.running, announcement, r.machine.replay) })
}

// follow moves towards a position that another node has reached. If the journal cannot be read now, the
// state stays as it is, for stale reads.
func (r *replica) follow(target journal.Position, replay func() error) {
	at := r.log.Point()
	alreadyThere := target.Lineage == at.Lineage && target.Sequence <= at.Sequence
	if alreadyThere || r.ownership.role() == wire.Role_ROLE_ABSENT || r.unknownAppend != nil {
		return
	}
	if r.ownership.role() == wire.Role_ROLE_OWNER {
		r.stepDown()
		r.machine.refuseWaiting(r.fault.Load())
	}
	if err := replay(); journal.IsDamage(err) {
		r.discardState(err)
		return
	}
	r.progress.advance(r.log.Point().Position)
}

// Sync returns once a replica has handled every message that it was sent before.
func (rs *Replicas) Sync(ctx context.Context, slot int) error {
	return rs.bySlot[slot].ask(ctx, syncCommand{})
}

type syncCommand struct{}

func (syncCommand) execute(*replica) error { return nil }

// Await returns once this node's replica of a slot shows a position.
func (rs *Replicas) Await(ctx context.Context, slot int, at journal.Position) error {
	r := rs.bySlot[slot]
	for {
		reached, advanced := r.progress.reached(at.Sequence)
		switch {
		case r.ownership.role() == wire.Role_ROLE_ABSENT:
			return notLoaded(r.log)
		case r.progress.lineage.Load() != at.Lineage:
			return errors.Join(notLoaded(r.log), rs.Rebuild(ctx, slot, errors.New("its owner has another lineage")))
		case reached:
			return nil
		}
		select {
		case <-advanced:
		case <-rs.cfg.Env.Clock.After(announcementDelay):
			rs.CatchUp(slot, at.Sequence)
		case <-ctx.Done():
			return problem.New(problem.Unavailable, "this node's copy of %s is behind", r.log.Name())
		}
	}
}
