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
	// Lease is how long after offering an append its owner may trust that no other node has acknowledged
	// a write. Only reads that are not strong depend on it.
	Lease = time.Second
	// leaseMargin allows for two machines' clocks running at different rates.
	leaseMargin = Lease / 10
	// takeOverAttempts allows for a busy owner, which may append between a standby's catching up and its fence.
	takeOverAttempts = 8
)

// ownership is a replica's role and lease. Except for renewalPending, only the actor writes it.
type ownership struct {
	epoch       time.Time
	currentRole atomic.Int32
	// fence is the sequence at which this replica last became the owner.
	fence          atomic.Uint64
	renewalPending atomic.Bool
	// These times come from sinceEpoch.
	leaseEnd  atomic.Int64
	deposedAt atomic.Int64
}

func (o *ownership) role() wire.Role { return wire.Role(o.currentRole.Load()) }

// sinceEpoch turns a time on the monotonic clock into a number that fits an atomic.
func (o *ownership) sinceEpoch(t time.Time) int64 { return int64(t.Sub(o.epoch)) }

// extendLease follows an append that succeeded.
func (o *ownership) extendLease(offeredAt time.Time) {
	o.leaseEnd.Store(o.sinceEpoch(offeredAt.Add(Lease)))
}

// leaseLeft is negative once the lease has run out.
func (o *ownership) leaseLeft(now time.Time) time.Duration {
	return time.Duration(o.leaseEnd.Load() - o.sinceEpoch(now))
}

// setRole changes the replica's role. In any role but the owner's, writes are refused for the given reason.
func (r *replica) setRole(role wire.Role, reason string) {
	r.ownership.leaseEnd.Store(0)
	if role == wire.Role_ROLE_OWNER {
		r.ownership.fence.Store(r.log.Point().Sequence)
		r.fault.Store(nil)
		r.nextTick.Store(tickAtOnce)
	} else {
		r.fault.Store(problem.New(problem.Unavailable, "%s %s", r.log.Name(), reason))
	}
	r.ownership.currentRole.Store(int32(role))
}

func (r *replica) becomeStandby() { r.setRole(wire.Role_ROLE_STANDBY, "has no owner here") }

// stepDown is called when another node turns out to have written.
func (r *replica) stepDown() {
	if r.ownership.role() == wire.Role_ROLE_OWNER {
		r.cfg.Logger.Warn("another node has taken over", "log", r.log.Name())
		r.ownership.deposedAt.Store(r.ownership.sinceEpoch(r.cfg.Env.Clock.Now()))
	}
	r.becomeStandby()
}

// Role returns whether this node is a slot's owner, is a standby, or holds nothing of it.
func (rs *Replicas) Role(slot int) wire.Role { return rs.bySlot[slot].ownership.role() }

// DeposedWithin reports that another node took the slot by force not long ago.
func (rs *Replicas) DeposedWithin(slot int, period time.Duration) bool {
	o := &rs.bySlot[slot].ownership
	at := o.deposedAt.Load()
	return at != 0 && o.sinceEpoch(rs.cfg.Env.Clock.Now())-at < int64(period)
}

// TakeOver makes a standby the owner, by appending a fence. The last owner said that it stopped at
// released, which may be nil. Unless the fence comes right after that position, a lease may still be
// running, and TakeOver waits for it to end.
func (rs *Replicas) TakeOver(ctx context.Context, slot int, released *journal.Position) error {
	return rs.bySlot[slot].ask(ctx, takeOverCommand{ctx: ctx, released: released})
}

type takeOverCommand struct {
	ctx      context.Context
	released *journal.Position
}

func (c takeOverCommand) execute(r *replica) error {
	if c.released != nil {
		r.catchUp(c.released.Sequence)
	}
	for range takeOverAttempts {
		if r.ownership.role() != wire.Role_ROLE_STANDBY || r.unknownAppend != nil {
			return nil
		}
		failure := r.commit(c.fence(r))
		if failure == nil || failure.Code != problem.Unavailable {
			return asError(failure)
		}
		last, err := r.log.Last(c.ctx)
		if journal.IsDamage(err) {
			r.discardState(err)
		}
		if err != nil {
			return err
		}
		r.catchUp(last)
	}
	return errors.New("another node keeps writing")
}

// fence returns the empty append that makes the replica the owner.
func (c takeOverCommand) fence(r *replica) *proposal {
	safeAt := r.log.GrewAt().Add(Lease + leaseMargin)
	if at := r.log.Point().Position; at.Sequence == 0 || c.released != nil && at == *c.released {
		safeAt = time.Time{}
	}
	how := takeoverHanded
	if c.released == nil {
		how = takeoverForced
	}
	return &proposal{apply: func() error {
		r.cfg.Env.Clock.Sleep(r.cfg.Env.Clock.Until(safeAt))
		r.setRole(wire.Role_ROLE_OWNER, "")
		r.machine.becameOwner()
		r.metrics.takeovers.WithLabelValues(how).Inc()
		return nil
	}}
}

// Release has the owner answer its waiting jobs and become a standby. It returns where the owner stopped.
func (rs *Replicas) Release(ctx context.Context, slot int) (journal.Position, error) {
	return rs.bySlot[slot].askOwner(ctx, releaseCommand{})
}

type releaseCommand struct{}

func (releaseCommand) execute(r *replica) error {
	r.drain()
	if fault := r.fault.Load(); fault != nil {
		return fault
	}
	r.becomeStandby()
	return nil
}

// Confirm returns the owner's position, which covers every write that was acknowledged before the call.
// If strong is set, or if the lease has run out, an append proves that this node is the owner.
func (rs *Replicas) Confirm(ctx context.Context, slot int, strong bool) (journal.Position, error) {
	askedAt := rs.cfg.Env.Clock.Now()
	if !strong && rs.Leased(slot, askedAt) {
		return rs.Committed(slot), nil
	}
	return rs.bySlot[slot].askOwner(ctx, confirmCommand{strong: strong, askedAt: askedAt})
}

type confirmCommand struct {
	strong  bool
	askedAt time.Time
}

func (c confirmCommand) execute(r *replica) error {
	neededUntil := r.cfg.Env.Clock.Now()
	if c.strong {
		neededUntil = c.askedAt.Add(Lease) // Any append that was offered after askedAt will do.
	}
	if r.ownership.leaseLeft(neededUntil) > 0 {
		return nil
	}
	return asError(r.commit(&proposal{}))
}

// renewLease is the message that has an owner extend a lease that is half over.
type renewLease struct{}

// Leased reports that this node owns a slot and holds its lease. Only asking renews the lease, so an
// idle slot costs nothing.
func (rs *Replicas) Leased(slot int, now time.Time) bool {
	r := rs.bySlot[slot]
	left := r.ownership.leaseLeft(now)
	if left > 0 && left < Lease/2 && r.ownership.renewalPending.CompareAndSwap(false, true) {
		r.send(renewLease{})
	}
	return left > 0
}

func (r *replica) renewLease() {
	defer r.ownership.renewalPending.Store(false)
	if r.fault.Load() == nil && r.ownership.leaseLeft(r.cfg.Env.Clock.Now()) < Lease/2 {
		_ = r.commit(&proposal{}) // A failure shows as a lease that runs out.
	}
}
