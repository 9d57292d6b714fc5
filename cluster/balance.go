package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// backOff keeps two nodes that cannot see each other from taking a shard back and forth at once.
	backOff = 5 * time.Second
	// isolatedPatience is how long a node without a majority in gossip leaves an ownerless shard alone.
	isolatedPatience = 15 * time.Second
	moveTimeout      = 10 * time.Second
)

// balance takes each slot one step towards the plan. A move is make-before-break: the new node
// loads a copy, asks the owner to stop, and appends a fence; an old copy goes only once the new
// ones are there.
func (n *network) balance(ctx context.Context, p *plan) {
	readable := true
	for i, s := range n.slots {
		owner, claim := n.ownerOf(i)
		if owner != nil || s.owned.IsZero() {
			s.owned = time.Now()
		}
		if owner != nil && owner != here {
			n.node.CatchUp(i, claim.Sequence) // also deposes an owner that has missed its successor's fence
		}
		if s.failing.Load() {
			n.confirm(i, false)
		}
		switch role := n.node.Role(i); {
		case role == wire.Role_ROLE_ABSENT && n.shouldHold(i):
			n.work(ctx, i, "load", n.load)
		case role != wire.Role_ROLE_STANDBY:
		case owner != nil && p.owner(i) == n.cfg.Name:
			n.work(ctx, i, "move", func(ctx context.Context, slot int) error { return n.request(ctx, slot, owner, claim) })
		case owner == nil && n.inherits(p, i):
			n.work(ctx, i, "take over", n.force)
		case !n.shouldHold(i) && owner != nil && !n.self.Load().Unfit && n.heldAsPlanned(p, i):
			n.work(ctx, i, "unload", n.node.Unload)
		}
		readable = readable && n.holderOf(i) != nil
	}
	if readable && n.node.Catalog() != nil && !closed(n.loaded) {
		close(n.loaded)
	}
}

// work runs one step for a slot in the background, unless one is under way.
func (n *network) work(ctx context.Context, slot int, what string, step func(context.Context, int) error) {
	s := n.slots[slot]
	if !s.busy.CompareAndSwap(false, true) {
		return
	}
	n.background.Go(func() {
		defer s.busy.Store(false)
		err := step(ctx, slot)
		switch {
		case err == nil:
			n.refresh()
		case journal.IsDamage(err):
			n.logger.Error("cannot "+what, "log", n.slotName(slot), "err", err)
			n.waiting.Store(new(err.Error()))
			wait.Pause(ctx, 3*time.Second)
		default:
			n.logger.Debug("cannot "+what, "log", n.slotName(slot), "err", err)
			wait.Pause(ctx, 200*time.Millisecond)
		}
	})
}

func (n *network) load(ctx context.Context, slot int) error {
	select {
	case n.loading <- struct{}{}:
		defer func() { <-n.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !n.shouldHold(slot) {
		return nil
	}
	return n.node.Load(ctx, slot)
}

// holds goes by the node's last answer.
func (n *network) holds(name string, slot int) bool {
	if name == n.cfg.Name {
		return n.node.Role(slot) != wire.Role_ROLE_ABSENT
	}
	return slices.ContainsFunc(n.peers(), func(p *peer) bool {
		return p.member.Load().Name == name && p.copyOf(slot).GetRole() != wire.Role_ROLE_ABSENT
	})
}

func (n *network) heldAsPlanned(p *plan, slot int) bool {
	return !slices.ContainsFunc(p.holders(slot), func(name string) bool { return !n.holds(name, slot) })
}

// inherits says whether this node should take a slot that has no owner. That falls to the planned
// owner or, so that writes do not wait for it to load, to the first node that has a copy.
func (n *network) inherits(p *plan, slot int) bool {
	orphaned := time.Since(n.slots[slot].owned)
	unasked := func(p *peer) bool { return p.copies.Load() == nil && p.downSince.Load() == 0 }
	if !p.quorate && orphaned < isolatedPatience || n.node.DeposedWithin(slot, backOff) || slices.ContainsFunc(n.peers(), unasked) {
		return false
	}
	if p.owner(slot) == n.cfg.Name {
		return true
	}
	// In the middle of a move, too, a slot seems to have no owner.
	first := slices.IndexFunc(p.members, func(m *wire.NodeInfo) bool { return n.holds(m.Name, slot) })
	return orphaned > 3*time.Second && !n.holds(p.owner(slot), slot) && first >= 0 && p.members[first].Name == n.cfg.Name
}

func (n *network) force(ctx context.Context, slot int) error {
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	return n.node.TakeOver(ctx, slot, nil)
}

// request takes a slot from an owner that answers.
func (n *network) request(ctx context.Context, slot int, owner *peer, claim *wire.Copy) error {
	if claim.Fault != "" && owner.member.Load().Unfit && !n.node.DeposedWithin(slot, backOff) {
		return n.force(ctx, slot) // it cannot finish what it has begun
	}
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	// Writes stop from the release to the fence, so catch up first.
	n.node.CatchUp(slot, claim.Sequence)
	if err := n.node.Sync(ctx, slot); err != nil {
		return err
	}
	reply, err := n.ask(ctx, owner, &wire.Call{Slot: uint32(slot), Body: &wire.Call_Release{Release: new(wire.Empty)}})
	if err != nil {
		return err
	}
	return n.node.TakeOver(ctx, slot, new(positionOf(reply.Position)))
}

// release refuses while this node's own plan, made with a majority in view, says that it is the owner.
func (n *network) release(ctx context.Context, slot int) (journal.Position, error) {
	if p := n.plan.Load(); p.owner(slot) == n.cfg.Name && p.quorate {
		return journal.Position{}, problem.New(problem.Busy, "%s is placed here", n.slotName(slot))
	}
	defer n.refresh()
	return n.node.Release(ctx, slot)
}
