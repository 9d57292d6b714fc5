package ranking

import (
	"bytes"
	"cmp"
	"iter"
)

// cursor walks entries in order. Its leaf is nil past the end.
type cursor struct {
	leaf   *leaf
	pos    int
	chunks chunks
	next   func() *leaf
}

func (c *cursor) item() Item { return c.leaf.item(c.pos, c.chunks) }

func (c *cursor) advance() {
	c.pos++
	if c.pos == c.leaf.len() {
		c.leaf = c.next()
		c.pos = 0
	}
}

// before compares the entries of two cursors that are at the same score and tie time.
func (c *cursor) before(other *cursor) bool {
	a, b := c.item(), other.item()
	return cmp.Or(bytes.Compare(a.Tail, b.Tail), bytes.Compare(a.Member, b.Member)) < 0
}

// cursor starts at entry number pos.
func (x *Index) cursor(pos int) cursor {
	if pos >= x.Len() {
		return cursor{}
	}
	if x.tree == nil {
		return cursor{x.only, pos, x.chunks(), func() *leaf { return nil }}
	}
	ordinal, pos := x.tree.counts.locate(pos)
	b := x.tree.branchAt(ordinal)
	i := b.leafAt(pos)
	return cursor{b.leaves[i], pos - int(b.before[i]), x.chunks(), func() *leaf {
		i++
		if i == b.n {
			b = x.tree.branchAt(b.ordinal + 1)
			i = 0
			if b == nil {
				return nil
			}
		}
		return b.leaves[i]
	}}
}

// Scan yields the entries of all the views in one order, and uses the views up.
func Scan(views ...*View) iter.Seq[Item] {
	cursors := make([]cursor, len(views))
	for i, v := range views {
		cursors[i] = v.cursor()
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
				merger.Add(i, c.leaf.scores[c.pos], c.leaf.ties[c.pos])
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
				merger.Advance(c.leaf.scores[c.pos], c.leaf.ties[c.pos])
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
