package board

import (
	"cmp"
	"iter"
	"math"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// MaxHides is the most hidden members in one shard, and the most ended hides that it remembers.
const MaxHides = 1_000_000

// hides holds each member's latest hide, in force or lifted. A stored Hide is replaced, never changed.
type hides struct {
	byMember *btree.Map[string, *stored.Hide] // by subjectKey
	byEnd    *btree.BTreeG[*stored.Hide]      // those in force that have an end
	lifted   *btree.BTreeG[*stored.Hide]      // oldest first
	bytes    int
}

func newHides() hides {
	by := func(time func(*stored.Hide) int64) *btree.BTreeG[*stored.Hide] {
		return btree.NewBTreeGOptions(func(a, b *stored.Hide) bool {
			return cmp.Or(cmp.Compare(time(a), time(b)), strings.Compare(a.Member, b.Member),
				strings.Compare(a.Entity, b.Entity)) < 0
		}, btree.Options{NoLocks: true})
	}
	return hides{new(btree.Map[string, *stored.Hide]), by((*stored.Hide).GetUntil), by((*stored.Hide).GetSince), 0}
}

func hideOf(r *stored.Record) *stored.Hide {
	e := r.Event
	return &stored.Hide{
		Entity: e.Entity, Member: e.Member, Reason: e.Reason,
		Since: cmp.Or(r.Stamp, e.Arrival), Until: e.Until, Lifted: e.Op == stored.Op_OP_UNHIDE,
	}
}

func hideKey(h *stored.Hide) string { return subjectKey(h.Entity, h.Member) }

func inForce(h *stored.Hide) bool { return h != nil && !h.Lifted }

func (h *hides) get(key string) *stored.Hide {
	hide, _ := h.byMember.Get(key)
	return hide
}

func (h *hides) hasAs(entity, member string) bool {
	return h.byMember.Len() > 0 && inForce(h.get(subjectKey(entity, member)))
}

// set reports whether the member was hidden or shown by it.
func (h *hides) set(hide *stored.Hide) (changed bool) {
	was := h.remove(hideKey(hide))
	h.byMember.Set(hideKey(hide), hide)
	h.bytes += bytesOfHide(hide)
	if hide.Lifted {
		if h.lifted.Set(hide); h.lifted.Len() > MaxHides {
			oldest, _ := h.lifted.Min()
			h.remove(hideKey(oldest))
		}
	} else if hide.Until != nil {
		h.byEnd.Set(hide)
	}
	return was == hide.Lifted
}

func (h *hides) remove(key string) (wasHidden bool) {
	old, ok := h.byMember.Delete(key)
	if ok {
		h.bytes -= bytesOfHide(old)
		h.byEnd.Delete(old)
		h.lifted.Delete(old)
	}
	return inForce(old)
}

// HiddenAs yields an entity's hidden members in order, starting after the given one.
func (s *State) HiddenAs(entity, member string) iter.Seq[*stored.Hide] {
	return func(yield func(*stored.Hide) bool) {
		s.hides.byMember.Ascend(subjectKey(entity, member), func(_ string, h *stored.Hide) bool {
			return h.Entity == entity && (h.Member == member || h.Lifted || yield(h))
		})
	}
}

// supersedes is a total order, so that all regions keep the same hide of a member.
func supersedes(a, b *stored.Hide) bool {
	end := func(h *stored.Hide) int64 { return cmp.Or(h.GetUntil(), math.MaxInt64) }
	switch {
	case b == nil:
		return true
	case a.Since == b.Since && a.Lifted != b.Lifted:
		return a.Lifted
	}
	return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(end(a), end(b)), strings.Compare(a.Reason, b.Reason)) > 0
}

func (d *Draft) hide(key string) *stored.Hide {
	if h, ok := d.hides[key]; ok {
		return h
	}
	return d.state.hides.get(key)
}

// decideHide stamps a hide, or its end, after the one that it replaces, whatever the clocks say.
func (d *Draft) decideHide(r *stored.Record) (stored.Outcome, *problem.Error) {
	e := r.Event
	key := subjectKey(e.Entity, e.Member)
	old, hide := d.hide(key), e.Op == stored.Op_OP_HIDE
	if h := d.state.hides; hide && !inForce(old) && h.byMember.Len()-h.lifted.Len() >= MaxHides {
		return 0, problem.New(problem.LimitReached, "the shard has its limit of %d hidden members", MaxHides)
	}
	if old == nil || len(e.Reason) > len(old.Reason) {
		if refusal := d.Room.TakeForHide(bytesOfHide(hideOf(r))); refusal != nil {
			return 0, refusal
		}
	}
	if old.GetSince() >= e.Arrival {
		r.Stamp = old.Since + 1
	}
	d.hides[key] = hideOf(r)
	if inForce(old) == hide {
		return stored.Outcome_OUTCOME_UNCHANGED, nil
	}
	return stored.Outcome_OUTCOME_APPLIED, nil
}

// expireHides gives each end its hide's own stamp, so that it undoes no later hide elsewhere.
func (d *Draft) expireHides() {
	d.state.hides.byEnd.Scan(func(h *stored.Hide) bool {
		if *h.Until > d.now || len(d.hides) == unhidesPerBatch {
			return false
		}
		d.setHide(&stored.Hide{Entity: h.Entity, Member: h.Member, Since: h.Since, Lifted: true}, "")
		return true
	})
}

// MirrorHide takes another region's hide, unless this one has a later.
func (d *Draft) MirrorHide(h *stored.Hide, origin string) {
	if supersedes(h, d.hide(hideKey(h))) && d.state.ErasureIn(Entity{Name: h.Entity}, h.Member) == nil {
		d.setHide(h, origin)
	}
}

func (d *Draft) setHide(h *stored.Hide, origin string) {
	e := &stored.Event{Entity: h.Entity, Member: h.Member, Op: stored.Op_OP_HIDE, Reason: h.Reason, Until: h.Until, Arrival: d.now}
	d.hides[hideKey(h)] = h
	if h.Lifted {
		e.Op = stored.Op_OP_UNHIDE
	}
	d.add(&stored.Record{Event: e, Outcome: stored.Outcome_OUTCOME_APPLIED, Origin: origin, Stamp: h.Since})
}
