package ranking

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

const (
	// lineHeads fill a cache line. A leaf has up to that many lines of heads, less one head.
	lineHeads = 16
	leafCap   = lineHeads*lineHeads - 1
	// A leaf under leafThin joins a neighbour if both fit in leafRoomy, which leaves room to insert
	// without splitting again.
	leafThin  = leafCap * 3 / 8
	leafRoomy = leafCap * 13 / 16

	refBytes, markBytes = 4, 4
	// minCapacity lets the last rest be read as 16 bytes.
	minCapacity = 4
)

// leaf is a sorted run of entries. Tie times lie in it beside the scores because real boards are full of ties, and
// fetching one from the record would miss the cache at every step.
type leaf struct {
	// data has arrays of capacity elements each: the heads of the entries' codes, their rests, their refs and, if any
	// entry is marked, their marks. It is hardly larger than the entries need.
	data []byte
	// least and widths are the frame. As two fields they leave no padding.
	least point
	widths
	count, capacity uint8
	epoch           uint32
	// branch and place are nil for the only leaf of a small index.
	branch *branch
	place  *place
}

// place is what a leaf needs in a tree. The two are one cache line each.
type place struct {
	id uint32
	// fences has the last head of each full line, and then the greatest number. So a search reads one line of heads.
	fences [lineHeads - 1]uint32
}

// entry is an entry of a leaf, unpacked.
type entry struct {
	point
	ref  ref
	mark uint32
}

// newTreeLeaf allocates the leaf and its place as one object.
func newTreeLeaf(epoch uint32) *leaf {
	both := new(struct {
		leaf  leaf
		place place
	})
	both.leaf = leaf{epoch: epoch, place: &both.place}
	return &both.leaf
}

func (l *leaf) clone(epoch uint32) *leaf {
	var c *leaf
	if l.place == nil {
		c = new(*l)
	} else {
		c = newTreeLeaf(epoch)
		own := c.place
		*own = *l.place
		*c = *l
		c.place = own
	}
	c.epoch = epoch
	c.data = slices.Clone(l.data[:cap(l.data)])[:len(l.data)]
	return c
}

func (l *leaf) len() int        { return int(l.count) }
func (l *leaf) frame() frame    { return frame{l.least, l.widths} }
func (l *leaf) restBytes() int  { return int(l.restBits() / 8) }
func (l *leaf) restsStart() int { return headBytes * int(l.capacity) }
func (l *leaf) refsStart() int  { return (headBytes + l.restBytes()) * int(l.capacity) }

func (l *leaf) headAt(pos int) uint32 { return binary.LittleEndian.Uint32(l.data[pos*headBytes:]) }
func (l *leaf) refAt(pos int) ref {
	return binary.LittleEndian.Uint32(l.data[l.refsStart()+pos*refBytes:])
}

func (l *leaf) setRef(pos int, r ref) {
	binary.LittleEndian.PutUint32(l.data[l.refsStart()+pos*refBytes:], r)
}

func (l *leaf) pointAt(pos int) point {
	rest := (*[16]byte)(l.data[l.restsStart()+pos*l.restBytes():])
	padded := code{low: binary.LittleEndian.Uint64(rest[:]), high: binary.LittleEndian.Uint64(rest[8:])}
	return l.frame().decode(l.join(l.headAt(pos), padded))
}

func (l *leaf) put(pos int, e entry) {
	c := l.frame().encode(e.point)
	binary.LittleEndian.PutUint32(l.data[pos*headBytes:], l.head(c))
	var rest [16]byte
	binary.LittleEndian.PutUint64(rest[:], c.low)
	binary.LittleEndian.PutUint64(rest[8:], c.high)
	copy(l.data[l.restsStart()+pos*l.restBytes():], rest[:l.restBytes()])
	l.setRef(pos, e.ref)
	if l.hasMarks() {
		l.putMark(pos, e.mark)
	}
}

// positionOf finds a record that is in the leaf.
func (l *leaf) positionOf(r ref) int {
	var wanted [refBytes]byte
	binary.LittleEndian.PutUint32(wanted[:], r)
	refs := l.data[l.refsStart():][:l.len()*refBytes]
	// The search is for the ref's first byte, which the processor can compare with many at once.
	for at := 0; ; at = at&^(refBytes-1) + refBytes {
		at += bytes.IndexByte(refs[at:], wanted[0])
		if pos := at / refBytes; [refBytes]byte(refs[pos*refBytes:]) == wanted {
			return pos
		}
	}
}

func (l *leaf) item(pos int, c chunks) Item { return l.itemAt(pos, l.pointAt(pos), c) }

// itemAt is item for a caller who has the entry's point.
func (l *leaf) itemAt(pos int, p point, c chunks) (it Item) {
	it.Score, it.Tie = p.signed()
	it.Member, it.Tail, it.Meta = c.fields(l.refAt(pos))
	it.Mark = l.mark(pos)
	return it
}

// key takes the member's id from a caller who has it, to spare a copy.
func (l *leaf) key(pos int, c chunks, member string) Key {
	_, tail, _ := c.fields(l.refAt(pos))
	score, tie := l.pointAt(pos).signed()
	return Key{Score: score, Tie: tie, Tail: string(tail), Member: member}
}

// unpack appends the leaf's entries to a list.
func (l *leaf) unpack(entries []entry) []entry {
	for pos := range l.len() {
		entries = append(entries, entry{l.pointAt(pos), l.refAt(pos), l.mark(pos)})
	}
	return entries
}

// pack gives the leaf some entries in the place of its own, in a frame that suits them and with room for some more.
func (l *leaf) pack(entries []entry, room int) {
	least, most := entries[0].point, entries[len(entries)-1].point
	var marks uint32
	for i := range entries {
		least.tie = min(least.tie, entries[i].tie)
		most.tie = max(most.tie, entries[i].tie)
		marks |= entries[i].mark
	}
	f := frameAround(least, most)
	l.least, l.widths = f.least, f.widths
	entryBytes := headBytes + l.restBytes() + refBytes
	if marks != 0 {
		entryBytes += markBytes
	}
	data := slices.Grow([]byte(nil), min(max(len(entries)+room, minCapacity), leafCap)*entryBytes)
	l.capacity = uint8(min(cap(data)/entryBytes, leafCap)) // The allocator rounds the size up.
	l.data = data[:int(l.capacity)*entryBytes]
	l.count = uint8(len(entries))
	for pos := range entries {
		l.put(pos, entries[pos])
	}
	l.setFences(0)
}

// setFences follows a change to the entries from a position on.
func (l *leaf) setFences(from int) {
	if l.place == nil {
		return
	}
	full := l.len() / lineHeads
	for line := from / lineHeads; line < full; line++ {
		l.place.fences[line] = l.headAt(line*lineHeads + lineHeads - 1)
	}
	for line := full; line < len(l.place.fences); line++ {
		l.place.fences[line] = math.MaxUint32
	}
}

// insert needs a leaf of fewer than leafCap entries.
func (l *leaf) insert(pos int, p point, r ref) {
	if l.count == l.capacity || !l.frame().holds(p) {
		l.repackWith(pos, entry{point: p, ref: r})
		return
	}
	l.move(pos+1, pos)
	l.count++
	l.put(pos, entry{point: p, ref: r})
	l.setFences(pos)
}

func (l *leaf) repackWith(pos int, added entry) {
	room := l.len() / 32
	isAtEnd := l.place != nil && (pos == 0 || pos == l.len())
	if isAtEnd && (l.count == l.capacity || l.isRoomy()) {
		room = leafCap // Entries that come in order keep coming to this leaf, until it splits.
	}
	l.pack(slices.Insert(l.unpack(make([]entry, 0, leafCap)), pos, added), room)
}

func (l *leaf) remove(pos int) {
	l.move(pos, pos+1)
	l.count--
	l.setFences(pos)
	if l.count > 0 && l.isRoomy() {
		l.shrink()
	}
}

// isRoomy reports that packing would give the leaf less memory. The allocator's sizes are up to a fifth apart.
func (l *leaf) isRoomy() bool { return int(l.capacity)-l.len() > l.len()/5+2*minCapacity }

// shrink leaves room for the removed entry to come back, or a member who moves within the leaf would have it grown and
// shrunk by turns.
func (l *leaf) shrink() { l.pack(l.unpack(make([]entry, 0, leafCap)), 1) }

// move shifts the entries from one position on to another.
func (l *leaf) move(to, from int) {
	shift := func(start, size int) { copy(l.data[start+to*size:], l.data[start+from*size:start+l.len()*size]) }
	shift(0, headBytes)
	shift(l.restsStart(), l.restBytes())
	shift(l.refsStart(), refBytes)
	if l.hasMarks() {
		shift(l.marksStart(), markBytes)
	}
}

// cutFor chooses where a full leaf splits to admit an entry. Entries that come in order leave fuller leaves behind.
func cutFor(pos int) int {
	switch pos {
	case 0:
		return leafCap - leafRoomy
	case leafCap:
		return leafRoomy
	}
	return leafCap / 2
}
