package actors

import (
	"iter"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/ranking"
)

// MaxExports bounds the exports under way: each can come to hold a copy of its board's leaves.
const MaxExports = 16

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

// Export is a whole board, each shard as of one moment. Writes go on while it is read.
type Export struct {
	Total int
	// Entries can be ranged over once.
	Entries iter.Seq[board.Entry]
	// Err is set if Entries ended early.
	Err error

	closers []func()
}

// OnClose adds to what Close does.
func (e *Export) OnClose(release func()) { e.closers = append(e.closers, release) }

// Close must be called, and is safe to repeat.
func (e *Export) Close() {
	for _, release := range e.closers {
		release()
	}
	e.closers = nil
}

// Export begins an export of some shards.
func (n *Node) Export(t board.Table, shards []int) (_ *Export, err error) {
	e := &Export{closers: []func(){func() { n.exports.Add(-1) }}}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	if n.exports.Add(1) > MaxExports {
		return nil, problem.New(problem.Busy, "the limit of %d exports are under way", MaxExports)
	}
	var views []*ranking.View
	for _, i := range shards {
		s := n.shards[i]
		v, err := s.openView(t)
		if err != nil {
			return nil, err
		}
		if v != nil {
			views, e.Total, e.closers = append(views, v), e.Total+v.Len(), append(e.closers, func() { s.closeView(v) })
		}
	}
	e.Entries = board.Export(t.Def, views)
	return e, n.stillThere(t.Def)
}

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

func (s *shard) openView(t board.Table) (*ranking.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.data == nil {
		return nil, s.unreadable()
	}
	if s.data.Replaced(t.Def) {
		return nil, board.ErrReplaced
	}
	return s.data.View(t), nil
}

func (s *shard) closeView(v *ranking.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v.Close()
}

// Hidden returns up to limit of an entity's hidden members in some shards, in order, after the given one.
func (n *Node) Hidden(shards []int, entity, after string, limit int) (hides []*pb.Hide, _ error) {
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
func FirstHides(hides []*pb.Hide, limit int) []*pb.Hide {
	slices.SortFunc(hides, func(a, b *pb.Hide) int { return strings.Compare(a.Member, b.Member) })
	return hides[:min(limit, len(hides))]
}
