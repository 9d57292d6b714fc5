package actors

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// Decide has a shard's owner work out one batch of its own, between those of events, and returns once
// that is applied. decide runs in the actor, so it should be quick; after its error nothing is journaled.
// The node may have stopped being the owner unless something is.
func (n *Node) Decide(shard int, decide func(*board.Draft, *board.Catalog) error) error {
	s := n.shards[shard]
	// Not the caller's context: decide must not run after this has returned.
	_, err := s.asOwner(context.Background(), func() error {
		catalog, refusal := n.usableCatalog()
		if refusal != nil {
			return refusal
		}
		draft := s.data.Draft(n.cfg.Clock.Settled(), s.idLimit())
		if err := decide(draft, catalog); err != nil || draft.Batch() == nil {
			return err
		}
		return asError(s.commit(s.proposalOf(draft.Batch())))
	})
	return err
}

// Inspect calls look with one shard held still, so it should be quick.
func (n *Node) Inspect(shard int, look func(*board.State)) error {
	s := n.shards[shard]
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.data == nil {
		return s.unreadable()
	}
	look(s.data)
	return nil
}

// Find looks through a whole shard for the ids of some erased members, while writes go on.
func (n *Node) Find(shard int, erased []*stored.Erasure) (map[*stored.Erasure]string, error) {
	s := n.shards[shard]
	var snap *board.Snapshot
	_, err := s.asOwner(context.Background(), func() error {
		snap = s.openSnapshot(s.data)
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer s.closeSnapshot(snap)
	return snap.Find(erased), nil
}
