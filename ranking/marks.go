package ranking

// SetMark gives a member a number that stays with them as they move, until they are deleted. It costs 4 bytes for
// each entry of a leaf that has any. It does nothing for a member who is not in the index.
func (x *Index) SetMark(member string, mark uint32) {
	before := x.Bytes()
	x.setMark(member, mark)
	x.meter.Add(x.Bytes() - before)
}

func (x *Index) setMark(member string, mark uint32) {
	l, pos := x.find(member)
	if l == nil || l.mark(pos) == mark {
		return
	}
	x.ensureExtras().marked = true
	l = x.ownLeaf(l)
	l.ensureMarks()
	(*l.marks)[pos] = mark
}

func (l *leaf) mark(pos int) uint32 {
	if l.marks == nil {
		return 0
	}
	return (*l.marks)[pos]
}

func (l *leaf) ensureMarks() {
	if l.marks == nil {
		l.marks = new(make([]uint32, l.len(), cap(l.refs)))
	}
}
