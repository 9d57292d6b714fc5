package ranking

import (
	"bytes"
	"cmp"
	"iter"
	"runtime"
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
	c.moveTo(x.entryAt(pos))
	return c
}

// entryAt returns no leaf past the end. It reads none.
func (x *Index) entryAt(number int) (_ *leaf, pos int) {
	switch {
	case number >= x.Len():
		return nil, 0
	case x.tree == nil:
		return x.only, number
	}
	ordinal, pos := x.tree.counts.locate(number)
	b := x.tree.ordered[ordinal]
	i := b.leafAt(pos)
	return b.leaves[i], pos - int(b.before[i])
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
		// Each entry's record is a cache miss. Entries are chosen some at a time, so that those overlap.
		var chosen [lanes]mergedEntry
		for merger.Len() > 0 {
			count := 0
			for ; count < len(chosen) && merger.Len() > 0; count++ {
				c := &cursors[merger.First()]
				chosen[count] = mergedEntry{c.leaf, c.pos, c.point, &c.chunks}
				c.advance()
				if c.leaf == nil {
					merger.Drop()
				} else {
					merger.Advance(c.point.signed())
				}
			}
			touchRecords(chosen[:count])
			for _, e := range chosen[:count] {
				if !yield(e.leaf.itemAt(e.pos, e.point, *e.chunks)) {
					return
				}
			}
		}
	}
}

type mergedEntry struct {
	leaf   *leaf
	pos    int
	point  point
	chunks *chunks
}

func touchRecords(entries []mergedEntry) {
	var touched byte
	for i := range entries {
		touched += entries[i].chunks.touch(entries[i].leaf.refAt(entries[i].pos))
	}
	runtime.KeepAlive(touched)
}

// All yields the index's entries in order. The index must not change meanwhile.
func (x *Index) All() iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for c := x.cursor(0); c.leaf != nil && yield(c.item()); {
			c.advance()
		}
	}
}
