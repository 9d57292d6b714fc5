package ranking

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/slots"
)

// tree is what an index needs once it has more than one leaf.
type tree struct {
	// By branch ordinal: the branches, the points of their bounds and their counts, as arrays that are quick to search.
	ordered  []*branch
	bounds   []point
	counts   runningCounts
	branches *btree.BTreeG[bounded] // the first one's bound is First
	members  slots.Table            // id → record
	leaves   []*leaf                // by leaf id
	spareIDs []uint32
	// leafBytes is the memory of the leaves.
	leafBytes int
}

// bounded repeats a branch's bound in the B-tree, so that a search reads no branch but the last.
type bounded struct {
	bound  Key
	branch *branch
}

// First is the key before all entries.
var First = Key{Score: math.MinInt64, Tie: math.MinInt64}

func boundLess(a, b bounded) bool { return a.bound.Compare(b.bound) < 0 }

// narrow is one step of the search for the last of some bounds that is below a point. step is a power of two.
func narrow(bounds []point, at, step int, p point) int {
	next := min(at+step, len(bounds)-1)
	return at + (next-at)&-bounds[next].below(p)
}

// firstStep is the step with which a search of some number of elements begins.
func firstStep(elements int) int { return 1 << bits.Len(uint(elements-1)) >> 1 }

// isTiedAfter reports that the bound of the branch after some branch is at a point.
func (t *tree) isTiedAfter(at int, p point) bool { return at+1 < len(t.bounds) && t.bounds[at+1] == p }

// branchAmongTies returns the ordinal of the last branch whose bound is not after k, which may take comparing ids.
func (t *tree) branchAmongTies(k Key) (ordinal int) {
	t.branches.Descend(bounded{bound: k}, func(it bounded) bool {
		ordinal = it.branch.ordinal
		return false
	})
	return ordinal
}

// leafFor returns the branch, and the number in it of the leaf, in which k belongs.
func (t *tree) leafFor(k Key, c chunks) (*branch, int) {
	p := k.point()
	at := 0
	for step := firstStep(len(t.bounds)); step > 0; step >>= 1 {
		at = narrow(t.bounds, at, step, p)
	}
	if t.isTiedAfter(at, p) {
		at = t.branchAmongTies(k)
	}
	b := t.ordered[at]
	return b, b.leafFor(k, c)
}

// branchAt returns nil beyond either end.
func (t *tree) branchAt(ordinal int) *branch {
	if ordinal < 0 || ordinal >= len(t.ordered) {
		return nil
	}
	return t.ordered[ordinal]
}

// recount numbers the branches again. It follows a branch's split or removal, which takes
// thousands of changes to bring about.
func (t *tree) recount() {
	clear(t.ordered)
	t.ordered = t.ordered[:0]
	t.bounds = t.bounds[:0]
	t.counts.reset()
	t.branches.Scan(func(it bounded) bool {
		t.number(it.branch)
		return true
	})
}

// number gives a branch the next ordinal.
func (t *tree) number(b *branch) {
	b.ordinal = len(t.ordered)
	t.ordered = append(t.ordered, b)
	t.bounds = append(t.bounds, b.bound.point())
	t.counts.append(b.count())
}

// addLeaf packs some entries into a new leaf, which is in no branch yet.
func (t *tree) addLeaf(entries []entry, epoch uint32) *leaf {
	l := newTreeLeaf(epoch)
	l.pack(entries, 0)
	t.leafBytes += l.bytes()
	if n := len(t.spareIDs); n > 0 {
		l.place.id = t.spareIDs[n-1]
		t.spareIDs = t.spareIDs[:n-1]
		t.leaves[l.place.id] = l
	} else {
		l.place.id = uint32(len(t.leaves))
		t.leaves = append(t.leaves, l)
	}
	return l
}

// repack gives leaf i of b other entries. The branch's total must end up as it was.
func (t *tree) repack(b *branch, i int, entries []entry) {
	l := b.leaves[i]
	b.resized(i, int32(len(entries)-l.len()))
	t.leafBytes -= l.bytes()
	l.pack(entries, 0)
	t.leafBytes += l.bytes()
	b.noteFirst(i)
}

func (x *Index) grow() {
	t := &tree{branches: btree.NewBTreeGOptions(boundLess, btree.Options{NoLocks: true})}
	entries := x.only.unpack(nil)
	b := newBranch(First)
	b.insert(0, t.addLeaf(entries, x.epoch)) // Its id is 0, as every record already says.
	if !x.isSubset() {
		t.members.Reserve(len(entries), x.hashOfRecord)
		for _, e := range entries {
			t.members.Add(x.hashOfRecord(e.ref), e.ref, x.hashOfRecord)
		}
	}
	t.branches.Set(bounded{b.bound, b})
	t.recount()
	x.pins.retain(x.only.bytes(), x.only.epoch, x.epoch)
	x.tree = t
	x.only = nil
}

// own makes leaf i of b safe to change.
func (x *Index) own(b *branch, i int) *leaf {
	l := x.writable(b.leaves[i])
	if l != b.leaves[i] {
		b.leaves[i] = l
		x.tree.leaves[l.place.id] = l
	}
	return l
}

// slot returns the leaf's branch, and its number there.
func (l *leaf) slot() (*branch, int) {
	b := l.branch
	return b, slices.Index(b.leaves[:], l)
}

func (x *Index) insert(k Key, r ref) {
	t := x.tree
	for {
		b, i := t.leafFor(k, x.chunks())
		l := x.own(b, i)
		pos := l.search(k, x.chunks())
		switch {
		case l.len() < leafCap:
			t.leafBytes -= l.bytes()
			l.insert(pos, k.point(), r)
			t.leafBytes += l.bytes()
			x.tellRecords(l, entry{ref: r})
			t.resized(b, i, pos, 1)
			return
		case b.n < branchCap:
			x.splitLeaf(b, i, cutFor(pos))
		default:
			x.splitBranch(b)
		}
	}
}

// resized records that leaf i of b gained or lost the entry at pos.
func (t *tree) resized(b *branch, i, pos int, by int32) {
	b.resized(i, by)
	t.counts.add(b.ordinal, by)
	if pos == 0 {
		b.noteFirst(i)
	}
}

func (x *Index) splitLeaf(b *branch, i, cut int) {
	entries := b.leaves[i].unpack(make([]entry, 0, leafCap))
	right := x.tree.addLeaf(entries[cut:], x.epoch)
	x.tellRecords(right, entries[cut:]...)
	x.tree.repack(b, i, entries[:cut])
	b.insert(i+1, right)
}

// tellRecords notes in some records which leaf they are in. The leaves of a subset are found by key instead.
func (x *Index) tellRecords(l *leaf, entries ...entry) {
	if x.isSubset() {
		return
	}
	for i := range entries {
		x.records.chunks.setLeaf(entries[i].ref, l.place.id)
	}
}

func (x *Index) splitBranch(b *branch) {
	right := newBranch(b.leaves[branchCap/2].item(0, x.chunks()).Key())
	b.handOver(branchCap/2, right)
	x.tree.branches.Set(bounded{right.bound, right})
	x.tree.recount()
}

func (x *Index) remove(l *leaf, pos int) {
	t := x.tree
	b, i := l.slot()
	l = x.own(b, i)
	t.leafBytes -= l.bytes()
	l.remove(pos)
	t.leafBytes += l.bytes()
	t.resized(b, i, pos, -1)
	pairFits := func(i int) bool { return i >= 0 && i+1 < b.n && b.before[i+2]-b.before[i] <= leafRoomy }
	switch {
	case l.len() >= leafThin:
	case l.len() == 0:
		x.dropLeaf(b, i)
	case pairFits(i - 1):
		x.joinLeaves(b, i-1)
	case pairFits(i):
		x.joinLeaves(b, i)
	}
}

func (x *Index) joinLeaves(b *branch, i int) {
	left := x.own(b, i)
	entries := b.leaves[i+1].unpack(left.unpack(make([]entry, 0, leafCap)))
	x.tellRecords(left, entries[left.len():]...)
	x.tree.repack(b, i, entries)
	x.dropLeaf(b, i+1)
}

func (x *Index) dropLeaf(b *branch, i int) {
	t, l := x.tree, b.leaves[i]
	x.pins.retain(l.bytes(), l.epoch, x.epoch)
	t.leafBytes -= l.bytes()
	t.leaves[l.place.id] = nil
	t.spareIDs = append(t.spareIDs, l.place.id)
	b.remove(i)
	joins := func(other *branch) bool { return other != nil && (b.n == 0 || b.n+other.n <= branchRoomy) }
	if prev := t.branchAt(b.ordinal - 1); joins(prev) {
		t.joinBranches(prev, b)
	} else if next := t.branchAt(b.ordinal + 1); joins(next) {
		t.joinBranches(b, next)
	}
}

func (t *tree) joinBranches(left, right *branch) {
	right.handOver(0, left)
	t.branches.Delete(bounded{bound: right.bound})
	t.recount()
}
