package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/wire"
)

const (
	// freshFor is how long after an owner vouched for a copy it counts as not stale.
	freshFor = time.Second
	// How long a read waits for an owner's word before it is answered stale or, if strong, refused.
	confirmTimeout = time.Second
	strongTimeout  = 3 * time.Second
	leasesTimeout  = 250 * time.Millisecond
)

// slot is what this node knows of a slot besides its copy.
type slot struct {
	born time.Time
	// acknowledged is the highest sequence of a write answered through this node.
	acknowledged atomic.Uint64
	// confirmed is when the copy was last known to have every acknowledged write, counted from born.
	confirmed atomic.Uint64
	// failing lets reads go on at once, stale, while confirming is retried in the background.
	failing        atomic.Bool
	latest, strong rounds
	abroad         atomic.Pointer[[]heard] // the owner's word

	busy  atomic.Bool // a step of balancing is under way
	owned time.Time   // when balancing last saw an owner
}

func (s *slot) acknowledge(sequence uint64) { raise(&s.acknowledged, sequence) }

func (s *slot) confirm(at time.Time) { raise(&s.confirmed, uint64(at.Sub(s.born))) }

func (s *slot) confirmedAt() time.Time { return s.born.Add(time.Duration(s.confirmed.Load())) }

func raise(value *atomic.Uint64, to uint64) {
	for old := value.Load(); old < to && !value.CompareAndSwap(old, to); {
		old = value.Load()
	}
}

// rounds runs one round at a time. Whoever joins gets one that begins after they came, and shares
// it with all who came meanwhile.
type rounds struct {
	mu      sync.Mutex
	running bool
	next    *round
}

type round struct {
	done chan struct{}
	err  error
}

func (r *round) wait() error {
	<-r.done
	return r.err
}

func (r *rounds) join(run func() error) *round {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
	}
	if !r.running {
		r.running = true
		go func() {
			for current := r.take(); current != nil; current = r.take() {
				current.err = run()
				close(current.done)
			}
		}()
	}
	return r.next
}

func (r *rounds) take() (next *round) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, r.next = r.next, nil
	r.running = next != nil
	return next
}

func (r *rounds) idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.running
}

// confirm asks a slot's owner how far it is, and brings this node's copy that far.
func (r *Region) confirm(i int, strong bool) *round {
	s, kind, timeout := r.slots[i], &r.slots[i].latest, confirmTimeout
	if strong {
		kind, timeout = &s.strong, strongTimeout
	}
	return kind.join(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		asked := time.Now()
		reply, err := r.askOwner(ctx, &wire.Call{Slot: uint32(i), Body: &wire.Call_Confirm{Confirm: strong}}, timeout)
		if err == nil {
			err = r.node.Await(ctx, i, positionOf(reply.Position))
		}
		if s.failing.Store(err != nil && r.node.Role(i) != wire.Role_ROLE_ABSENT); err != nil {
			return unavailable("cannot confirm that this node's copy of %s is current: %v", r.slotName(i), err)
		}
		s.confirm(asked)
		return nil
	})
}

func (r *Region) leases() (held []*wire.Lease) {
	now := time.Now()
	for i := range r.slots {
		if r.node.Leased(i, now) {
			at := r.node.Committed(i)
			held = append(held, &wire.Lease{Slot: uint32(i), Lineage: at.Lineage, Sequence: at.Sequence})
		}
	}
	return held
}

// glance confirms, in one call that all readers share, each of a peer's slots whose lease it holds
// and whose copy here is as far. It waits for nothing, so a stalled slot holds no other up.
func (r *Region) glance(p *peer) *round {
	return p.leases.join(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), leasesTimeout)
		defer cancel()
		asked := time.Now()
		reply, err := r.ask(ctx, p, &wire.Call{Body: &wire.Call_Leases{Leases: new(wire.Empty)}})
		for _, lease := range reply.GetLeases() {
			i := int(lease.Slot)
			if applied, _ := r.node.Applied(i); applied >= lease.Sequence && r.node.Committed(i).Lineage == lease.Lineage {
				r.slots[i].confirm(asked)
			}
		}
		return err
	})
}

// confirmAll returns when each slot has been confirmed since a time, or has failed to be.
func (r *Region) confirmAll(slots []int, since time.Time, strong bool) (err error) {
	var waits []*round
	for _, i := range slots {
		if owner, _ := r.ownerOf(i); !strong && owner != nil && owner != here {
			waits = append(waits, r.glance(owner))
		}
	}
	for _, w := range waits {
		_ = w.wait() // what a glance misses is asked for below
	}
	waits = waits[:0]
	for _, i := range slots {
		if strong || r.slots[i].confirmedAt().Before(since) {
			waits = append(waits, r.confirm(i, strong))
		}
	}
	for _, w := range waits {
		err = cmp.Or(w.wait(), err)
	}
	return err
}

// current reports that the copy has every acknowledged write, as this node holds the lease.
func (r *Region) current(i int, now time.Time) bool {
	if !r.node.Leased(i, now) {
		return false
	}
	_, settled := r.node.Applied(i)
	return settled
}

// Need says how fresh a read must be. By default it shows every write acknowledged through this
// node, and all others after a second.
type Need struct {
	// Strong has it show every acknowledged write, by the journal's word, or fail.
	Strong bool
	// Members must show their last acknowledged write.
	Members []string
	// Global reads all regions' scores combined.
	Global bool
	// Period is an id, "previous", or empty for the current one.
	Period string
}

// Freshness says how fresh a read is.
type Freshness struct {
	// AsOf is a time up to which it shows every acknowledged write.
	AsOf  time.Time
	Stale bool
}

func (f *Freshness) join(o Freshness) {
	if f.Stale = f.Stale || o.Stale; o.AsOf.Before(f.AsOf) {
		f.AsOf = o.AsOf
	}
}

// freshen readies this node's copies of some slots for a read. Those in latest must have every
// acknowledged write.
func (r *Region) freshen(slots, latest []int, strong bool) (Freshness, error) {
	now := time.Now()
	f := Freshness{AsOf: now}
	if r.net == nil {
		return f, nil
	}
	var needed []int
	for _, i := range slots {
		if !strong && r.current(i, now) {
			continue
		}
		s := r.slots[i]
		vouched := Freshness{AsOf: s.confirmedAt()}
		age := now.Sub(vouched.AsOf)
		applied, settled := r.node.Applied(i)
		switch {
		case !strong && s.failing.Load():
			vouched.Stale = true
		case strong || age >= freshFor || s.confirmed.Load() == 0 || !settled || applied < s.acknowledged.Load() || slices.Contains(latest, i):
			needed = append(needed, i)
			continue
		case age >= freshFor/2 && s.latest.idle():
			r.confirm(i, false)
		}
		f.join(vouched)
	}
	if err := r.confirmAll(needed, now, strong); err != nil && strong {
		return f, err
	}
	for _, i := range needed {
		if at := r.slots[i].confirmedAt(); at.Before(now) {
			f.join(Freshness{at, true})
		}
	}
	return f, nil
}
