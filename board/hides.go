package board

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/pb"
)

// MaxHides is the most hidden members in one shard.
const MaxHides = 1_000_000

// hides holds the hidden members. A stored Hide is replaced, never changed.
type hides struct {
	byMember *btree.Map[string, *pb.Hide]
	byEnd    *btree.BTreeG[*pb.Hide] // those with an end
}

func newHides() hides {
	endsFirst := func(a, b *pb.Hide) bool {
		return *a.Until < *b.Until || *a.Until == *b.Until && a.Member < b.Member
	}
	return hides{new(btree.Map[string, *pb.Hide]), btree.NewBTreeGOptions(endsFirst, btree.Options{NoLocks: true})}
}

func (h hides) has(member string) bool {
	_, ok := h.byMember.Get(member)
	return ok
}

func (h hides) set(hide *pb.Hide) (fresh bool) {
	fresh = !h.remove(hide.Member)
	h.byMember.Set(hide.Member, hide)
	if hide.Until != nil {
		h.byEnd.Set(hide)
	}
	return fresh
}

func (h hides) remove(member string) bool {
	old, ok := h.byMember.Delete(member)
	if ok && old.Until != nil {
		h.byEnd.Delete(old)
	}
	return ok
}

// HiddenAfter yields the hidden members in order, starting after the given one.
func (s *State) HiddenAfter(member string) iter.Seq[*pb.Hide] {
	return func(yield func(*pb.Hide) bool) {
		s.hides.byMember.Ascend(member, func(at string, h *pb.Hide) bool { return at == member || yield(h) })
	}
}
