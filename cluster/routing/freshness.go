package routing

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// FreshFor is how long after an owner confirmed a copy it counts as not stale.
	FreshFor = time.Second
	// ConfirmTimeout is how long a read waits for owners before it is answered as stale, and StrongTimeout
	// how long a strong one waits before it is refused.
	ConfirmTimeout = leasesTimeout + positionTimeout
	// StrongTimeout is the same for a strong read.
	StrongTimeout = 3 * time.Second

	positionTimeout = time.Second
	leasesTimeout   = 250 * time.Millisecond
)

// Freshness says how fresh a read is.
type Freshness struct {
	// AsOf is a time up to which the read shows every acknowledged write.
	AsOf  time.Time
	Stale bool
}

// Join makes f the freshness of a read that also has another part.
func (f *Freshness) Join(other Freshness) {
	f.Stale = f.Stale || other.Stale
	if other.AsOf.Before(f.AsOf) {
		f.AsOf = other.AsOf
	}
}

// Freshener brings this node's copies up to date for reads, by asking their owners how far they are.
type Freshener struct {
	cfg       *Config
	directory *Directory
	router    *Router
	started   time.Time
	slots     []slotFreshness
	calls     *tasks.Group
}

type slotFreshness struct {
	// acknowledged is the highest sequence of a write that was answered through this node.
	acknowledged atomic.Uint64
	// confirmed is when the copy was last known to have every acknowledged write, in nanoseconds since the start.
	confirmed atomic.Uint64
	// failing lets reads go on at once, as stale, while confirming is retried in the background.
	failing                            atomic.Bool
	confirmations, strongConfirmations sharedCall
}

// NewFreshener registers its service. Stop must follow.
func NewFreshener(router *Router) *Freshener {
	directory := router.directory
	f := &Freshener{
		cfg:       directory.cfg,
		directory: directory,
		router:    router,
		started:   directory.cfg.Env.Clock.Now(),
		slots:     make([]slotFreshness, directory.Slots()),
		calls:     tasks.NewGroup(),
	}
	wire.RegisterFreshnessServer(f.cfg.Services, freshnessServer{f})
	return f
}

// Stop returns when no question to an owner is under way.
func (f *Freshener) Stop() { f.calls.Stop() }

// Acknowledge makes this node's later reads of a slot wait for a sequence.
func (f *Freshener) Acknowledge(slot int, sequence uint64) {
	raise(&f.slots[slot].acknowledged, sequence)
}

// Acknowledged is the highest sequence that Acknowledge has been given for a slot.
func (f *Freshener) Acknowledged(slot int) uint64 { return f.slots[slot].acknowledged.Load() }

// AcknowledgeEverywhere returns when no node answers a read as fresh without a sequence. A node that
// cannot be told is waited out, as its copy is stale after FreshFor.
func (f *Freshener) AcknowledgeEverywhere(ctx context.Context, slot int, sequence uint64) {
	ctx, cancel := context.WithTimeout(ctx, FreshFor)
	defer cancel()
	request := &wire.AcknowledgeRequest{Slot: uint32(slot), Sequence: sequence}
	_, errs := CallEach(f.directory.Nodes(), func(node transport.Conn) (*wire.Empty, error) {
		return wire.NewFreshnessClient(node).Acknowledge(ctx, request)
	})
	if errors.Join(errs...) != nil {
		<-ctx.Done()
	}
}

// Failing reports that this node's copy of a slot could not be confirmed when that was last tried.
func (f *Freshener) Failing(slot int) bool { return f.slots[slot].failing.Load() }

// RetryFailing tries again, in the background, to confirm the copies that are failing.
func (f *Freshener) RetryFailing() {
	for slot := range f.slots {
		if f.Failing(slot) {
			f.confirm(slot, false)
		}
	}
}

// Freshen readies this node's copies of some slots for a read. Those that are also in latest must have every
// acknowledged write, and the others those of a second ago. Only a strong read can fail.
func (f *Freshener) Freshen(slots, latest []int, strong bool) (Freshness, error) {
	now := f.cfg.Env.Clock.Now()
	result := Freshness{AsOf: now}
	if f.directory.Alone() {
		return result, nil
	}
	var toConfirm []int
	for _, slot := range slots {
		if !strong && f.isLeasedHere(slot, now) {
			continue
		}
		state := &f.slots[slot]
		known := Freshness{AsOf: f.confirmedAt(slot)}
		age := now.Sub(known.AsOf)
		switch {
		case !strong && state.failing.Load():
			known.Stale = true
		case strong || age >= FreshFor || f.isKnownBehind(slot) || slices.Contains(latest, slot):
			toConfirm = append(toConfirm, slot)
			continue
		case age >= FreshFor/2 && state.confirmations.idle():
			f.confirm(slot, false) // The next read then need not wait.
		}
		result.Join(known)
	}
	if err := f.confirmAll(toConfirm, now, strong); err != nil && strong {
		return result, err
	}
	for _, slot := range toConfirm {
		if confirmed := f.confirmedAt(slot); confirmed.Before(now) {
			result.Join(Freshness{AsOf: confirmed, Stale: true})
		}
	}
	return result, nil
}

// awaitLatest fails unless this node's copy of a slot has every acknowledged write.
func (f *Freshener) awaitLatest(slot int) error {
	if f.directory.Alone() {
		return nil
	}
	now := f.cfg.Env.Clock.Now()
	if f.isLeasedHere(slot, now) {
		return nil
	}
	return f.confirmAll([]int{slot}, now, false)
}

// isLeasedHere reports that the copy has every acknowledged write, as this node holds the slot's lease.
func (f *Freshener) isLeasedHere(slot int, now time.Time) bool {
	if !f.cfg.Replicas.Leased(slot, now) {
		return false
	}
	_, settled := f.cfg.Replicas.Applied(slot)
	return settled
}

func (f *Freshener) isKnownBehind(slot int) bool {
	applied, settled := f.cfg.Replicas.Applied(slot)
	return !settled || applied < f.Acknowledged(slot) || f.slots[slot].confirmed.Load() == 0
}

func (f *Freshener) confirmedAt(slot int) time.Time {
	return f.started.Add(time.Duration(f.slots[slot].confirmed.Load()))
}

func (f *Freshener) setConfirmed(slot int, at time.Time) {
	raise(&f.slots[slot].confirmed, uint64(at.Sub(f.started)))
}

// confirmAll returns when each slot has been confirmed since a time, or has failed to be.
func (f *Freshener) confirmAll(slots []int, since time.Time, strong bool) (err error) {
	var rounds []*round
	for _, slot := range slots {
		owner, _ := f.directory.OwnerOf(slot)
		if p, isPeer := owner.(*peer); isPeer && !strong {
			rounds = append(rounds, f.checkLeases(p))
		}
	}
	for _, r := range rounds {
		_ = r.wait() // What the leases do not confirm is asked for below.
	}
	rounds = rounds[:0]
	for _, slot := range slots {
		if strong || f.confirmedAt(slot).Before(since) {
			rounds = append(rounds, f.confirm(slot, strong))
		}
	}
	for _, r := range rounds {
		err = cmp.Or(r.wait(), err)
	}
	return err
}

// confirm asks a slot's owner how far it is, and brings this node's copy that far.
func (f *Freshener) confirm(slot int, strong bool) *round {
	state := &f.slots[slot]
	shared, timeout := &state.confirmations, positionTimeout
	if strong {
		shared, timeout = &state.strongConfirmations, StrongTimeout
	}
	return shared.join(f.calls, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		asked := f.cfg.Env.Clock.Now()
		position, err := confirm(ctx, f.router.ownerWithin(slot, timeout), slot, strong)
		if err == nil {
			err = f.cfg.Replicas.Await(ctx, slot, position)
		}
		state.failing.Store(err != nil && f.cfg.Replicas.Role(slot) != wire.Role_ROLE_ABSENT)
		if err != nil {
			return unavailable("cannot confirm that this node's copy of %s is current: %v", f.directory.SlotName(slot),
				err)
		}
		f.setConfirmed(slot, asked)
		return nil
	})
}

// checkLeases confirms, in one call, each slot whose lease a node holds and whose copy here is as far as that
// node's. It waits for no copy, so a stalled slot holds no other up.
func (f *Freshener) checkLeases(p *peer) *round {
	return p.leaseChecks.join(f.calls, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, leasesTimeout)
		defer cancel()
		asked := f.cfg.Env.Clock.Now()
		list, err := wire.NewFreshnessClient(p.Conn()).Leases(ctx, new(wire.Empty))
		for _, lease := range list.GetLeases() {
			slot := int(lease.Slot)
			applied, _ := f.cfg.Replicas.Applied(slot)
			if applied >= lease.Sequence && f.cfg.Replicas.Committed(slot).Lineage == lease.Lineage {
				f.setConfirmed(slot, asked)
			}
		}
		return err
	})
}

func raise(value *atomic.Uint64, to uint64) {
	for {
		old := value.Load()
		if old >= to || value.CompareAndSwap(old, to) {
			return
		}
	}
}

// freshnessServer implements wire.FreshnessServer.
type freshnessServer struct{ freshener *Freshener }

func (s freshnessServer) Confirm(ctx context.Context, request *wire.ConfirmRequest) (*wire.Position, error) {
	at, err := s.freshener.cfg.Replicas.Confirm(ctx, int(request.Slot), request.Strong)
	return PositionToWire(at), err
}

func (s freshnessServer) Leases(context.Context, *wire.Empty) (*wire.LeaseList, error) {
	cfg := s.freshener.cfg
	now := cfg.Env.Clock.Now()
	list := new(wire.LeaseList)
	for slot := range s.freshener.slots {
		if cfg.Replicas.Leased(slot, now) {
			at := cfg.Replicas.Committed(slot)
			list.Leases = append(
				list.Leases, &wire.Lease{Slot: uint32(slot), Lineage: at.Lineage, Sequence: at.Sequence})
		}
	}
	return list, nil
}

func (s freshnessServer) Acknowledge(_ context.Context, request *wire.AcknowledgeRequest) (*wire.Empty, error) {
	s.freshener.Acknowledge(int(request.Slot), request.Sequence)
	return new(wire.Empty), nil
}
