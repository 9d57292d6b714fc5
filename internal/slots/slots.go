// Package slots is a pointer-free hash table of 32-bit references, at about 7 bytes each.
//
// The caller keeps the keys: it says which reference matches, and gives a reference's hash when the table grows.
package slots

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
)

const (
	// lineSlots fill one cache line of lineBytes.
	lineSlots = 12
	lineBytes = 64
	// A table of more than splitAt references has manyParts, which grow one at a time, so no change waits long.
	splitAt   = 1 << 14
	manyParts = 64
)

// HashOf returns the hash under which a reference was added. All 64 bits must be well mixed.
type HashOf func(ref uint32) uint64

// Table is at most seven eighths full. The zero value is empty.
type Table struct {
	// parts has no, one or manyParts elements.
	parts        []part
	count, lines int
}

// part probes from a reference's home line to the following ones.
type part struct {
	lines []line
	count int
}

type line struct {
	// tags has a byte of each slot's hash, or 0 for a free slot.
	tags [lineSlots]byte
	// passed counts the references that went on to a later line, as this one was full.
	passed uint32
	refs   [lineSlots]uint32
}

// A hash gives the tag by its lowest byte, the part by the next, and the line by its high half.
func tagOf(hash uint64) byte { return max(byte(hash), 1) }

func (t *Table) partOf(hash uint64) *part { return &t.parts[int(hash>>8)&(len(t.parts)-1)] }

func (p *part) home(hash uint64) int { return int(hash >> 32 * uint64(len(p.lines)) >> 32) }

func (p *part) next(i int) int {
	if i+1 == len(p.lines) {
		return 0
	}
	return i + 1
}

// withTag returns a bit for each slot that has a tag. It compares eight bytes at a time.
func (l *line) withTag(tag byte) uint32 {
	const ones, low7, gather = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f, 0x0102040810204080
	equalBytes := func(tags uint64) uint32 {
		differences := tags ^ ones*uint64(tag)
		isZero := ^(differences&low7 + low7 | differences) >> 7 & ones
		return uint32(isZero * gather >> 56)
	}
	return equalBytes(binary.LittleEndian.Uint64(l.tags[:])) | equalBytes(binary.LittleEndian.Uint64(l.tags[4:]))<<4
}

// Find returns the reference stored under hash that match accepts.
func (t *Table) Find(hash uint64, match func(ref uint32) bool) (uint32, bool) {
	if t.count == 0 {
		return 0, false
	}
	p := t.partOf(hash)
	i := p.home(hash)
	for range p.lines {
		l := &p.lines[i]
		for found := l.withTag(tagOf(hash)); found != 0; found &= found - 1 {
			if ref := l.refs[bits.TrailingZeros32(found)]; match(ref) {
				return ref, true
			}
		}
		if l.passed == 0 {
			break
		}
		i = p.next(i)
	}
	return 0, false
}

// Touch reads the line at which a search for a hash begins, so that it is in the cache. The result means nothing.
func (t *Table) Touch(hash uint64) byte {
	if t.count == 0 {
		return 0
	}
	p := t.partOf(hash)
	return p.lines[p.home(hash)].tags[0]
}

// Add stores a reference that is not in the table.
func (t *Table) Add(hash uint64, ref uint32, hashOf HashOf) {
	if t.parts == nil || len(t.parts) == 1 && t.count == splitAt {
		t.Reserve(t.count+1, hashOf)
	}
	p := t.partOf(hash)
	if p.count >= len(p.lines)*lineSlots*7/8 {
		t.resize(p, p.count+p.count/5, hashOf)
	}
	p.place(hash, ref)
	t.count++
}

// Remove deletes a reference that is in the table.
func (t *Table) Remove(hash uint64, ref uint32, hashOf HashOf) {
	p := t.partOf(hash)
	p.remove(hash, ref)
	t.count--
	if p.count < len(p.lines)*lineSlots/8 && len(p.lines) > 2 {
		t.resize(p, 2*p.count, hashOf)
	}
}

// Bytes is the table's memory.
func (t *Table) Bytes() int { return t.lines * lineBytes }

// Reserve makes room for n references in all.
func (t *Table) Reserve(n int, hashOf HashOf) {
	parts := max(len(t.parts), 1)
	if n > splitAt {
		parts = manyParts
	}
	each := n / parts
	each += each / 32 // The parts do not fill evenly.
	if parts == len(t.parts) {
		for i := range t.parts {
			if linesFor(each) > len(t.parts[i].lines) {
				t.resize(&t.parts[i], each, hashOf)
			}
		}
		return
	}
	old := t.parts
	*t = Table{parts: make([]part, parts)}
	for i := range t.parts {
		t.resize(&t.parts[i], each, hashOf)
	}
	for i := range old {
		old[i].each(hashOf, func(hash uint64, ref uint32) { t.Add(hash, ref, hashOf) })
	}
}

func linesFor(references int) int { return references*8/7/lineSlots + 1 }

func (t *Table) resize(p *part, references int, hashOf HashOf) {
	old := *p
	lines := slices.Grow([]line(nil), linesFor(references))
	*p = part{lines: lines[:cap(lines)]} // The allocator rounds the size up.
	t.lines += len(p.lines) - len(old.lines)
	old.each(hashOf, p.place)
}

// each hashes a line's references together, so that the reads of their keys overlap.
func (p *part) each(hashOf HashOf, take func(hash uint64, ref uint32)) {
	var hashes [lineSlots]uint64
	for i := range p.lines {
		l := &p.lines[i]
		used := l.withTag(0) ^ (1<<lineSlots - 1)
		for left := used; left != 0; left &= left - 1 {
			slot := bits.TrailingZeros32(left)
			hashes[slot] = hashOf(l.refs[slot])
		}
		for left := used; left != 0; left &= left - 1 {
			slot := bits.TrailingZeros32(left)
			take(hashes[slot], l.refs[slot])
		}
	}
}

func (p *part) place(hash uint64, ref uint32) {
	p.count++
	for i := p.home(hash); ; i = p.next(i) {
		l := &p.lines[i]
		if free := l.withTag(0); free != 0 {
			slot := bits.TrailingZeros32(free)
			l.tags[slot] = tagOf(hash)
			l.refs[slot] = ref
			return
		}
		l.passed++
	}
}

func (p *part) remove(hash uint64, ref uint32) {
	p.count--
	for i := p.home(hash); ; i = p.next(i) {
		l := &p.lines[i]
		for found := l.withTag(tagOf(hash)); found != 0; found &= found - 1 {
			if slot := bits.TrailingZeros32(found); l.refs[slot] == ref {
				l.tags[slot] = 0
				return
			}
		}
		if l.passed == 0 {
			panic(fmt.Sprintf("slots: reference %d is not stored under hash %#x", ref, hash))
		}
		l.passed--
	}
}
