// Package ranking keeps one shard's members in order.
//
// Every member has exactly one record (id, tail and meta) and one leaf entry (score and tie time), and
// the record names its leaf. Order is ascending by score, then tie time, then tail, then id; a caller that
// wants another direction inverts the bits. No leaf is empty. Nothing here does I/O or locks:
// reads may run together, and everything else needs the index to itself.
package ranking

import (
	"cmp"
	"hash/maphash"
	"strings"
)

// Limits of one entry.
const (
	MaxMemberBytes = 256
	MaxMetaBytes   = 2048
	// A tail has up to MaxTailWords of TailWordBytes each.
	MaxTailWords  = 15
	TailWordBytes = 8
)

// A tree that has shrunk to this many members becomes a single leaf again.
const shrinkAt = leafCap / 4

// Key is a place in the order. An empty Member comes before every member with that score and tie.
type Key struct {
	Score, Tie int64
	// Tail is for orders that need more than two numbers. All keys of one index have tails of one length.
	Tail   string
	Member string
}

// Compare orders keys: the lesser ranks first.
func (k Key) Compare(o Key) int {
	switch {
	case k.Score != o.Score:
		return cmp.Compare(k.Score, o.Score)
	case k.Tie != o.Tie:
		return cmp.Compare(k.Tie, o.Tie)
	case k.Tail != o.Tail:
		return strings.Compare(k.Tail, o.Tail)
	}
	return strings.Compare(k.Member, o.Member)
}

// Item is a stored entry. Its slices point into the index, and must not be changed.
type Item struct {
	Score, Tie         int64
	Tail, Member, Meta []byte
	// Mark is what SetMark has given the member, or 0.
	Mark uint32
}

// Key copies the item's place in the order.
func (it Item) Key() Key {
	return Key{Score: it.Score, Tie: it.Tie, Tail: string(it.Tail), Member: string(it.Member)}
}

// Index is an ordered set of members. The zero value is empty. It must not be copied.
type Index struct {
	records arena
	only    *leaf   // all entries, until they outgrow one leaf; most boards never do
	tree    *tree   // nil until then
	pins    *pins   // nil while no view is open
	meter   *Meter  // may be nil
	extras  *extras // nil for most indexes
	count   int32
	epoch   uint32 // rises with each view; older leaves may be shared with one
}

// extras is what only some indexes have.
type extras struct {
	// subsets is nil unless the index is divided by labels.
	subsets *subsets
	// whole is set on a subset, which orders those records of whole that have a label. It has no records of its own.
	whole *Index
	label string
}

func (x *Index) ensureExtras() *extras {
	if x.extras == nil {
		x.extras = new(extras)
	}
	return x.extras
}

func (x *Index) isSubset() bool { return x.extras != nil && x.extras.whole != nil }

// chunks returns the records that the index's leaves refer to.
func (x *Index) chunks() chunks {
	if x.isSubset() {
		return x.extras.whole.records.chunks
	}
	return x.records.chunks
}

// Players choose their ids, so the member table must not use a hash that they can predict.
var seed = maphash.MakeSeed()

func hashOf(member string) uint64 { return maphash.String(seed, member) }

func (x *Index) hashOfRecord(r ref) uint64 { return maphash.Bytes(seed, x.records.chunks.member(r)) }

// Len is the number of members.
func (x *Index) Len() int { return int(x.count) }

// Full reports that the index is within 64 MiB of the 16 GiB of ids and meta that it can address, or has nearly all the
// leaves that a record can name.
func (x *Index) Full() bool {
	return x.records.bytes() > (maxChunks-1024)*chunkBytes ||
		x.tree != nil && len(x.tree.leaves)-len(x.tree.spareIDs) > freedLeaf-1<<16
}

// Get returns a member's entry.
func (x *Index) Get(member string) (Item, bool) {
	if x.isSubset() {
		return x.getInSubset(member)
	}
	l, pos := x.find(member)
	if l == nil {
		return Item{}, false
	}
	return l.item(pos, x.records.chunks), true
}

// Set adds or moves a member and returns the key it had. A nil meta keeps the stored one.
func (x *Index) Set(k Key, meta []byte) (old Key, existed bool) {
	before := x.Bytes()
	old, existed = x.set(k, meta)
	x.compact()
	x.meter.Add(x.Bytes() - before)
	return old, existed
}

func (x *Index) set(k Key, meta []byte) (old Key, existed bool) {
	l, pos := x.find(k.Member)
	if l == nil {
		x.growIfFull()
		r := x.remember(k, meta)
		x.link(k, r)
		x.subsets().add(k, r)
		return Key{}, false
	}
	oldRecord := l.refAt(pos)
	old = l.key(pos, x.records.chunks, k.Member)
	if meta == nil {
		meta = x.records.chunks.meta(oldRecord)
	}
	keepsRecord := old.Tail == k.Tail && string(meta) == string(x.records.chunks.meta(oldRecord))
	if old == k && keepsRecord {
		return old, true
	}
	mark := l.mark(pos)
	x.unlink(l, pos)
	r := oldRecord
	if !keepsRecord {
		x.forget(k.Member, oldRecord)
		r = x.remember(k, meta)
	}
	x.link(k, r)
	x.subsets().move(old, oldRecord, k, r)
	if mark != 0 {
		x.setMark(k.Member, mark)
	}
	return old, true
}

// Delete removes a member and returns the key it had.
func (x *Index) Delete(member string) (old Key, existed bool) {
	l, pos := x.find(member)
	if l == nil {
		return Key{}, false
	}
	old = l.key(pos, x.records.chunks, member)
	r := l.refAt(pos)
	before := x.Bytes()
	x.subsets().remove(old, r)
	x.unlink(l, pos)
	x.forget(member, r)
	if x.count == 0 || x.tree != nil && x.count <= shrinkAt {
		x.rebuild()
	}
	x.compact()
	x.meter.Add(x.Bytes() - before)
	return old, true
}

// Reserve sizes the member table for n members, so that it need not grow as they are added.
func (x *Index) Reserve(n int) {
	if x.tree != nil {
		before := x.Bytes()
		x.tree.members.Reserve(n, x.hashOfRecord)
		x.meter.Add(x.Bytes() - before)
	}
}

func (x *Index) find(member string) (*leaf, int) {
	if x.tree != nil {
		r, ok := x.findRecord(member)
		if !ok {
			return nil, 0
		}
		return x.locate(r)
	}
	for pos := range x.Len() {
		if x.isRecordOf(x.only.refAt(pos), member) {
			return x.only, pos
		}
	}
	return nil, 0
}

// findRecord needs a tree.
func (x *Index) findRecord(member string) (ref, bool) {
	return x.tree.members.Find(hashOf(member), func(r ref) bool { return x.isRecordOf(r, member) })
}

func (x *Index) isRecordOf(r ref, member string) bool {
	return string(x.records.chunks.member(r)) == member
}

// locate finds the leaf entry of a record.
func (x *Index) locate(r ref) (*leaf, int) {
	l := x.only
	if x.tree != nil {
		l = x.tree.leaves[x.records.chunks.leaf(r)]
	}
	return l, l.positionOf(r)
}

func (x *Index) remember(k Key, meta []byte) ref {
	first := cap(x.records.first[0])
	r := x.records.alloc(k.Member, k.Tail, meta)
	if cap(x.records.first[0]) > first { // the only chunk has grown by moving
		x.pins.retain(first, 0, x.epoch)
	}
	if x.tree != nil {
		x.tree.members.Add(hashOf(k.Member), r, x.hashOfRecord)
	}
	return r
}

func (x *Index) forget(member string, r ref) {
	if x.tree != nil {
		x.tree.members.Remove(hashOf(member), r, x.hashOfRecord)
	}
	x.records.free(r)
}

// growIfFull makes room for one more entry in an index that has a single leaf.
func (x *Index) growIfFull() {
	if x.tree == nil && x.count == leafCap {
		x.grow()
	}
}

func (x *Index) link(k Key, r ref) {
	x.count++
	if x.tree != nil {
		x.insert(k, r)
		return
	}
	if x.only == nil {
		x.only = &leaf{epoch: x.epoch}
	}
	x.only = x.writable(x.only)
	x.only.insert(x.only.search(k, x.chunks()), k.point(), r)
}

func (x *Index) unlink(l *leaf, pos int) {
	x.count--
	if x.tree != nil {
		x.remove(l, pos)
		return
	}
	x.only = x.writable(l)
	x.only.remove(pos)
}

// ownLeaf makes a leaf of the index safe to change, and returns it.
func (x *Index) ownLeaf(l *leaf) *leaf {
	if x.tree == nil {
		x.only = x.writable(l)
		return x.only
	}
	return x.own(l.slot())
}

// writable returns l, or a copy if a view may be reading it.
func (x *Index) writable(l *leaf) *leaf {
	if x.pins == nil || l.epoch == x.epoch {
		return l
	}
	x.pins.retain(l.bytes(), l.epoch, x.epoch)
	return l.clone(x.epoch)
}

// Least is the first entry's score, or the greatest of all if there is none.
func (x *Index) Least() int64 {
	first := lastPoint
	if x.tree != nil {
		first = x.tree.ordered[0].firsts[0]
	} else if x.count > 0 {
		first = x.only.pointAt(0)
	}
	score, _ := first.signed()
	return score
}

// Next is the first place after the key. No entry can lie between the two.
func (k Key) Next() Key {
	k.Member += "\x00"
	return k
}
