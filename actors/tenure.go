package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// Lease is how long after offering an append its owner may trust that no other node has
// acknowledged a write. Only reads that are not strong rest on it.
const Lease = time.Second

// leaseMargin allows for two machines' clocks running at different rates.
const leaseMargin = Lease / 10

// tenure is a keeper's role. Only the keeper writes it.
type tenure struct {
	role      atomic.Int32
	since     atomic.Uint64 // the owner's fence
	leaseEnds atomic.Int64  // in the node's ticks
	renewing  atomic.Bool
	deposedAt atomic.Int64
}

// Role is what the keeper is to its slot.
func (t *tenure) Role() wire.Role { return wire.Role(t.role.Load()) }

// ticks is a time on the monotonic clock that fits an atomic.
func (n *Node) ticks(t time.Time) int64 { return int64(t.Sub(n.born)) }

// become sets a role; any but the owner's refuses writes with the given words.
func (k *keeper) become(role wire.Role, words string) {
	k.leaseEnds.Store(0)
	if role == wire.Role_ROLE_OWNER {
		k.since.Store(k.log.Point().Sequence)
		k.fault.Store(nil)
		k.due.Store(0)
	} else {
		k.fault.Store(problem.New(problem.Unavailable, "%s %s", k.log.Name(), words))
	}
	k.role.Store(int32(role))
}

func (k *keeper) standBy() { k.become(wire.Role_ROLE_STANDBY, "has no owner here") }

// depose follows the news that another node has written.
func (k *keeper) depose() {
	if k.Role() == wire.Role_ROLE_OWNER {
		k.node.logger.Warn("another node has taken over", "log", k.log.Name())
		k.deposedAt.Store(k.node.ticks(time.Now()))
	}
	k.standBy()
}

// Copy is what this node has of a slot.
func (n *Node) Copy(slot int) *wire.Copy {
	k := n.keepers[slot]
	c := &wire.Copy{Role: k.Role(), Sequence: k.applied.Load(), Since: k.since.Load()}
	c.Bytes, c.MemoryFull = uint64(k.account.stored.Load()), n.MemoryFull()
	if slot < len(n.shards) {
		c.OwnEntries = uint64(n.shards[slot].ownEntries.Load())
		c.Bytes += uint64(n.shards[slot].ids.Load() * board.IDBytes)
	}
	if fault := k.fault.Load(); fault != nil && c.Role != wire.Role_ROLE_STANDBY {
		c.Fault = fault.Detail
	}
	return c
}

// Role is what this node is to a slot.
func (n *Node) Role(slot int) wire.Role { return n.keepers[slot].Role() }

// DeposedWithin reports that another node took the slot by force not long ago.
func (n *Node) DeposedWithin(slot int, d time.Duration) bool {
	at := n.keepers[slot].deposedAt.Load()
	return at != 0 && n.ticks(time.Now())-at < int64(d)
}

// TakeOver makes a standby the owner, by appending a fence. released is where the last owner said
// that it stopped, or nil. Unless the fence comes right after that, a lease may still be running,
// and is waited out.
func (n *Node) TakeOver(ctx context.Context, slot int, released *journal.Position) error {
	k := n.keepers[slot]
	return k.do(ctx, func() error {
		if released != nil {
			k.catchUp(released.Sequence)
		}
		// A busy owner may get in between catching up and the fence.
		for range 8 {
			if k.Role() != wire.Role_ROLE_STANDBY || k.unsettled != nil {
				return nil
			}
			safeAt := k.log.GrewAt().Add(Lease + leaseMargin)
			if at := k.log.Point().Position; at.Sequence == 0 || released != nil && at == *released {
				safeAt = time.Time{}
			}
			failure := k.commit(&proposal{apply: func() error {
				time.Sleep(time.Until(safeAt))
				k.become(wire.Role_ROLE_OWNER, "")
				k.state.owned()
				n.metrics.takeovers.WithLabelValues(map[bool]string{true: "forced", false: "handed"}[released == nil]).Inc()
				return nil
			}})
			if failure == nil || failure.Code != problem.Unavailable {
				return asError(failure)
			}
			last, err := k.log.Last(ctx)
			if err != nil {
				k.loseIfDamaged(err)
				return err
			}
			k.catchUp(last)
		}
		return errors.New("another node keeps writing")
	})
}

// asError keeps a nil refusal from becoming an error that is not nil.
func asError(failure *problem.Error) error {
	if failure == nil {
		return nil
	}
	return failure
}

// Release has the owner answer its waiting jobs and become a standby. It returns where it stopped.
func (n *Node) Release(ctx context.Context, slot int) (journal.Position, error) {
	k := n.keepers[slot]
	return k.asOwner(ctx, func() error {
		if k.drain(); k.fault.Load() != nil {
			return k.fault.Load()
		}
		k.standBy()
		return nil
	})
}

// Confirm returns the owner's position, which covers every write acknowledged before the call. If
// strong, or if the lease has run out, an append proves that this node is the owner.
func (n *Node) Confirm(ctx context.Context, slot int, strong bool) (journal.Position, error) {
	k, asked := n.keepers[slot], time.Now()
	if !strong && n.Leased(slot, asked) {
		return n.Committed(slot), nil
	}
	return k.asOwner(ctx, func() error {
		needed := n.ticks(time.Now())
		if strong {
			needed = n.ticks(asked.Add(Lease)) // any append offered since then will do
		}
		if k.leaseEnds.Load() > needed {
			return nil
		}
		return asError(k.commit(&proposal{}))
	})
}

// Committed is how far this node knows a slot's journal to reach.
func (n *Node) Committed(slot int) journal.Position {
	k := n.keepers[slot]
	return journal.Position{Lineage: k.lineage.Load(), Sequence: k.committed.Load()}
}

// asOwner runs a command if the keeper can write, and returns its position afterwards.
func (k *keeper) asOwner(ctx context.Context, command func() error) (journal.Position, error) {
	if fault := k.fault.Load(); fault != nil {
		return journal.Position{}, fault
	}
	var at journal.Position
	err := k.do(ctx, func() error {
		if fault := k.fault.Load(); fault != nil {
			return fault
		}
		err := command()
		at = k.log.Point().Position
		return err
	})
	if err != nil {
		return journal.Position{}, err
	}
	return at, nil
}

// Leased reports that this node owns a slot and holds its lease. Asking keeps the lease going, so
// an idle slot costs nothing.
func (n *Node) Leased(slot int, now time.Time) bool {
	k := n.keepers[slot]
	left := time.Duration(k.leaseEnds.Load() - n.ticks(now))
	if left > 0 && left < Lease/2 && k.renewing.CompareAndSwap(false, true) {
		k.send(enqueue(func() {
			defer k.renewing.Store(false)
			if k.fault.Load() == nil && k.leaseEnds.Load() < n.ticks(time.Now().Add(Lease/2)) {
				_ = k.commit(&proposal{}) // a failure shows as a lease that runs out
			}
		}))
	}
	return left > 0
}
