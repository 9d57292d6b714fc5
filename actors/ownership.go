package actors

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/replica"
)

// confirmTimeout is how long Confirm waits for the journal's leader.
const confirmTimeout = 3 * time.Second

// ownership shows a replica's role to other goroutines. Only the actor writes it.
type ownership struct {
	currentRole atomic.Int32
	// fence is the sequence at which this replica last became the owner.
	fence atomic.Uint64
	// deposedAt is when it last stopped being that, or nil.
	deposedAt atomic.Pointer[time.Time]
	// forced says that the last attempt to take over found no owner that answered. Only the actor uses it.
	forced bool
}

func (o *ownership) role() wire.Role { return wire.Role(o.currentRole.Load()) }

// setRole takes the reason for which writes are refused in any role but the owner's.
func (a *slotActor) setRole(role wire.Role, reason string) {
	var fault *problem.Error
	if role != wire.Role_ROLE_OWNER {
		fault = problem.New(problem.Unavailable, "%s %s", a.log.Name(), reason)
	}
	a.fault.Store(fault)
	a.ownership.currentRole.Store(int32(role))
}

// updateRole follows the replica between standby and owner.
func (a *slotActor) updateRole() {
	was := a.ownership.role()
	switch role := a.replica.Role(); {
	case role == replica.Owner && was != wire.Role_ROLE_OWNER:
		a.ownership.fence.Store(a.replica.Head().Fence)
		a.setRole(wire.Role_ROLE_OWNER, "")
		a.countTakeover()
		a.machine.becameOwner()
		a.nextTick.Store(tickAtOnce)
		a.flushSoon() // This journals what expired while the slot had no owner.
	case role == replica.Standby && was != wire.Role_ROLE_STANDBY:
		a.setRole(wire.Role_ROLE_STANDBY, "has no owner here")
		if was == wire.Role_ROLE_OWNER {
			a.cfg.Logger.Debug("another node has taken over", "log", a.log.Name())
			a.ownership.deposedAt.Store(new(a.cfg.Env.Clock.Now()))
			a.refuseWaiting(a.fault.Load())
		}
	}
}

func (a *slotActor) countTakeover() {
	switch {
	case a.cfg.Alone:
	case a.ownership.forced:
		a.metrics.takeovers.WithLabelValues(takeoverForced).Inc()
	default:
		a.metrics.takeovers.WithLabelValues(takeoverHanded).Inc()
	}
}

// Role returns whether this node is a slot's owner, is a standby, or holds nothing of it.
func (rs *Replicas) Role(slot int) wire.Role { return rs.bySlot[slot].ownership.role() }

// SinceDeposed returns how long ago another node last took the slot from this one.
func (rs *Replicas) SinceDeposed(slot int) time.Duration {
	if at := rs.bySlot[slot].ownership.deposedAt.Load(); at != nil {
		return rs.cfg.Env.Clock.Since(*at)
	}
	return math.MaxInt64
}

// TakeOver has a standby that has caught up offer a fence, and does not wait for the outcome. The last owner is not
// asked: the fence makes its batch under way void, and that batch's events are sent on to the new owner.
func (rs *Replicas) TakeOver(ctx context.Context, slot int, forced bool) error {
	return rs.bySlot[slot].ask(ctx, takeOverCommand{forced})
}

type takeOverCommand struct{ forced bool }

func (c takeOverCommand) execute(a *slotActor) error {
	if !a.replica.Waiting() {
		a.ownership.forced = c.forced
	}
	a.replica.TakeOver()
	a.carryOut()
	return nil
}

// own loads a slot and takes it over, on a node that is alone.
func (rs *Replicas) own(ctx context.Context, slot int) error {
	if rs.Role(slot) == wire.Role_ROLE_ABSENT {
		if err := rs.Load(ctx, slot); err != nil {
			return err
		}
	}
	for rs.Role(slot) != wire.Role_ROLE_OWNER {
		applied := rs.Applied(slot)
		if err := rs.TakeOver(ctx, slot, false); err != nil || rs.Role(slot) == wire.Role_ROLE_OWNER {
			return err
		}
		if err := rs.Await(ctx, slot, applied+1); err != nil {
			return err
		}
	}
	return nil
}

// Confirm returns a position that covers every write acknowledged before the call, once this node's replica shows it.
// It fails unless that is the slot's owner.
func (rs *Replicas) Confirm(ctx context.Context, slot int) (journal.Position, error) {
	a := rs.bySlot[slot]
	if fault := a.fault.Load(); fault != nil {
		return journal.Position{}, fault
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	if !rs.cfg.Alone && a.store.Confirm(ctx) != nil {
		return journal.Position{}, errNoLeader
	}
	at := a.store.Head(slot).Position
	err := rs.Await(ctx, slot, at.Sequence)
	return at, cmp.Or(err, asError(a.fault.Load()))
}
