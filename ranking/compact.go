package ranking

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

// relocate copies a record to the current chunk, and points its leaf, its subsets and the member table there.
func (x *Index) relocate(old ref) {
	l, pos := x.locate(old)
	l = x.ownLeaf(l)
	item := l.item(pos, x.records.chunks)
	key := item.Key()
	moved := x.remember(key, item.Meta)
	if x.tree != nil {
		x.tree.members.Remove(hashOf(key.Member), old, x.hashOfRecord)
		x.tellRecords(l, entry{ref: moved})
	}
	l.setRef(pos, moved)
	x.subsets().move(key, old, key, moved)
}

// rebuild moves all members into fresh storage. Open views keep the old.
func (x *Index) rebuild() {
	var items []Item
	for c := x.cursor(0); c.leaf != nil; c.advance() {
		items = append(items, c.item())
	}
	x.pins.retain(x.Bytes(), 0, x.epoch)
	divided := x.subsets()
	*x = Index{meter: x.meter}
	if divided != nil {
		x.DivideBy(divided.labelsOf)
	}
	for _, it := range items {
		x.set(it.Key(), it.Meta)
		if it.Mark != 0 {
			x.setMark(string(it.Member), it.Mark)
		}
	}
}
