package placement

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// Replicas is what a Balancer does to this node's copies. actors.Replicas describes the methods.
type Replicas interface {
	Role(slot int) wire.Role
	Load(ctx context.Context, slot int) error
	Unload(ctx context.Context, slot int) error
	TakeOver(ctx context.Context, slot int, forced bool) error
	SinceDeposed(slot int) time.Duration
}

// Directory is what a Balancer needs to know of the region's nodes.
type Directory interface {
	Shards() int
	SlotName(slot int) string
	Self() routing.Node
	Nodes() []routing.Node
	OwnerOf(slot int) (routing.Node, *wire.Copy)
	AllPolled() bool
	Refresh()
}

// Config is what a Balancer needs.
type Config struct {
	JournalNodes, Standbys int
	Replicas               Replicas
	Directory              Directory
	// OnDamage is told why a slot cannot be loaded.
	OnDamage func(error)
	Env      env.Env
	Logger   *slog.Logger
}

// Balancer takes this node's copies towards the plan, a step at a time.
type Balancer struct {
	cfg     Config
	name    string
	plan    atomic.Pointer[Plan]
	slots   []slotState
	loading chan struct{} // bounds the slots that are being loaded
	steps   sync.WaitGroup
}

type slotState struct {
	stepUnderWay atomic.Bool
	lastOwned    time.Time // when Balance last saw an owner
}

// NewBalancer returns a balancer that has no plan yet.
func NewBalancer(cfg Config) *Balancer {
	b := &Balancer{
		cfg:     cfg,
		name:    cfg.Directory.Self().Info().Name,
		slots:   make([]slotState, cfg.Directory.Shards()+1),
		loading: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	b.plan.Store(&Plan{catalogSlot: cfg.Directory.Shards()})
	return b
}

// Plan is the one that Balance last went by.
func (b *Balancer) Plan() *Plan { return b.plan.Load() }

// ShouldHold reports that the plan gives this node a copy of a slot.
func (b *Balancer) ShouldHold(slot int) bool { return b.Plan().ShouldHold(b.name, slot) }

// Balance makes the plan for some live nodes, and starts each slot's next step towards it. Only one
// goroutine may call it, and that must call Wait at the end.
func (b *Balancer) Balance(ctx context.Context, live []*wire.NodeInfo) {
	plan := b.Plan().Next(
		live, Layout{JournalNodes: b.cfg.JournalNodes, Shards: b.cfg.Directory.Shards(), Standbys: b.cfg.Standbys})
	b.plan.Store(plan)
	for slot := range b.slots {
		b.balanceSlot(ctx, plan, slot)
	}
}

// Wait returns when the steps under way have ended with Balance's context.
func (b *Balancer) Wait() { b.steps.Wait() }

func (b *Balancer) balanceSlot(ctx context.Context, plan *Plan, slot int) {
	replicas := b.cfg.Replicas
	switch step := plan.NextStep(b.view(slot)); step {
	case Load:
		b.startStep(ctx, slot, "load", b.load)
	case TakeFromOwner, TakeByForce:
		b.startStep(ctx, slot, "take over", func(ctx context.Context, slot int) error {
			return replicas.TakeOver(ctx, slot, step == TakeByForce)
		})
	case Unload:
		b.startStep(ctx, slot, "unload", replicas.Unload)
	}
}

func (b *Balancer) view(slot int) View {
	directory := b.cfg.Directory
	now := b.cfg.Env.Clock.Now()
	owner, claim := directory.OwnerOf(slot)
	state := &b.slots[slot]
	if owner != nil || state.lastOwned.IsZero() {
		state.lastOwned = now
	}
	view := View{
		Slot: slot, Self: b.name, Own: directory.Self().Copy(slot), Claim: claim, Holds: b.holderOf(slot),
		WithoutOwner: now.Sub(state.lastOwned), SinceDeposed: b.cfg.Replicas.SinceDeposed(slot),
		AllPolled: directory.AllPolled(),
	}
	if owner != nil {
		view.Owner = owner.Info()
	}
	return view
}

// startStep runs one step for a slot in the background, unless one is under way.
func (b *Balancer) startStep(ctx context.Context, slot int, name string, step func(context.Context, int) error) {
	underWay := &b.slots[slot].stepUnderWay
	if !underWay.CompareAndSwap(false, true) {
		return
	}
	b.steps.Go(func() {
		defer underWay.Store(false)
		err := step(ctx, slot)
		switch {
		case err == nil:
			b.cfg.Directory.Refresh()
		case journal.IsDamage(err):
			b.cfg.Logger.Error("cannot "+name, "log", b.cfg.Directory.SlotName(slot), "err", err)
			b.cfg.OnDamage(err)
			b.cfg.Env.Sleep(ctx, 3*time.Second)
		default:
			b.cfg.Logger.Debug("cannot "+name, "log", b.cfg.Directory.SlotName(slot), "err", err)
			b.cfg.Env.Sleep(ctx, 200*time.Millisecond)
		}
	})
}

func (b *Balancer) load(ctx context.Context, slot int) error {
	select {
	case b.loading <- struct{}{}:
		defer func() { <-b.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !b.ShouldHold(slot) { // The plan has changed during the wait.
		return nil
	}
	return b.cfg.Replicas.Load(ctx, slot)
}

// holderOf returns the function that tells by a node's last answer whether it has a copy of a slot.
func (b *Balancer) holderOf(slot int) func(name string) bool {
	return func(name string) bool {
		return slices.ContainsFunc(b.cfg.Directory.Nodes(), func(node routing.Node) bool {
			return node.Info().Name == name && routing.Holds(node, slot)
		})
	}
}

// CheckSettled returns nil if this node sees a majority of the journal nodes, and owns all that it should.
func (b *Balancer) CheckSettled() error {
	plan := b.Plan()
	if !plan.hasMajority {
		return problem.New(problem.Unavailable, "this node sees no majority of the journal nodes")
	}
	for slot := range b.slots {
		if plan.Owner(slot) == b.name && b.cfg.Replicas.Role(slot) != wire.Role_ROLE_OWNER {
			return problem.New(problem.Unavailable, "%s has yet to move here", b.cfg.Directory.SlotName(slot))
		}
	}
	return nil
}

// HasHandedOver reports that a node that is leaving need wait no longer: the others hold all that they
// should, or there is nobody to take it.
func (b *Balancer) HasHandedOver() bool {
	plan := b.Plan()
	if !plan.hasMajority || plan.noneIsFit {
		return true
	}
	if plan.includes(b.name) { // Gossip has yet to show that this node is leaving.
		return false
	}
	for slot := range b.slots {
		if b.cfg.Replicas.Role(slot) == wire.Role_ROLE_OWNER || !plan.isHeld(slot, b.holderOf(slot)) {
			return false
		}
	}
	return true
}
