// Package slots is a pointer-free hash table from 32-bit hashes to 32-bit references.
//
// The caller keeps the keys and says which reference matches. Each cell holds its hash,
// so resizing reads no key and runs at the speed of memory.
package slots

import "fmt"

const minCells = 16

// Table uses linear probing and is at most 80% full. The zero value is empty.
type Table struct {
	// A cell holds hash<<32 | reference. A free cell is 0, so hashes are made odd to keep a used cell from being 0.
	cells []uint64
	count int
}

func cell(hash, ref uint32) uint64 { return uint64(hash|1)<<32 | uint64(ref) }

// home returns the index at which the search for a cell starts.
func (t *Table) home(c uint64) int { return int((c >> 32) * uint64(len(t.cells)) >> 32) }

func (t *Table) next(i int) int {
	if i+1 == len(t.cells) {
		return 0
	}
	return i + 1
}

// Find returns the reference stored under hash that match accepts.
func (t *Table) Find(hash uint32, match func(ref uint32) bool) (uint32, bool) {
	if t.count == 0 {
		return 0, false
	}
	want := cell(hash, 0)
	for i := t.home(want); t.cells[i] != 0; i = t.next(i) {
		if c := t.cells[i]; c>>32 == want>>32 && match(uint32(c)) {
			return uint32(c), true
		}
	}
	return 0, false
}

// Add stores a reference that is not in the table.
func (t *Table) Add(hash, ref uint32) {
	if (t.count+1)*5 > len(t.cells)*4 {
		t.resize(len(t.cells) * 3 / 2)
	}
	t.place(cell(hash, ref))
	t.count++
}

// Remove deletes a reference that is in the table.
func (t *Table) Remove(hash, ref uint32) {
	want := cell(hash, ref)
	hole := t.home(want)
	for ; t.cells[hole] != want; hole = t.next(hole) {
		if t.cells[hole] == 0 {
			panic(fmt.Sprintf("slots: reference %d is not stored under hash %#x", ref, hash))
		}
	}
	// Later cells of the probe sequence move back into the hole, so that removals leave no tombstones behind.
	for i := t.next(hole); t.cells[i] != 0; i = t.next(i) {
		if t.distance(t.home(t.cells[i]), i) >= t.distance(hole, i) {
			t.cells[hole] = t.cells[i]
			hole = i
		}
	}
	t.cells[hole] = 0
	t.count--
	if t.count*8 < len(t.cells) && len(t.cells) > minCells {
		t.resize(t.count * 2)
	}
}

// Bytes is the table's memory.
func (t *Table) Bytes() int { return 8 * len(t.cells) }

// Reserve makes room for n references in all.
func (t *Table) Reserve(n int) {
	if cells := n * 3 / 2; cells > len(t.cells) {
		t.resize(cells)
	}
}

// distance returns how many steps of probing lead from one index to another.
func (t *Table) distance(from, to int) int {
	if to < from {
		to += len(t.cells)
	}
	return to - from
}

func (t *Table) place(c uint64) {
	i := t.home(c)
	for t.cells[i] != 0 {
		i = t.next(i)
	}
	t.cells[i] = c
}

func (t *Table) resize(cells int) {
	old := t.cells
	t.cells = make([]uint64, max(cells, minCells))
	for _, c := range old {
		if c != 0 {
			t.place(c)
		}
	}
}
