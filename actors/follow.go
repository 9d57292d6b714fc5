package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// maxBacklog bounds the announcements in a mailbox. What is dropped is read from the journal.
	maxBacklog = 8 << 20
	// announcementDelay is how long a message may take to be announced before it is fetched.
	announcementDelay = 30 * time.Millisecond
)

// following is how far a keeper's copy has come.
type following struct {
	lineage atomic.Uint64
	// committed runs ahead of applied while the owner applies a batch, part of which readers can see.
	committed, applied atomic.Uint64

	backlog    atomic.Int64
	wanted     atomic.Uint64
	catchingUp atomic.Bool
	unlisten   func()

	movedMu sync.Mutex
	moved   chan struct{} // closed when applied next changes; nil while nobody waits
}

// Load makes this node a standby of a slot that it has no copy of.
func (n *Node) Load(ctx context.Context, slot int) error {
	k := n.keepers[slot]
	return k.do(ctx, func() error { return k.load(false) })
}

func (k *keeper) load(salvage bool) (err error) {
	if k.Role() != wire.Role_ROLE_ABSENT {
		return nil
	}
	if !k.node.cfg.Alone {
		k.unlisten, err = k.log.Listen(func(a journal.Announcement) {
			if k.backlog.Load() < maxBacklog {
				k.backlog.Add(int64(a.Bytes()))
				k.send(a)
			}
		})
	}
	if err == nil {
		err = k.state.rebuild(k.node.ctx, salvage)
	}
	if err != nil {
		k.unload("cannot be loaded: " + err.Error())
		return err
	}
	k.advance()
	if k.standBy(); k.node.cfg.Alone {
		k.become(wire.Role_ROLE_OWNER, "")
		k.state.owned()
		k.drain() // journals what expired while the node was down
	}
	return nil
}

// Unload frees a standby's copy.
func (n *Node) Unload(ctx context.Context, slot int) error {
	k := n.keepers[slot]
	return k.do(ctx, func() error {
		if k.Role() == wire.Role_ROLE_STANDBY && k.unsettled == nil {
			k.unload("is not loaded")
		}
		return nil
	})
}

// Rebuild throws a copy away, to be loaded again from the journal.
func (n *Node) Rebuild(ctx context.Context, slot int, cause error) error {
	k := n.keepers[slot]
	return k.do(ctx, func() error {
		k.lose(cause)
		return nil
	})
}

func (k *keeper) unload(words string) {
	k.become(wire.Role_ROLE_ABSENT, words)
	k.unsettled = nil
	k.stopListening()
	k.state.withdraw()
	k.applied.Store(0)
	k.wanted.Store(0)
}

func (k *keeper) stopListening() {
	if k.unlisten != nil {
		k.unlisten()
		k.unlisten = nil
	}
}

// advance tells readers how far the state has come.
func (k *keeper) advance() {
	at := k.log.Point()
	k.lineage.Store(at.Lineage)
	k.committed.Store(at.Sequence)
	k.applied.Store(at.Sequence)
	k.movedMu.Lock()
	defer k.movedMu.Unlock()
	if k.moved != nil {
		close(k.moved)
		k.moved = nil
	}
}

func (k *keeper) hear(a journal.Announcement) {
	k.backlog.Add(-int64(a.Bytes()))
	k.follow(a.Position, func() error { return k.log.Follow(k.node.ctx, a, k.state.replay) })
}

func (k *keeper) catchUp(through uint64) {
	at := journal.Position{Lineage: k.lineage.Load(), Sequence: through}
	k.follow(at, func() error { return k.log.CatchUp(k.node.ctx, through, k.state.replay) })
}

// follow moves towards a position that another node has reached. If the journal cannot be read
// now, the copy stays as it is, for stale reads.
func (k *keeper) follow(to journal.Position, move func() error) {
	at := k.log.Point()
	if k.Role() == wire.Role_ROLE_ABSENT || k.unsettled != nil || to.Lineage == at.Lineage && to.Sequence <= at.Sequence {
		return
	}
	if k.Role() == wire.Role_ROLE_OWNER {
		k.depose()
		k.state.refuse(k.fault.Load())
	}
	if !k.loseIfDamaged(move()) {
		k.advance()
	}
}

func (k *keeper) loseIfDamaged(err error) bool {
	if journal.IsDamage(err) {
		k.lose(err)
	}
	return journal.IsDamage(err)
}

// Applied is the sequence that this node's copy of a slot shows, and whether it is all that the
// node has committed.
func (n *Node) Applied(slot int) (sequence uint64, settled bool) {
	k := n.keepers[slot]
	committed := k.committed.Load()
	sequence = k.applied.Load()
	return sequence, sequence >= committed
}

// CatchUp has a copy read the journal up to a sequence that another node has reached. It does not wait.
func (n *Node) CatchUp(slot int, through uint64) {
	k := n.keepers[slot]
	if through <= k.committed.Load() || k.Role() == wire.Role_ROLE_ABSENT {
		return
	}
	if k.wanted.Store(through); k.catchingUp.CompareAndSwap(false, true) {
		k.send(enqueue(func() {
			k.catchingUp.Store(false)
			k.catchUp(k.wanted.Load())
		}))
	}
}

// Sync returns once a copy has dealt with all that it was sent before.
func (n *Node) Sync(ctx context.Context, slot int) error {
	return n.keepers[slot].do(ctx, func() error { return nil })
}

// reached reports that the copy shows a sequence, or else returns what is closed when it next moves.
func (k *keeper) reached(sequence uint64) (bool, <-chan struct{}) {
	k.movedMu.Lock()
	defer k.movedMu.Unlock()
	reached := k.applied.Load() >= sequence
	if !reached && k.moved == nil {
		k.moved = make(chan struct{})
	}
	return reached, k.moved
}

// AwaitChange returns once this node's copy of a slot has moved beyond a sequence, or after a while.
func (n *Node) AwaitChange(slot int, beyond uint64, limit time.Duration) {
	if reached, moved := n.keepers[slot].reached(beyond + 1); !reached {
		select {
		case <-moved:
		case <-time.After(limit):
		}
	}
}

// Await returns once this node's copy shows a position.
func (n *Node) Await(ctx context.Context, slot int, at journal.Position) error {
	k := n.keepers[slot]
	for {
		reached, moved := k.reached(at.Sequence)
		switch {
		case k.Role() == wire.Role_ROLE_ABSENT:
			return k.unreadable()
		case k.lineage.Load() != at.Lineage:
			return errors.Join(k.unreadable(), n.Rebuild(ctx, slot, errors.New("its owner has another lineage")))
		case reached:
			return nil
		}
		select {
		case <-moved:
		case <-time.After(announcementDelay):
			n.CatchUp(slot, at.Sequence)
		case <-ctx.Done():
			return problem.New(problem.Unavailable, "this node's copy of %s is behind", k.log.Name())
		}
	}
}

func (k *keeper) unreadable() error {
	return problem.New(problem.Unavailable, "%s is not loaded, and no answer is given from the other shards alone", k.log.Name())
}
