package board

import (
	"cmp"
	"iter"
	"math"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/problem"
)

// MaxHides is the most hidden members in one shard, and the most ended hides that it remembers.
const MaxHides = 1_000_000

// hides holds each member's latest hide, in force or lifted. A stored Hide is replaced, never changed.
type hides struct {
	byMember *btree.Map[string, *pb.Hide]
	byEnd    *btree.BTreeG[*pb.Hide] // those in force that have an end
	lifted   *btree.BTreeG[*pb.Hide] // oldest first
}

func newHides() hides {
	by := func(time func(*pb.Hide) int64) *btree.BTreeG[*pb.Hide] {
		return btree.NewBTreeGOptions(func(a, b *pb.Hide) bool {
			return cmp.Or(cmp.Compare(time(a), time(b)), strings.Compare(a.Member, b.Member)) < 0
		}, btree.Options{NoLocks: true})
	}
	return hides{new(btree.Map[string, *pb.Hide]), by((*pb.Hide).GetUntil), by((*pb.Hide).GetSince)}
}

func hideOf(r *pb.Record) *pb.Hide {
	e := r.Event
	return &pb.Hide{Member: e.Member, Reason: e.Reason, Since: cmp.Or(r.Stamp, e.Arrival), Until: e.Until, Lifted: e.Op == pb.Op_OP_UNHIDE}
}

func inForce(h *pb.Hide) bool { return h != nil && !h.Lifted }

func (h hides) get(member string) *pb.Hide {
	hide, _ := h.byMember.Get(member)
	return hide
}

func (h hides) has(member string) bool { return inForce(h.get(member)) }

// set reports whether the member was hidden or shown by it.
func (h hides) set(hide *pb.Hide) (changed bool) {
	was := h.remove(hide.Member)
	h.byMember.Set(hide.Member, hide)
	if hide.Lifted {
		if h.lifted.Set(hide); h.lifted.Len() > MaxHides {
			oldest, _ := h.lifted.Min()
			h.remove(oldest.Member)
		}
	} else if hide.Until != nil {
		h.byEnd.Set(hide)
	}
	return was == hide.Lifted
}

func (h hides) remove(member string) (wasHidden bool) {
	old, ok := h.byMember.Delete(member)
	if ok {
		h.byEnd.Delete(old)
		h.lifted.Delete(old)
	}
	return inForce(old)
}

// HiddenAfter yields the hidden members in order, starting after the given one.
func (s *State) HiddenAfter(member string) iter.Seq[*pb.Hide] {
	return func(yield func(*pb.Hide) bool) {
		s.hides.byMember.Ascend(member, func(at string, h *pb.Hide) bool { return at == member || h.Lifted || yield(h) })
	}
}

// supersedes is a total order, so that all regions keep the same hide of a member.
func supersedes(a, b *pb.Hide) bool {
	end := func(h *pb.Hide) int64 { return cmp.Or(h.GetUntil(), math.MaxInt64) }
	switch {
	case b == nil:
		return true
	case a.Since == b.Since && a.Lifted != b.Lifted:
		return a.Lifted
	}
	return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(end(a), end(b)), strings.Compare(a.Reason, b.Reason)) > 0
}

func (d *Draft) hide(member string) *pb.Hide {
	if h, ok := d.hides[member]; ok {
		return h
	}
	return d.state.hides.get(member)
}

// decideHide stamps a hide, or its end, after the one that it replaces, whatever the clocks say.
func (d *Draft) decideHide(r *pb.Record) (pb.Outcome, *problem.Error) {
	e := r.Event
	old, hide := d.hide(e.Member), e.Op == pb.Op_OP_HIDE
	if h := d.state.hides; hide && !inForce(old) && h.byMember.Len()-h.lifted.Len() >= MaxHides {
		return 0, problem.New(problem.LimitReached, "the shard has its limit of %d hidden members", MaxHides)
	}
	if old.GetSince() >= e.Arrival {
		r.Stamp = old.Since + 1
	}
	if d.hides[e.Member] = hideOf(r); inForce(old) == hide {
		return pb.Outcome_OUTCOME_UNCHANGED, nil
	}
	return pb.Outcome_OUTCOME_APPLIED, nil
}

// expireHides gives each end its hide's own stamp, so that it undoes no later hide elsewhere.
func (d *Draft) expireHides() {
	d.state.hides.byEnd.Scan(func(h *pb.Hide) bool {
		if *h.Until > d.now || len(d.hides) == unhidesPerBatch {
			return false
		}
		d.setHide(&pb.Hide{Member: h.Member, Since: h.Since, Lifted: true}, "")
		return true
	})
}

// MirrorHide takes another region's hide, unless this one has a later.
func (d *Draft) MirrorHide(h *pb.Hide, origin string) {
	if supersedes(h, d.hide(h.Member)) && !d.erases(h.Member) {
		d.setHide(h, origin)
	}
}

func (d *Draft) setHide(h *pb.Hide, origin string) {
	e := &pb.Event{Member: h.Member, Op: pb.Op_OP_HIDE, Reason: h.Reason, Until: h.Until, Arrival: d.now}
	if d.hides[h.Member] = h; h.Lifted {
		e.Op = pb.Op_OP_UNHIDE
	}
	d.add(&pb.Record{Event: e, Outcome: pb.Outcome_OUTCOME_APPLIED, Origin: origin, Stamp: h.Since})
}
