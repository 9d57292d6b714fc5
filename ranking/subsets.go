package ranking

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

const (
	// A subset gets leaves of its own once it has more than maxListed members, and gives them up at minOrdered.
	maxListed  = 16
	minOrdered = 4

	listingBytes = 12
	subsetBytes  = 270
)

// Labels is a list of short texts, each after a byte that gives its length.
type Labels []byte

// All yields the labels in order.
func (labels Labels) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := labels; len(rest) > 0; rest = rest[1+int(rest[0]):] {
			if !yield(rest[1 : 1+int(rest[0])]) {
				return
			}
		}
	}
}

func (labels Labels) has(wanted string) bool {
	for label := range labels.All() {
		if string(label) == wanted {
			return true
		}
	}
	return false
}

// subsets keeps the members who share a label in order. They are the same records as in the whole index.
//
// Most subsets, such as one shard's part of a guild, have a few members, and leaves of their own would cost more than
// those do. Such a subset is only listed, and is put in order when it is read. Its methods take a nil receiver.
type subsets struct {
	whole    *Index
	labelsOf func(meta []byte) Labels
	// ordered has the large subsets by label, and orderedBytes is their memory.
	ordered      map[string]*Index
	orderedBytes int
	// listings has an element for each member of each other subset: a hash of the label, and then the record's ref.
	listings btree.Set[uint64]
}

// DivideBy has the index keep a subset for each label that some members' meta has. It must be called before the
// first member with a label is set, and may be repeated.
func (x *Index) DivideBy(labelsOf func(meta []byte) Labels) {
	if x.subsets() == nil {
		x.ensureExtras().subsets = &subsets{whole: x, labelsOf: labelsOf, ordered: map[string]*Index{}}
	}
}

func (x *Index) subsets() *subsets {
	if x.extras == nil {
		return nil
	}
	return x.extras.subsets
}

// Subset returns the members who have a label, or nil if there are none. The result is only for reading, and only
// until the index changes, although a view of it lasts longer. Its items have no marks.
func (x *Index) Subset(label string) *Index {
	s := x.subsets()
	if s == nil {
		return nil
	}
	if subset := s.ordered[label]; subset != nil {
		return subset
	}
	return s.order(label, s.listed(label))
}

func (x *Index) getInSubset(member string) (Item, bool) {
	whole := x.extras.whole
	item, found := whole.Get(member)
	item.Mark = 0
	return item, found && whole.subsets().labelsOf(item.Meta).has(x.extras.label)
}

func (s *subsets) size() int {
	if s == nil {
		return 0
	}
	return s.orderedBytes + s.listings.Len()*listingBytes
}

func (s *subsets) labels(r ref) Labels { return s.labelsOf(s.whole.records.chunks.meta(r)) }

func listingOf(label string, r ref) uint64 { return hashOf(label)<<32 | uint64(r) }

// listedWithHashOf returns the records that are listed under a label's hash. Some may have another label.
func (s *subsets) listedWithHashOf(label string) []ref {
	var records []ref
	first := listingOf(label, 0)
	s.listings.Ascend(first, func(listing uint64) bool {
		hasHash := listing>>32 == first>>32
		if hasHash {
			records = append(records, ref(listing))
		}
		return hasHash
	})
	return records
}

func (s *subsets) listed(label string) []ref {
	return slices.DeleteFunc(s.listedWithHashOf(label), func(r ref) bool { return !s.labels(r).has(label) })
}

// order builds the subset of some records. It returns nil if there are none.
func (s *subsets) order(label string, records []ref) *Index {
	if len(records) == 0 {
		return nil
	}
	subset := &Index{meter: s.whole.meter, extras: &extras{whole: s.whole, label: label}}
	for _, r := range records {
		l, pos := s.whole.locate(r)
		subset.link(l.item(pos, s.whole.records.chunks).Key(), r)
	}
	return subset
}

// add takes a record that is in the whole index.
func (s *subsets) add(k Key, r ref) {
	if s == nil {
		return
	}
	for label := range s.labels(r).All() {
		s.addTo(string(label), k, r)
	}
}

func (s *subsets) addTo(label string, k Key, r ref) {
	if subset := s.ordered[label]; subset != nil {
		s.orderedBytes -= subset.Bytes()
		subset.growIfFull()
		subset.link(k, r)
		s.orderedBytes += subset.Bytes()
		return
	}
	s.listings.Insert(listingOf(label, r))
	if len(s.listedWithHashOf(label)) <= maxListed {
		return
	}
	records := s.listed(label)
	for _, listed := range records {
		s.unlist(label, listed)
	}
	subset := s.order(label, records)
	s.ordered[label] = subset
	s.orderedBytes += subsetBytes + len(label) + subset.Bytes()
}

// unlist keeps a listing that the record shares with another of its labels, whose hash is the same.
func (s *subsets) unlist(label string, r ref) {
	for other := range s.labels(r).All() {
		if string(other) != label && listingOf(string(other), r) == listingOf(label, r) &&
			s.ordered[string(other)] == nil {
			return
		}
	}
	s.listings.Delete(listingOf(label, r))
}

// remove takes a record that may have been freed, but has not been overwritten.
func (s *subsets) remove(k Key, r ref) {
	if s == nil {
		return
	}
	for label := range s.labels(r).All() {
		if subset := s.ordered[string(label)]; subset != nil {
			s.removeFrom(subset, k)
			s.listIfSmall(subset)
		} else {
			s.listings.Delete(listingOf(string(label), r))
		}
	}
}

func (s *subsets) removeFrom(subset *Index, k Key) {
	l := subset.only
	if subset.tree != nil {
		b, i := subset.tree.leafFor(k, subset.chunks())
		l = b.leaves[i]
	}
	s.orderedBytes -= subset.Bytes()
	subset.unlink(l, l.search(k, subset.chunks()))
	s.orderedBytes += subset.Bytes()
}

func (s *subsets) listIfSmall(subset *Index) {
	if subset.Len() > minOrdered {
		return
	}
	label := subset.extras.label
	for c := subset.cursor(0); c.leaf != nil; c.advance() {
		s.listings.Insert(listingOf(label, c.leaf.refAt(c.pos)))
	}
	delete(s.ordered, label)
	s.orderedBytes -= subsetBytes + len(label) + subset.Bytes()
}

// move follows a member to another key, or to another record.
func (s *subsets) move(oldKey Key, oldRecord ref, k Key, r ref) {
	if s == nil {
		return
	}
	if r != oldRecord {
		s.remove(oldKey, oldRecord)
		s.add(k, r)
		return
	}
	for label := range s.labels(r).All() {
		if subset := s.ordered[string(label)]; subset != nil {
			s.removeFrom(subset, oldKey)
			s.addTo(subset.extras.label, k, r)
		}
	}
}
