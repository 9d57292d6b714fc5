package ranking

import "encoding/binary"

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
	l = x.ownLeaf(l)
	if l.hasMarks() {
		l.putMark(pos, mark)
		return
	}
	entries := l.unpack(make([]entry, 0, leafCap))
	entries[pos].mark = mark
	if x.tree == nil {
		l.pack(entries, 0)
		return
	}
	b, i := l.slot()
	x.tree.repack(b, i, entries)
}

func (l *leaf) marksStart() int { return l.refsStart() + refBytes*int(l.capacity) }
func (l *leaf) hasMarks() bool  { return len(l.data) > l.marksStart() }

func (l *leaf) mark(pos int) uint32 {
	if !l.hasMarks() {
		return 0
	}
	return binary.LittleEndian.Uint32(l.data[l.marksStart()+pos*markBytes:])
}

func (l *leaf) putMark(pos int, mark uint32) {
	binary.LittleEndian.PutUint32(l.data[l.marksStart()+pos*markBytes:], mark)
}
