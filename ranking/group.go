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

// lanes is how many indexes are searched in step.
const lanes = 16

// aheadInStep writes each index's count of entries before k to counts, and returns their sum.
// A search is a chain of cache misses; taking the same step in every index before the next,
// with no branch on what was read, lets the processor wait for all of them at once.
func (g Group) aheadInStep(k Key, counts []int) (sum int) {
	var (
		branches [lanes]*branch
		leaves   [lanes]*leaf
		runs     [lanes][]int64
	)
	for i, x := range g {
		counts[i], leaves[i] = 0, x.only
		if x.tree != nil {
			branches[i] = x.tree.branchFor(k)
		}
	}
	for i, b := range branches[:len(g)] {
		if b != nil {
			counts[i], runs[i] = g[i].tree.counts.before(b.ordinal), b.scores[1:b.n]
		}
	}
	for i, at := range countLess(runs[:len(g)], k.Score) {
		if b := branches[i]; b != nil {
			if at+1 < b.n && b.scores[at+1] == k.Score {
				at = b.leafFor(k, g[i].records.chunks)
			}
			counts[i], leaves[i] = counts[i]+int(b.before[at]), b.leaves[at]
		}
	}
	for i, l := range leaves[:len(g)] {
		if l != nil {
			runs[i] = l.scores
		}
	}
	for i, at := range countLess(runs[:len(g)], k.Score) {
		if l := leaves[i]; l != nil {
			if at < l.len() && l.scores[at] == k.Score {
				at = l.search(at, k, g[i].records.chunks)
			}
			counts[i] += at
			sum += counts[i]
		}
	}
	return sum
}

// countLess counts, in each sorted run of at most leafCap values, those under limit.
func countLess(runs [][]int64, limit int64) (less [lanes]int) {
	for step := leafCap; step > 0; step >>= 1 {
		for i, run := range runs {
			if len(run) >= step {
				next := min(less[i]+step, len(run))
				var mask int
				if run[next-1] < limit {
					mask = 1
				}
				less[i] += (next - less[i]) & -mask
			}
		}
	}
	return less
}
