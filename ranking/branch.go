package ranking

import "sort"

const (
	branchCap   = 32
	branchRoomy = branchCap * 3 / 4
)

// branch is a run of leaves with their first points and running counts. The B-tree counts items, not
// their weights, so it cannot give a rank; it orders the branches, and the counts live here.
type branch struct {
	// firsts has lastPoint beyond the leaves, so that a search always takes the same steps.
	firsts  [branchCap]point
	leaves  [branchCap]*leaf
	before  [branchCap + 1]int32 // entries in the leaves before each; before[n] is the total
	bound   Key                  // no entry here is before it, and every entry of earlier branches is
	ordinal int                  // place among the branches
	n       int
}

func newBranch(bound Key) *branch {
	b := &branch{bound: bound}
	b.truncate(0)
	return b
}

func (b *branch) count() int { return int(b.before[b.n]) }

// leafFor finds the last leaf that starts at or before k, or else the first.
func (b *branch) leafFor(k Key, c chunks) int {
	p := k.point()
	at := 0
	for step := branchCap / 2; step > 0; step >>= 1 {
		at = b.narrow(at, step, p)
	}
	return b.passTies(at, k, c)
}

// narrow is one step of the search for the last leaf that starts below a point.
func (b *branch) narrow(at, step int, p point) int {
	return at + step&-b.firsts[uint(at+step)%branchCap].below(p)
}

// passTies goes on from the last leaf that starts below a key's point, over those that start at that point and not
// after the key.
func (b *branch) passTies(at int, k Key, c chunks) int {
	if at+1 >= b.n || b.firsts[at+1] != k.point() {
		return at
	}
	return at + sort.Search(b.n-at-1, func(i int) bool {
		return b.firsts[at+1+i] != k.point() || c.after(b.leaves[at+1+i].refAt(0), k)
	})
}

// leafAt finds the leaf that holds the branch's entry number pos.
func (b *branch) leafAt(pos int) (i int) {
	for step := branchCap / 2; step > 0; step >>= 1 {
		i += step & -isBelow(uint32(b.before[min(i+step, b.n)]), uint32(pos+1))
	}
	return i
}

// resized records that leaf i gained or lost entries.
func (b *branch) resized(i int, by int32) {
	later := b.before[i+1 : b.n+1]
	for j := range later {
		later[j] += by
	}
}

// noteFirst follows a change to the first entry of leaf i.
func (b *branch) noteFirst(i int) {
	if l := b.leaves[i]; l.len() > 0 {
		b.firsts[i] = l.pointAt(0)
	}
}

// insert adds a leaf at i, and counts its entries.
func (b *branch) insert(i int, l *leaf) {
	copy(b.leaves[i+1:], b.leaves[i:b.n])
	copy(b.firsts[i+1:], b.firsts[i:b.n])
	copy(b.before[i+1:], b.before[i:b.n+1])
	b.n++
	b.leaves[i] = l
	l.branch = b
	b.resized(i, int32(l.len()))
	b.noteFirst(i)
}

// remove takes leaf i out, with the entries counted for it.
func (b *branch) remove(i int) {
	b.resized(i, b.before[i]-b.before[i+1])
	copy(b.leaves[i:], b.leaves[i+1:b.n])
	copy(b.firsts[i:], b.firsts[i+1:b.n])
	copy(b.before[i:], b.before[i+1:b.n+1])
	b.truncate(b.n - 1)
}

// handOver moves the leaves from i on to the end of another branch.
func (b *branch) handOver(i int, to *branch) {
	for _, l := range b.leaves[i:b.n] {
		to.insert(to.n, l)
	}
	b.truncate(i)
}

func (b *branch) truncate(n int) {
	b.n = n
	for i := n; i < branchCap; i++ {
		b.leaves[i] = nil
		b.firsts[i] = lastPoint
	}
}
