package ranking

import (
	"bytes"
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
	if c.pos++; c.pos == c.leaf.len() {
		c.leaf, c.pos = c.next(), 0
	}
}

func (c *cursor) before(o *cursor) bool {
	if a, b := c.leaf.scores[c.pos], o.leaf.scores[o.pos]; a != b {
		return a < b
	}
	if a, b := c.leaf.ties[c.pos], o.leaf.ties[o.pos]; a != b {
		return a < b
	}
	return bytes.Compare(c.chunks.member(c.leaf.refs[c.pos]), o.chunks.member(o.leaf.refs[o.pos])) < 0
}

// cursor starts at entry number pos.
func (x *Index) cursor(pos int) cursor {
	if pos >= x.Len() {
		return cursor{}
	}
	if x.tree == nil {
		return cursor{x.only, pos, x.records.chunks, func() *leaf { return nil }}
	}
	ordinal, pos := x.tree.counts.locate(pos)
	b := x.tree.branchAt(ordinal)
	i := b.leafAt(pos)
	return cursor{b.leaves[i], pos - int(b.before[i]), x.records.chunks, func() *leaf {
		if i++; i == b.n {
			if b, i = x.tree.branchAt(b.ordinal+1), 0; b == nil {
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
		heap := make([]*cursor, 0, len(cursors))
		for i := range cursors {
			if cursors[i].leaf != nil {
				heap = append(heap, &cursors[i])
			}
		}
		for i := len(heap)/2 - 1; i >= 0; i-- {
			siftDown(heap, i)
		}
		for len(heap) > 0 && yield(heap[0].item()) {
			if heap[0].advance(); heap[0].leaf == nil {
				heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
			}
			siftDown(heap, 0)
		}
	}
}

func siftDown(heap []*cursor, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
