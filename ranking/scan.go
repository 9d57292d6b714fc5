package ranking

import (
	"bytes"
	"cmp"
	"iter"
)

// cursor walks the entries of an index or a view in order. Its leaf is nil past the end.
type cursor struct {
	leaf *leaf
	pos  int
	// point is that of the entry at pos.
	point  point
	chunks chunks
	// The next leaf comes from view or else from tree. Both are nil if there is only one.
	view *View
	tree *tree
}

func (c *cursor) item() Item { return c.leaf.itemAt(c.pos, c.point, c.chunks) }

func (c *cursor) moveTo(l *leaf, pos int) {
	c.leaf = l
	c.pos = pos
	if l != nil {
		c.point = l.pointAt(pos)
	}
}

func (c *cursor) advance() {
	switch {
	case c.pos+1 < c.leaf.len():
		c.moveTo(c.leaf, c.pos+1)
	case c.view != nil:
		c.moveTo(c.view.takeLeaf(), 0)
	default:
		c.moveTo(c.tree.leafAfter(c.leaf), 0)
	}
}

// leafAfter returns nil for the last leaf. t is nil for an index with one leaf.
func (t *tree) leafAfter(l *leaf) *leaf {
	if t == nil {
		return nil
	}
	b, i := l.slot()
	if i+1 < b.n {
		return b.leaves[i+1]
	}
	if next := t.branchAt(b.ordinal + 1); next != nil {
		return next.leaves[0]
	}
	return nil
}

// before compares the entries of two cursors that are at the same score and tie time.
func (c *cursor) before(other *cursor) bool {
	a, b := c.item(), other.item()
	return cmp.Or(bytes.Compare(a.Tail, b.Tail), bytes.Compare(a.Member, b.Member)) < 0
}

// cursor starts at entry number pos.
func (x *Index) cursor(pos int) cursor {
	c := cursor{chunks: x.chunks(), tree: x.tree}
	switch {
	case pos >= x.Len():
	case x.tree == nil:
		c.moveTo(x.only, pos)
	default:
		ordinal, pos := x.tree.counts.locate(pos)
		b := x.tree.ordered[ordinal]
		i := b.leafAt(pos)
		c.moveTo(b.leaves[i], pos-int(b.before[i]))
	}
	return c
}

// Scan yields the entries of all the views in one order, and uses the views up.
func Scan(views ...*View) iter.Seq[Item] {
	cursors := make([]cursor, len(views))
	for i, v := range views {
		cursors[i] = cursor{chunks: v.chunks, view: v}
		cursors[i].moveTo(v.takeLeaf(), 0)
	}
	return merge(cursors)
}

func merge(cursors []cursor) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		merger := NewMerger(len(cursors), func(a, b int) bool {
			return cursors[a].before(&cursors[b])
		})
		for i := range cursors {
			if c := &cursors[i]; c.leaf != nil {
				score, tie := c.point.signed()
				merger.Add(i, score, tie)
			}
		}
		for merger.Len() > 0 {
			c := &cursors[merger.First()]
			if !yield(c.item()) {
				return
			}
			c.advance()
			if c.leaf == nil {
				merger.Drop()
			} else {
				merger.Advance(c.point.signed())
			}
		}
	}
}

// All yields the index's entries in order. The index must not change meanwhile.
func (x *Index) All() iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for c := x.cursor(0); c.leaf != nil && yield(c.item()); {
			c.advance()
		}
	}
}
