package ranking

import "iter"

// Group reads several indexes with no member in common as one. None may change meanwhile.
type Group []*Index

// Len is the number of members.
func (g Group) Len() (n int) {
	for _, x := range g {
		n += x.Len()
	}
	return n
}

// Ahead counts the entries before k.
func (g Group) Ahead(k Key) (n int) {
	var counts [lanes]int
	for ; len(g) > lanes; g = g[lanes:] {
		n += g[:lanes].aheadInStep(k, counts[:])
	}
	return n + g.aheadInStep(k, counts[:])
}

// From yields the entries in order, starting with number offset.
func (g Group) From(offset int) iter.Seq[Item] {
	cursors := make([]cursor, len(g))
	for i, pos := range g.split(offset) {
		cursors[i] = g[i].cursor(pos)
	}
	return merge(cursors)
}

// split finds how many of the first offset entries each index holds. It is a quickselect whose
// pivot is guessed by proportion; hashing makes the indexes alike, so a few rounds suffice.
func (g Group) split(offset int) []int {
	n := len(g)
	all := make([]int, 3*n)
	lo, hi, ahead := all[:n], all[n:2*n], all[2*n:]
	for i, x := range g {
		hi[i] = x.Len()
	}
	for {
		widest, at, open := Pivot(lo, hi, offset)
		if !open {
			if at == 0 {
				return lo
			}
			return hi
		}
		c := g[widest].cursor(at)
		pivot, rank := c.item().Key(), 0
		for i := 0; i < n; i += lanes {
			rank += g[i:min(i+lanes, n)].aheadInStep(pivot, ahead[i:])
		}
		if rank < offset {
			ahead[widest]++
			copy(lo, ahead)
		} else {
			copy(hi, ahead)
		}
	}
}

// Pivot is a round of selection. Each of some lists is known to hold from lo to hi of the first
// offset entries; it guesses which entry of the least settled list is at the offset. If nothing is
// left open, at is 0 where lo is the answer, and 1 where hi is.
func Pivot(lo, hi []int, offset int) (list, at int, open bool) {
	var below, between int
	for i := range lo {
		below, between = below+lo[i], between+hi[i]-lo[i]
		if hi[i]-lo[i] > hi[list]-lo[list] {
			list = i
		}
	}
	switch {
	case offset <= below:
		return 0, 0, false
	case offset >= below+between:
		return 0, 1, false
	}
	return list, lo[list] + (hi[list]-lo[list])*(offset-below)/between, true
}
