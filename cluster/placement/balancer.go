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
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// leaveAloneFor keeps two nodes that cannot see each other from taking a shard back and forth at once.
	leaveAloneFor = 5 * time.Second
	// minorityDelay is how long a node without a majority in gossip leaves a shard that has no owner.
	minorityDelay = 15 * time.Second
	// standInDelay is how long a node waits before it stands in for the planned owner. A shard also
	// seems to have no owner in the middle of a move.
	standInDelay = 3 * time.Second
	moveTimeout  = 10 * time.Second
)

// Replicas is what a Balancer does to this node's copies.
type Replicas interface {
	Role(slot int) wire.Role
	Load(ctx context.Context, slot int) error
	Unload(ctx context.Context, slot int) error
	CatchUp(slot int, through uint64)
	Sync(ctx context.Context, slot int) error
	TakeOver(ctx context.Context, slot int, released *journal.Position) error
	Release(ctx context.Context, slot int) (journal.Position, error)
	DeposedWithin(slot int, d time.Duration) bool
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
	Services               *transport.Services
	// OnDamage is told why a slot cannot be loaded.
	OnDamage func(error)
	Env      env.Env
	Logger   *slog.Logger
}

// Balancer takes this node's copies towards the plan, a step at a time.
//
// A move is make-before-break: the new node loads a copy, asks the owner to stop, and appends a fence.
// An old copy goes only once the new ones are there.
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

// NewBalancer registers its service.
func NewBalancer(cfg Config) *Balancer {
	b := &Balancer{
		cfg:     cfg,
		name:    cfg.Directory.Self().Info().Name,
		slots:   make([]slotState, cfg.Directory.Shards()+1),
		loading: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	b.plan.Store(new(Plan))
	wire.RegisterHandoverServer(cfg.Services, handoverServer{b})
	return b
}

// Plan is the one that Balance last went by.
func (b *Balancer) Plan() *Plan { return b.plan.Load() }

// ShouldHold reports that the plan gives this node a copy of a slot. Every node holds the catalog.
func (b *Balancer) ShouldHold(slot int) bool {
	return slot == b.cfg.Directory.Shards() || slices.Contains(b.Plan().holders(slot), b.name)
}

// Balance makes the plan for some live nodes, and starts each slot's next step towards it. Only one
// goroutine may call it, and that must call Wait at the end.
func (b *Balancer) Balance(ctx context.Context, live []*wire.NodeInfo) {
	plan := b.Plan().next(live, &b.cfg)
	b.plan.Store(plan)
	for slot := range b.slots {
		b.balanceSlot(ctx, plan, slot)
	}
}

// Wait returns when the steps under way have ended with Balance's context.
func (b *Balancer) Wait() { b.steps.Wait() }

func (b *Balancer) balanceSlot(ctx context.Context, plan *Plan, slot int) {
	replicas := b.cfg.Replicas
	owner, claim := b.cfg.Directory.OwnerOf(slot)
	if owner != nil || b.slots[slot].lastOwned.IsZero() {
		b.slots[slot].lastOwned = b.cfg.Env.Clock.Now()
	}
	if owner != nil && !owner.IsSelf() {
		replicas.CatchUp(slot, claim.Sequence) // This also deposes an owner that has missed its successor's fence.
	}
	switch role := replicas.Role(slot); {
	case role == wire.Role_ROLE_ABSENT && b.ShouldHold(slot):
		b.startStep(ctx, slot, "load", b.load)
	case role != wire.Role_ROLE_STANDBY:
	case owner != nil && plan.Owner(slot) == b.name:
		b.startStep(ctx, slot, "move", func(ctx context.Context, slot int) error {
			return b.takeFrom(ctx, slot, owner, claim)
		})
	case owner == nil && b.shouldTakeOver(plan, slot):
		b.startStep(ctx, slot, "take over", b.takeByForce)
	case owner != nil && !b.ShouldHold(slot) && !b.cfg.Directory.Self().Info().Unfit && b.isHeldAsPlanned(plan, slot):
		b.startStep(ctx, slot, "unload", replicas.Unload)
	}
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

// holds goes by the named node's last answer.
func (b *Balancer) holds(name string, slot int) bool {
	return slices.ContainsFunc(b.cfg.Directory.Nodes(), func(node routing.Node) bool {
		return node.Info().Name == name && routing.Holds(node, slot)
	})
}

func (b *Balancer) isHeldAsPlanned(plan *Plan, slot int) bool {
	return !slices.ContainsFunc(plan.holders(slot), func(name string) bool { return !b.holds(name, slot) })
}

// shouldTakeOver says whether this node should take a slot that has no owner. That falls to the planned
// owner or, so that writes do not wait for that node to load, to the most senior node that has a copy.
func (b *Balancer) shouldTakeOver(plan *Plan, slot int) bool {
	withoutOwner := b.cfg.Env.Clock.Since(b.slots[slot].lastOwned)
	switch {
	case !plan.hasMajority && withoutOwner < minorityDelay:
		return false
	case b.cfg.Replicas.DeposedWithin(slot, leaveAloneFor) || !b.cfg.Directory.AllPolled():
		return false
	case plan.Owner(slot) == b.name:
		return true
	case withoutOwner <= standInDelay || b.holds(plan.Owner(slot), slot):
		return false
	}
	senior := slices.IndexFunc(plan.fit, func(node *wire.NodeInfo) bool { return b.holds(node.Name, slot) })
	return senior >= 0 && plan.fit[senior].Name == b.name
}

func (b *Balancer) takeByForce(ctx context.Context, slot int) error {
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	return b.cfg.Replicas.TakeOver(ctx, slot, nil)
}

// takeFrom takes a slot from an owner that answers.
func (b *Balancer) takeFrom(ctx context.Context, slot int, owner routing.Node, claim *wire.Copy) error {
	replicas := b.cfg.Replicas
	if claim.Fault != "" && owner.Info().Unfit && !replicas.DeposedWithin(slot, leaveAloneFor) {
		return b.takeByForce(ctx, slot) // The owner cannot finish the append that it has begun.
	}
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	// Writes stop from the release to the fence, so the copy catches up first.
	replicas.CatchUp(slot, claim.Sequence)
	if err := replicas.Sync(ctx, slot); err != nil {
		return err
	}
	released, err := wire.NewHandoverClient(owner.Conn()).Release(ctx, &wire.SlotRequest{Slot: uint32(slot)})
	if err != nil {
		return err
	}
	return replicas.TakeOver(ctx, slot, new(routing.PositionFromWire(released)))
}

// CheckSettled returns nil if this node sees a majority of the journal nodes, and owns all that it should.
func (b *Balancer) CheckSettled() error {
	plan := b.Plan()
	if !plan.hasMajority {
		return problem.New(problem.Unavailable, "gossip shows no majority of the journal nodes")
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
	if plan.includes(b.name) { // Gossip has yet to show that this node is leaving.
		return false
	}
	if !plan.hasMajority || len(plan.fit) == 0 {
		return true
	}
	for slot := range b.slots {
		if b.cfg.Replicas.Role(slot) == wire.Role_ROLE_OWNER || !b.isHeldAsPlanned(plan, slot) {
			return false
		}
	}
	return true
}

// handoverServer implements wire.HandoverServer.
type handoverServer struct{ balancer *Balancer }

// Release refuses while this node's own plan, made with a majority in view, says that it is the owner.
func (s handoverServer) Release(ctx context.Context, request *wire.SlotRequest) (*wire.Position, error) {
	b := s.balancer
	slot := int(request.Slot)
	if plan := b.Plan(); plan.Owner(slot) == b.name && plan.hasMajority {
		return nil, problem.New(problem.Busy, "%s is placed here", b.cfg.Directory.SlotName(slot))
	}
	defer b.cfg.Directory.Refresh()
	at, err := b.cfg.Replicas.Release(ctx, slot)
	return routing.PositionToWire(at), err
}
