package ranking

import (
	"hash/maphash"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/slots"
)

// tree is what an index needs once it has more than one leaf.
type tree struct {
	branches *btree.BTreeG[bounded] // the first one's bound is First
	// By branch ordinal: the branches, their bounds and their counts, as arrays that can be searched in step.
	ordered      []*branch
	scores, ties []int64
	counts       fenwick
	members      slots.Table // id → record
	leaves       []*leaf     // by leaf id
	spareIDs     []uint32
}

// bounded repeats a branch's bound in the B-tree, so that a search reads no branch but the last.
type bounded struct {
	bound  Key
	branch *branch
}

// First is the key before all entries.
var First = Key{Score: math.MinInt64, Tie: math.MinInt64}

func boundLess(a, b bounded) bool {
	if a.bound.Score != b.bound.Score {
		return a.bound.Score < b.bound.Score
	}
	return a.bound.Compare(b.bound) < 0
}

func (t *tree) branchFor(k Key) (b *branch) {
	t.branches.Descend(bounded{bound: k}, func(it bounded) bool {
		b = it.branch
		return false
	})
	return b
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
	t.scores = t.scores[:0]
	t.ties = t.ties[:0]
	t.counts = t.counts[:0]
	t.branches.Scan(func(it bounded) bool {
		it.branch.ordinal = len(t.counts)
		t.ordered = append(t.ordered, it.branch)
		t.counts = append(t.counts, int32(it.branch.count()))
		t.scores = append(t.scores, it.bound.Score)
		t.ties = append(t.ties, it.bound.Tie)
		return true
	})
	t.counts.build()
}

func (x *Index) grow() {
	t := &tree{branches: btree.NewBTreeGOptions(boundLess, btree.Options{NoLocks: true})}
	l := newLeaf(x.epoch)
	l.extend(x.only, 0, leafCap)
	t.leaves = []*leaf{l} // id 0, as every record already says
	if !x.isSubset() {
		for _, r := range l.refs {
			t.members.Add(uint32(maphash.Bytes(seed, x.records.chunks.member(r))), r)
		}
	}
	b := &branch{bound: First}
	b.insert(0, l)
	t.branches.Set(bounded{b.bound, b})
	t.recount()
	x.tree = t
	x.only = nil
}

// own makes leaf i of b safe to change.
func (x *Index) own(b *branch, i int) *leaf {
	l := x.writable(b.leaves[i])
	if l != b.leaves[i] {
		b.leaves[i] = l
		x.tree.leaves[l.id] = l
	}
	return l
}

func (x *Index) insert(k Key, r ref) {
	for {
		b := x.tree.branchFor(k)
		i := b.leafFor(k, x.chunks())
		l := x.own(b, i)
		pos := l.search(0, k, x.chunks())
		switch {
		case l.len() < leafCap:
			l.insert(pos, k, r)
			x.tellRecords(l, r)
			b.resized(i, 1)
			x.tree.counts.add(b.ordinal, 1)
			return
		case i > 0 && b.leaves[i-1].len() < leafRoomy:
			x.spill(b, i)
		case b.n < branchCap:
			x.splitLeaf(b, i, l.cut(pos, k.Score))
		default:
			x.splitBranch(b)
		}
	}
}

// spill evens a full leaf out with the one before it, which keeps leaves fuller than splitting would.
func (x *Index) spill(b *branch, i int) {
	left := x.own(b, i-1)
	full := b.leaves[i]
	n := (leafCap - left.len()) / 2
	x.adopt(left, full, 0, n)
	full.remove(0, n)
	b.resized(i-1, int32(n))
	b.resized(i, -int32(n))
}

func (x *Index) splitLeaf(b *branch, i, cut int) {
	t := x.tree
	left := b.leaves[i]
	right := newLeaf(x.epoch)
	if n := len(t.spareIDs); n > 0 {
		right.id = t.spareIDs[n-1]
		t.spareIDs = t.spareIDs[:n-1]
		t.leaves[right.id] = right
	} else {
		right.id = uint32(len(t.leaves))
		t.leaves = append(t.leaves, right)
	}
	x.adopt(right, left, cut, leafCap)
	left.remove(cut, leafCap)
	b.resized(i, -int32(right.len()))
	b.insert(i+1, right)
}

// adopt appends some of another leaf's entries to l, and tells their records.
func (x *Index) adopt(l, from *leaf, start, end int) {
	l.extend(from, start, end)
	x.tellRecords(l, from.refs[start:end]...)
}

// tellRecords notes in some records which leaf they are in. The leaves of a subset are found by key instead.
func (x *Index) tellRecords(l *leaf, records ...ref) {
	if x.isSubset() {
		return
	}
	for _, r := range records {
		x.records.chunks.setLeaf(r, l.id)
	}
}

func (x *Index) splitBranch(b *branch) {
	right := &branch{}
	b.handOver(branchCap/2, right)
	right.bound = right.leaves[0].item(0, x.chunks()).Key()
	x.tree.branches.Set(bounded{right.bound, right})
	x.tree.recount()
}

func (x *Index) remove(l *leaf, pos int) {
	b := l.branch
	i := slices.Index(b.leaves[:b.n], l)
	l = x.own(b, i)
	l.remove(pos, pos+1)
	b.resized(i, -1)
	x.tree.counts.add(b.ordinal, -1)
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
	right := b.leaves[i+1]
	x.adopt(x.own(b, i), right, 0, right.len())
	b.resized(i, int32(right.len()))
	x.dropLeaf(b, i+1)
}

func (x *Index) dropLeaf(b *branch, i int) {
	t, id := x.tree, b.leaves[i].id
	x.pins.retain(leafBytes, b.leaves[i].epoch, x.epoch)
	t.leaves[id] = nil
	t.spareIDs = append(t.spareIDs, id)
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
