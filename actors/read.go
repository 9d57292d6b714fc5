package actors

import (
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// Read calls read with some shards held still, so it should be quick. They must be in order.
func (n *Node) Read(t board.Table, shards []int, read func(board.Reader)) error {
	var outdated bool
	err := n.Hold(shards, func(states []*board.State) {
		r := board.NewReader(t, states)
		if outdated = r.Outdated(); !outdated {
			read(r)
		}
	})
	if err != nil {
		return err
	} else if outdated {
		return board.ErrReplaced
	}
	return n.stillThere(t.Def)
}

// Hold locks some shards, in order; a writer holds only one, so there is no cycle. The states of
// the others are nil.
func (n *Node) Hold(shards []int, use func([]*board.State)) error {
	states, held := make([]*board.State, len(n.shards)), 0
	defer func() {
		for _, i := range shards[:held] {
			n.shards[i].mu.RUnlock()
		}
	}()
	for _, i := range shards {
		s := n.shards[i]
		s.mu.RLock()
		if states[i], held = s.data, held+1; s.data == nil {
			return s.unreadable()
		}
	}
	use(states)
	return nil
}

// AllShards lists every shard. It must not be changed.
func (n *Node) AllShards() []int { return n.all }

// stillThere follows a read: the shards drop a deleted board one by one, so the read may have
// found only some of it. An empty definition stands for a read of what all boards share.
func (n *Node) stillThere(def *board.Definition) error {
	if def.GetIncarnation() == 0 {
		return nil
	}
	catalog, refusal := n.usableCatalog()
	if refusal == nil {
		_, refusal = catalog.Current(def)
	}
	return asError(refusal)
}

// Hidden returns up to limit of an entity's hidden members in some shards, in order, after the given one.
func (n *Node) Hidden(shards []int, entity, after string, limit int) (hides []*stored.Hide, _ error) {
	err := n.Hold(shards, func(states []*board.State) {
		for _, i := range shards {
			end := len(hides) + limit
			for h := range states[i].HiddenAs(entity, after) {
				if hides = append(hides, h); len(hides) == end {
					break
				}
			}
		}
	})
	return FirstHides(hides, limit), err
}

// FirstHides sorts hides by member and keeps up to limit.
func FirstHides(hides []*stored.Hide, limit int) []*stored.Hide {
	slices.SortFunc(hides, func(a, b *stored.Hide) int { return strings.Compare(a.Member, b.Member) })
	return hides[:min(limit, len(hides))]
}
