package ranking

import "slices"

// compact keeps freed records to about a fifth of the arena. It moves one chunk's records at most, and that
// gains more than any one change frees, so no change waits long and the waste stays bounded.
func (x *Index) compact() {
	switch {
	case !x.records.wasteful():
	case x.records.many == nil:
		x.rebuild()
	default:
		x.emptyChunk(x.records.sparseChunk())
	}
}

func (x *Index) emptyChunk(chunk int) {
	for old := range x.records.live(chunk) {
		x.relocate(old)
	}
	x.records.dropChunk(chunk)
	x.pins.retain(chunkBytes, 0, x.epoch)
}

// relocate copies a record to the current chunk, and points its leaf and the member table there.
func (x *Index) relocate(old ref) {
	member := string(x.records.chunks.member(old))
	var l *leaf
	if x.tree == nil {
		x.only = x.writable(x.only)
		l = x.only
	} else {
		l = x.tree.leaves[x.records.chunks.leaf(old)]
		l = x.own(l.branch, slices.Index(l.branch.leaves[:l.branch.n], l))
		x.tree.members.Remove(hashOf(member), old)
	}
	moved := x.remember(member, x.records.chunks.meta(old))
	x.records.chunks.setLeaf(moved, l.id)
	l.refs[slices.Index(l.refs, old)] = moved
}

// rebuild moves all members into fresh storage. Open views keep the old.
func (x *Index) rebuild() {
	var items []Item
	for c := x.cursor(0); c.leaf != nil; c.advance() {
		items = append(items, c.item())
	}
	x.pins.retain(x.Bytes(), 0, x.epoch)
	*x = Index{meter: x.meter}
	for _, it := range items {
		x.set(it.Key(), it.Meta)
	}
}
