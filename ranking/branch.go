package ranking

import "sort"

const (
	branchCap   = 32
	branchRoomy = branchCap * 3 / 4
)

// branch is a run of leaves with their first keys and running counts. The B-tree counts items, not
// their weights, so it cannot give a rank; it orders the branches, and the counts live here.
type branch struct {
	leaves  [branchCap]*leaf
	bound   Key // no entry here is before it, and every entry of earlier branches is
	ordinal int // place among the branches
	n       int
	scores  [branchCap]int64 // of each leaf's first entry
	ties    [branchCap]int64
	before  [branchCap + 1]int32 // entries in the leaves before each; before[n] is the total
}

func (b *branch) count() int { return int(b.before[b.n]) }

// leafFor finds the last leaf that starts at or before k, or else the first.
func (b *branch) leafFor(k Key, c chunks) int {
	lo, hi := 1, b.n
	for lo < hi {
		if mid := (lo + hi) / 2; b.startsAfter(mid, k, c) {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo - 1
}

func (b *branch) startsAfter(i int, k Key, c chunks) bool {
	switch {
	case b.scores[i] != k.Score:
		return b.scores[i] > k.Score
	case b.ties[i] != k.Tie:
		return b.ties[i] > k.Tie
	}
	return c.after(b.leaves[i].refs[0], k)
}

// leafAt finds the leaf that holds the branch's entry number pos.
func (b *branch) leafAt(pos int) int {
	return sort.Search(b.n, func(i int) bool { return int(b.before[i+1]) > pos })
}

// resized records that leaf i gained or lost entries.
func (b *branch) resized(i int, by int32) {
	for j := i + 1; j <= b.n; j++ {
		b.before[j] += by
	}
	if l := b.leaves[i]; l.len() > 0 {
		b.scores[i] = l.scores[0]
		b.ties[i] = l.ties[0]
	}
}

// insert adds a leaf at i, and counts its entries.
func (b *branch) insert(i int, l *leaf) {
	copy(b.leaves[i+1:], b.leaves[i:b.n])
	copy(b.scores[i+1:], b.scores[i:b.n])
	copy(b.ties[i+1:], b.ties[i:b.n])
	copy(b.before[i+1:], b.before[i:b.n+1])
	b.n++
	b.leaves[i] = l
	l.branch = b
	b.resized(i, int32(l.len()))
}

// remove takes leaf i out, with the entries counted for it.
func (b *branch) remove(i int) {
	b.resized(i, b.before[i]-b.before[i+1])
	copy(b.leaves[i:], b.leaves[i+1:b.n])
	copy(b.scores[i:], b.scores[i+1:b.n])
	copy(b.ties[i:], b.ties[i+1:b.n])
	copy(b.before[i:], b.before[i+1:b.n+1])
	b.n--
	b.leaves[b.n] = nil
}

// handOver moves the leaves from i on to the end of another branch.
func (b *branch) handOver(i int, to *branch) {
	for _, l := range b.leaves[i:b.n] {
		to.insert(to.n, l)
	}
	clear(b.leaves[i:])
	b.n = i
}
