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

// Read calls read with every shard held still, so it should be quick.
func (n *Node) Read(def *board.Definition, read func(board.Reader)) error {
	if err := n.hold(func(states []*board.State) { read(board.NewReader(def, states)) }); err != nil {
		return err
	}
	return n.stillThere(def)
}

// hold locks the shards in order. A writer holds only one, so there is no cycle.
func (n *Node) hold(use func([]*board.State)) error {
	states := make([]*board.State, 0, len(n.shards))
	defer func() {
		for _, s := range n.shards[:len(states)] {
			s.mu.RUnlock()
		}
	}()
	for _, s := range n.shards {
		s.mu.RLock()
		if states = append(states, s.data); s.data == nil {
			return s.unreadable()
		}
	}
	use(states)
	return nil
}

func (s *shard) unreadable() error {
	return problem.New(problem.Unavailable, "%s is not loaded, and no answer is given from the other shards alone", s.log.Name())
}

// Export is a whole board, each shard as of one moment. Writes go on while it is read.
type Export struct {
	Total int
	// Entries can be ranged over once.
	Entries iter.Seq[board.Entry]

	closers []func()
}

// Close must be called, and is safe to repeat.
func (e *Export) Close() {
	for _, release := range e.closers {
		release()
	}
	e.closers = nil
}

// Export begins an export.
func (n *Node) Export(def *board.Definition) (_ *Export, err error) {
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
	for _, s := range n.shards {
		v, err := s.openView(def.Incarnation)
		if err != nil {
			return nil, err
		}
		if v != nil {
			views, e.Total, e.closers = append(views, v), e.Total+v.Len(), append(e.closers, func() { s.closeView(v) })
		}
	}
	e.Entries = board.Export(def, views)
	return e, n.stillThere(def)
}

// stillThere follows a read: the shards drop a deleted board one by one, so the read may have
// found only some of it.
func (n *Node) stillThere(def *board.Definition) error {
	catalog := n.Catalog()
	if catalog == nil {
		return errCatalogLoading
	}
	if _, gone := catalog.Current(def); gone != nil {
		return gone
	}
	return nil
}

func (s *shard) openView(incarnation board.Incarnation) (*ranking.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.data == nil {
		return nil, s.unreadable()
	}
	return s.data.View(incarnation), nil
}

func (s *shard) closeView(v *ranking.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v.Close()
}

// Hidden returns up to limit hidden members in order, starting after the given one.
func (n *Node) Hidden(after string, limit int) (hides []*pb.Hide, _ error) {
	err := n.hold(func(states []*board.State) {
		for _, state := range states {
			end := len(hides) + limit
			for h := range state.HiddenAfter(after) {
				if hides = append(hides, h); len(hides) == end {
					break
				}
			}
		}
	})
	slices.SortFunc(hides, func(a, b *pb.Hide) int { return strings.Compare(a.Member, b.Member) })
	return hides[:min(limit, len(hides))], err
}
