package actors

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/journal"
)

// progress is how far a replica has come in its slot's journal. The actor writes it, and anybody may read it.
type progress struct {
	lineage atomic.Uint64
	// committed runs ahead of applied while the owner applies a batch, part of which readers can already see.
	committed atomic.Uint64
	applied   atomic.Uint64

	mu sync.Mutex
	// advanced is closed by the next advance. It is nil while nobody waits.
	advanced chan struct{}
}

// advance tells readers that the state shows a position.
func (p *progress) advance(at journal.Position) {
	p.lineage.Store(at.Lineage)
	p.committed.Store(at.Sequence)
	p.applied.Store(at.Sequence)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.advanced != nil {
		close(p.advanced)
		p.advanced = nil
	}
}

// reached reports whether the state shows a sequence. If it does not, the channel is closed at the next advance.
func (p *progress) reached(sequence uint64) (bool, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	reached := p.applied.Load() >= sequence
	if !reached && p.advanced == nil {
		p.advanced = make(chan struct{})
	}
	return reached, p.advanced
}

// Applied returns the sequence that this node's replica of a slot shows.
func (rs *Replicas) Applied(slot int) uint64 { return rs.bySlot[slot].progress.applied.Load() }

// Committed returns how far this node knows a slot's journal to reach.
func (rs *Replicas) Committed(slot int) journal.Position {
	p := &rs.bySlot[slot].progress
	return journal.Position{Lineage: p.lineage.Load(), Sequence: p.committed.Load()}
}

// AwaitChange returns once this node's replica of a slot has moved beyond a sequence, or after the timeout.
func (rs *Replicas) AwaitChange(slot int, beyond uint64, timeout time.Duration) {
	reached, advanced := rs.bySlot[slot].progress.reached(beyond + 1)
	if reached {
		return
	}
	select {
	case <-advanced:
	case <-rs.cfg.Env.Clock.After(timeout):
	}
}
