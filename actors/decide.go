package actors

import (
	"context"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
)

// Decider works out a batch that does not come from events, such as an erasure or the closing of a period.
type Decider interface {
	// Decide adds the changes to a draft. It runs in the shard's actor, so it should be quick. If it returns
	// an error, nothing is journaled.
	Decide(draft *shard.Draft, boards *catalog.Catalog) error
}

// DeciderFunc makes a function a Decider.
type DeciderFunc func(draft *shard.Draft, boards *catalog.Catalog) error

// Decide calls the function.
func (f DeciderFunc) Decide(draft *shard.Draft, boards *catalog.Catalog) error {
	return f(draft, boards)
}

// Decide has a shard's owner journal the decider's batch, between two batches of events, and returns once
// that batch has been applied. If the decider changes nothing, nothing is journaled, and success then does
// not prove that this node is still the owner.
func (ss *Shards) Decide(number int, decider Decider) error {
	s := ss.byNumber[number]
	// The context never ends, because the decider must not run after Decide has returned.
	_, err := s.slot.decide(context.Background(), shardDecider{shard: s, decider: decider})
	return err
}

type shardDecider struct {
	shard   *shardMachine
	decider Decider
}

func (d shardDecider) propose(*slotActor) (*proposal, error) {
	s := d.shard
	boards, refusal := s.catalog.usable()
	if refusal != nil {
		return nil, refusal
	}
	draft := s.state.Draft(s.cfg.Clock.Settled(), s.idLimit())
	draft.Catalog = boards
	if err := d.decider.Decide(draft, boards); err != nil || draft.Batch() == nil {
		return nil, err
	}
	return s.proposalOf(draft.Batch()), nil
}
