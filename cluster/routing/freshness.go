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
	// FreshFor is how long a copy counts as not stale after the journal has confirmed it.
	FreshFor = time.Second
	// ConfirmTimeout is how long a read waits for that before it is answered as stale. It allows for an election.
	ConfirmTimeout = 1250 * time.Millisecond
	// StrongTimeout is how long a strong read waits before it is refused.
	StrongTimeout = 3 * time.Second
)

var errNoLeader = unavailable(
	"cannot confirm that this node's copy is current: it reaches no majority of the journal nodes")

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

// Freshener brings this node's copies up to date for reads. One round with the journal's leader tells how far every
// slot reaches, and concurrent readers share it.
type Freshener struct {
	cfg       *Config
	directory *Directory
	router    *Router
	started   time.Time
	slots     []slotFreshness
	// unreachable lets reads go on at once, as stale, while confirming is retried in the background.
	unreachable atomic.Bool
	refreshing  atomic.Bool
	background  *tasks.Group
}

type slotFreshness struct {
	// acknowledged is the highest sequence of a write that was answered through this node.
	acknowledged atomic.Uint64
	// confirmed is when the copy was last known to have every acknowledged write, in nanoseconds since the start.
	confirmed atomic.Uint64
	// lagging is like Freshener.unreachable, for a copy that did not catch up in time.
	lagging atomic.Bool
}

// NewFreshener registers its service. Stop must follow.
func NewFreshener(router *Router) *Freshener {
	directory := router.directory
	f := &Freshener{
		cfg:        directory.cfg,
		directory:  directory,
		router:     router,
		started:    directory.cfg.Env.Clock.Now(),
		slots:      make([]slotFreshness, directory.Slots()),
		background: tasks.NewGroup(),
	}
	wire.RegisterFreshnessServer(f.cfg.Services, freshnessServer{f})
	return f
}

// Stop returns when nothing is under way in the background.
func (f *Freshener) Stop() { f.background.Stop() }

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
func (f *Freshener) Failing(slot int) bool {
	return (f.unreachable.Load() || f.slots[slot].lagging.Load()) && f.cfg.Replicas.Role(slot) != wire.Role_ROLE_ABSENT
}

// RetryFailing tries again, in the background, to confirm the copies that are failing.
func (f *Freshener) RetryFailing() {
	for slot := range f.slots {
		if f.Failing(slot) {
			f.refresh()
			return
		}
	}
}

// refresh confirms all of this node's copies in the background, unless that is being done.
func (f *Freshener) refresh() {
	if f.refreshing.Swap(true) {
		return
	}
	f.background.Go(func(ctx context.Context) {
		defer f.refreshing.Store(false)
		var held []int
		for slot := range f.slots {
			if f.cfg.Replicas.Role(slot) != wire.Role_ROLE_ABSENT {
				held = append(held, slot)
			}
		}
		_ = f.confirm(ctx, held, ConfirmTimeout) // A failure shows in Failing.
	})
}

// Freshen readies this node's copies of some slots for a read. Those that are also in latest must have every
// acknowledged write, and the others those of a second ago. Only a strong read can fail.
func (f *Freshener) Freshen(slots, latest []int, strong bool) (Freshness, error) {
	now := f.cfg.Env.Clock.Now()
	result := Freshness{AsOf: now}
	if f.directory.Alone() {
		return result, nil
	}
	if strong {
		return result, f.confirm(context.Background(), slots, StrongTimeout)
	}
	var toConfirm []int
	for _, slot := range slots {
		known := Freshness{AsOf: f.confirmedAt(slot)}
		age := now.Sub(known.AsOf)
		needsConfirming := age >= FreshFor || f.isKnownBehind(slot) || slices.Contains(latest, slot)
		switch {
		case needsConfirming && !f.Failing(slot):
			toConfirm = append(toConfirm, slot)
			continue
		case needsConfirming:
			known.Stale = true
		case age >= FreshFor/2:
			f.refresh() // The next read then need not wait.
		}
		result.Join(known)
	}
	if len(toConfirm) > 0 && f.confirm(context.Background(), toConfirm, ConfirmTimeout) != nil {
		for _, slot := range toConfirm {
			if confirmed := f.confirmedAt(slot); confirmed.Before(now) {
				result.Join(Freshness{AsOf: confirmed, Stale: true})
			}
		}
	}
	return result, nil
}

// awaitLatest fails unless this node's copy of a slot has every acknowledged write.
func (f *Freshener) awaitLatest(ctx context.Context, slot int) error {
	if f.directory.Alone() {
		return nil
	}
	return f.confirm(ctx, []int{slot}, StrongTimeout)
}

func (f *Freshener) isKnownBehind(slot int) bool {
	applied := f.cfg.Replicas.Applied(slot)
	return applied < f.Acknowledged(slot) || f.slots[slot].confirmed.Load() == 0
}

func (f *Freshener) confirmedAt(slot int) time.Time {
	return f.started.Add(time.Duration(f.slots[slot].confirmed.Load()))
}

// confirm returns once this node's copies of some slots have all that was committed before the call.
func (f *Freshener) confirm(caller context.Context, slots []int, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(caller, timeout)
	defer cancel()
	asked := uint64(max(f.cfg.Env.Clock.Since(f.started), 1))
	if f.cfg.Journal.Confirm(ctx) != nil {
		if caller.Err() == nil {
			f.unreachable.Store(true)
		}
		return errNoLeader
	}
	f.unreachable.Store(false)
	for _, slot := range slots {
		behind := f.cfg.Replicas.Await(ctx, slot, f.cfg.Journal.Head(slot).Sequence)
		if behind == nil {
			raise(&f.slots[slot].confirmed, asked)
		}
		f.slots[slot].lagging.Store(behind != nil && caller.Err() == nil)
		err = cmp.Or(err, behind)
	}
	return err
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

func (s freshnessServer) Acknowledge(_ context.Context, request *wire.AcknowledgeRequest) (*wire.Empty, error) {
	s.freshener.Acknowledge(int(request.Slot), request.Sequence)
	return new(wire.Empty), nil
}
