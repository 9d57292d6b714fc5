package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/pb"
)

const (
	// freshFor is how long after an owner vouched for a copy it counts as not stale.
	freshFor = time.Second
	// How long a read waits for an owner's word before it is answered stale or, if strong, refused.
	confirmTimeout = time.Second
	strongTimeout  = 3 * time.Second
)

// slot is what this node knows of a slot besides its copy.
type slot struct {
	born time.Time
	// acknowledged is the highest sequence of a write answered through this node.
	acknowledged atomic.Uint64
	// confirmed is when the copy was last known to have every acknowledged write, counted from born.
	confirmed atomic.Int64
	// failing lets reads go on at once, stale, while confirming is retried in the background.
	failing        atomic.Bool
	latest, strong rounds

	busy  atomic.Bool // a step of balancing is under way
	owned time.Time   // when balancing last saw an owner
}

func (s *slot) acknowledge(sequence uint64) {
	for old := s.acknowledged.Load(); old < sequence && !s.acknowledged.CompareAndSwap(old, sequence); {
		old = s.acknowledged.Load()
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
		asked := time.Since(s.born)
		reply, err := r.askOwner(ctx, &pb.Call{Slot: uint32(i), Body: &pb.Call_Confirm{Confirm: strong}}, timeout)
		if err == nil {
			err = r.node.Await(ctx, i, positionOf(reply.Position))
		}
		if s.failing.Store(err != nil && r.node.Role(i) != pb.Role_ROLE_ABSENT); err != nil {
			return unavailable("cannot confirm that this node's copy of %s is current: %v", r.slotName(i), err)
		}
		s.confirmed.Store(int64(asked))
		return nil
	})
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
	type awaited struct {
		*round
		slot *slot
	}
	var waits []awaited
	for _, i := range slots {
		if !strong && r.current(i, now) {
			continue
		}
		s := r.slots[i]
		vouched := Freshness{AsOf: s.born.Add(time.Duration(s.confirmed.Load()))}
		age := now.Sub(vouched.AsOf)
		applied, settled := r.node.Applied(i)
		switch {
		case !strong && s.failing.Load():
			vouched.Stale = true
		case strong || age >= freshFor || s.confirmed.Load() == 0 || !settled || applied < s.acknowledged.Load() || slices.Contains(latest, i):
			waits = append(waits, awaited{r.confirm(i, strong), s})
			continue
		case age >= freshFor/2 && s.latest.idle():
			r.confirm(i, false)
		}
		f.join(vouched)
	}
	for _, w := range waits {
		if err := w.wait(); err != nil && strong {
			return f, err
		} else if err != nil {
			f.join(Freshness{w.slot.born.Add(time.Duration(w.slot.confirmed.Load())), true})
		}
	}
	return f, nil
}
