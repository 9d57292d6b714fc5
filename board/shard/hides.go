package shard

import (
	"cmp"
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// MaxHides is the most hidden members in one shard. It is also the most ended hides that a shard remembers.
	MaxHides = 1_000_000
	// unhidesPerBatch bounds how long readers wait while hides end.
	unhidesPerBatch = 256
)

// Hides holds each member's latest hide, whether it is in force or lifted. A hide is replaced, never changed.
type Hides struct {
	// byMember has the keys of board.EntityKey.
	byMember *btree.Map[string, *stored.Hide]
	// byEnd has the hides in force that end by themselves.
	byEnd *btree.BTreeG[*stored.Hide]
	// lifted has the oldest first.
	lifted *btree.BTreeG[*stored.Hide]
	bytes  int
}

func newHides() *Hides {
	return &Hides{
		byMember: new(btree.Map[string, *stored.Hide]),
		byEnd:    newHideTree((*stored.Hide).GetUntil),
		lifted:   newHideTree((*stored.Hide).GetSince),
	}
}

func newHideTree(timeOf func(*stored.Hide) int64) *btree.BTreeG[*stored.Hide] {
	less := func(a, b *stored.Hide) bool {
		byTime := cmp.Compare(timeOf(a), timeOf(b))
		return cmp.Or(byTime, strings.Compare(a.Member, b.Member), strings.Compare(a.Entity, b.Entity)) < 0
	}
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func hideOf(record *stored.Record) *stored.Hide {
	event := record.Event
	return &stored.Hide{
		Entity: event.Entity,
		Member: event.Member,
		Reason: event.Reason,
		Since:  cmp.Or(record.Stamp, event.Arrival),
		Until:  event.Until,
		Lifted: event.Op == stored.Op_OP_UNHIDE,
	}
}

func hideKey(hide *stored.Hide) string { return board.EntityKey(hide.Entity, hide.Member) }

func isInForce(hide *stored.Hide) bool { return hide != nil && !hide.Lifted }

// InForce yields the hides of an entity's hidden members in order, starting after the given member.
func (h *Hides) InForce(entity, after string) iter.Seq[board.Hide] {
	return func(yield func(board.Hide) bool) {
		h.byMember.Ascend(board.EntityKey(entity, after), func(_ string, hide *stored.Hide) bool {
			if hide.Entity != entity {
				return false
			}
			return hide.Member == after || hide.Lifted || yield(hide.Domain())
		})
	}
}

func (h *Hides) get(key string) *stored.Hide {
	hide, _ := h.byMember.Get(key)
	return hide
}

func (h *Hides) isHidden(entity, member string) bool {
	return h.byMember.Len() > 0 && isInForce(h.get(board.EntityKey(entity, member)))
}

func (h *Hides) due() int64 {
	if first, ok := h.byEnd.Min(); ok {
		return *first.Until
	}
	return board.Never
}

// set reports whether the member was hidden or shown by it.
func (h *Hides) set(hide *stored.Hide) (changed bool) {
	wasHidden := h.remove(hideKey(hide))
	h.byMember.Set(hideKey(hide), hide)
	h.bytes += bytesOfHide(hide)
	if hide.Lifted {
		h.lifted.Set(hide)
	} else if hide.Until != nil {
		h.byEnd.Set(hide)
	}
	if h.lifted.Len() > MaxHides {
		oldest, _ := h.lifted.Min()
		h.remove(hideKey(oldest))
	}
	return wasHidden == hide.Lifted
}

func (h *Hides) remove(key string) (wasHidden bool) {
	old, existed := h.byMember.Delete(key)
	if existed {
		h.bytes -= bytesOfHide(old)
		h.byEnd.Delete(old)
		h.lifted.Delete(old)
	}
	return isInForce(old)
}

// supersedes is a total order, so that all regions keep the same hide of a member. b may be nil.
func supersedes(a, b *stored.Hide) bool {
	switch {
	case b == nil:
		return true
	case a.Since == b.Since && a.Lifted != b.Lifted:
		return a.Lifted
	}
	byEnd := cmp.Compare(cmp.Or(a.GetUntil(), board.Never), cmp.Or(b.GetUntil(), board.Never))
	return cmp.Or(cmp.Compare(a.Since, b.Since), byEnd, strings.Compare(a.Reason, b.Reason)) > 0
}

func (d *Draft) latestHide(key string) *stored.Hide {
	if hide, changed := d.hides[key]; changed {
		return hide
	}
	return d.state.Hides.get(key)
}

// decideHide stamps a hide, or its end, later than the one that it replaces, whatever the clocks say.
func (d *Draft) decideHide(record *stored.Record) (stored.Outcome, *problem.Error) {
	event := record.Event
	key := board.EntityKey(event.Entity, event.Member)
	old := d.latestHide(key)
	hides := event.Op == stored.Op_OP_HIDE
	hiddenCount := d.state.Hides.byMember.Len() - d.state.Hides.lifted.Len()
	if hides && !isInForce(old) && hiddenCount >= MaxHides {
		return 0, problem.New(problem.LimitReached, "the shard has its limit of %d hidden members", MaxHides)
	}
	if old == nil || len(event.Reason) > len(old.Reason) {
		if refusal := d.Room.TakeForHide(bytesOfHide(hideOf(record))); refusal != nil {
			return 0, refusal
		}
	}
	if old != nil && old.Since >= event.Arrival {
		record.Stamp = old.Since + 1
	}
	d.hides[key] = hideOf(record)
	hasOtherTerms := hides && (old.GetUntil() != event.GetUntil() || old.GetReason() != event.Reason)
	if isInForce(old) == hides && !hasOtherTerms {
		return stored.Outcome_OUTCOME_UNCHANGED, nil
	}
	return stored.Outcome_OUTCOME_APPLIED, nil
}

// expireHides gives each end its hide's own stamp, so that it undoes no later hide in another region.
func (d *Draft) expireHides() {
	d.state.Hides.byEnd.Scan(func(hide *stored.Hide) bool {
		if *hide.Until > d.now || len(d.hides) == unhidesPerBatch {
			return false
		}
		d.addHide(&stored.Hide{Entity: hide.Entity, Member: hide.Member, Since: hide.Since, Lifted: true}, "")
		return true
	})
}

// MirrorHide takes another region's hide, unless this region has a later one.
func (d *Draft) MirrorHide(hide *stored.Hide, origin string) {
	isErased := d.state.Erasures.Of(board.Entity{Name: hide.Entity}, hide.Member) != nil
	if !isErased && supersedes(hide, d.latestHide(hideKey(hide))) {
		d.addHide(hide, origin)
	}
}

func (d *Draft) addHide(hide *stored.Hide, origin string) {
	d.hides[hideKey(hide)] = hide
	event := &stored.Event{
		Entity: hide.Entity, Member: hide.Member, Op: stored.Op_OP_HIDE,
		Reason: hide.Reason, Until: hide.Until, Arrival: d.now,
	}
	if hide.Lifted {
		event.Op = stored.Op_OP_UNHIDE
	}
	d.add(&stored.Record{Event: event, Outcome: stored.Outcome_OUTCOME_APPLIED, Origin: origin, Stamp: hide.Since})
}
