package board

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

// A sealed table takes no event, hide or void. Only an erasure changes it, and leaves an erased slot.

// MaxAhead is how far an event's time may be ahead of the clock.
const MaxAhead = time.Minute

// progress is nil until the shard has made some. It is replaced, never changed.
func (b *shardBoard) progress() *stored.Progress {
	if b == nil || b.more == nil {
		return nil
	}
	return b.more.progress
}

func (b *shardBoard) sealed(key tableKey) bool {
	if key.origin == "" {
		return key.period > 0 && key.period <= b.progress().GetSealed()
	}
	return key.period > 0 && key.period <= b.progress().GetSealedGlobal()
}

func furthest(a, b *stored.Progress) *stored.Progress {
	return &stored.Progress{
		Board: b.Board, Sealed: max(a.GetSealed(), b.Sealed), SealedGlobal: max(a.GetSealedGlobal(), b.SealedGlobal),
		Evicted: max(a.GetEvicted(), b.Evicted), Replaced: max(a.GetReplaced(), b.Replaced),
	}
}

// Advance journals progress with a board's periods, unless the shard has made it.
func (d *Draft) Advance(def *Definition, p *stored.Progress) {
	old := cmp.Or(d.state.boards[def.Incarnation].progress(), &stored.Progress{Board: p.Board})
	changes := !proto.Equal(furthest(old, p), old)
	if p.Reopens {
		changes = old.Sealed > p.Sealed
	}
	if changes {
		d.Use(def)
		d.batch.Progress = append(d.batch.Progress, p)
		d.bytes += recordBytes + len(p.ErasedSlots)*storedErasedSlotBytes
	}
}

func (s *State) advance(p *stored.Progress) {
	b := s.boards[p.Board]
	if b == nil {
		return
	}
	if p.Reopens {
		s.reopen(b, p.Sealed)
		return
	}
	old := b.progress()
	b.extras().progress = furthest(old, p)
	for key, t := range b.tables() {
		switch {
		case key.period < 1:
		case key.period <= p.Evicted || key.origin == onceKey.origin && key.period <= p.Sealed:
			s.count(key, -t.len())
			b.dropTable(key)
			s.reshaped++
		case key.origin == everywhere && key.period > old.GetSealedGlobal() && key.period <= p.SealedGlobal:
			b.settleHidden(key.period, t)
			s.reshaped++
		}
	}
	for _, g := range p.ErasedSlots {
		if g.Period > old.GetSealedGlobal() {
			s.addErasedSlot(g)
		}
	}
}

// settleHidden leaves out of global standings those whom any region left out of its own, and no
// others. Going by the hides in force would depend on when each region comes to seal them.
func (b *shardBoard) settleHidden(period int64, global *table) {
	for _, member := range global.hiddenMembers() {
		global.move(member, false)
	}
	for _, origin := range append([]string{""}, b.more.origins...) {
		for _, member := range b.find(tableKey{period, origin}).hiddenMembers() {
			global.move(member, true)
		}
	}
}

func (t *table) hiddenMembers() (members []string) {
	if t != nil && t.hidden != nil {
		for it := range (ranking.Group{t.hidden}).From(0) {
			members = append(members, string(it.Member))
		}
	}
	return members
}

// Survey tells what the shard holds of a board's periods, and how far other regions have come with them.
func (s *State) Survey(board Incarnation) *wire.Survey {
	b, survey := s.boards[board], new(wire.Survey)
	if b == nil {
		return survey
	}
	survey.Sealed, survey.SealedGlobal = b.progress().GetSealed(), b.progress().GetSealedGlobal()
	for key, t := range b.tables() {
		if t.visible.Len()+len(t.erasedSlots) > 0 && key.origin == "" {
			survey.Periods = append(survey.Periods, key.period)
		} else if t.visible.Len()+len(t.erasedSlots) > 0 && key.origin == everywhere {
			survey.GlobalPeriods = append(survey.GlobalPeriods, key.period)
		}
	}
	if b.more != nil && s.erasures.unswept.Len() == 0 {
		survey.Followed = slices.DeleteFunc(sortedValues(b.more.followed), func(f *stored.Followed) bool {
			mark := s.marks[f.Region]
			return f.Epoch != mark.GetEpoch() || !mark.GetComplete()
		})
	}
	return survey
}

// periodOf remembers the last answer, as a batch's events nearly all fall in one period.
func (d *Draft) periodOf(def *Definition, e *stored.Event) int64 {
	if def.Periods == nil {
		return 0
	}
	if t := timeOf(e); def != d.spanOf || t < d.span.Start || t >= d.span.End {
		c := CalendarOf(def)
		d.spanOf, d.span = def, c.Span(c.At(t))
	}
	return d.span.Period
}

// checkTime follows periodOf.
func (d *Draft) checkTime(def *Definition, r *stored.Record) *problem.Error {
	if def.Periods == nil {
		return nil
	}
	at := func(t int64) string { return time.Unix(0, t).UTC().Format(time.RFC3339Nano) }
	sealed := d.state.boards[def.Incarnation].sealed(tableKey{period: r.Period})
	switch e := r.Event; {
	case r.Period < 1 && def.Periods.Every == stored.Every_EVERY_LENGTH:
		return problem.New(problem.PeriodNotFound, "the time %s is before the board's first period, which starts at %s", at(timeOf(e)), at(def.Periods.Start))
	case sealed && EndsAfter(def, r.Period, e.Arrival):
		return problem.New(problem.Unavailable, "period %s was made final by a clock that was ahead of the present one; "+
			"it is opened again, unless the node's log says why not", CalendarOf(def).ID(r.Period))
	case sealed || e.Arrival-def.Periods.Grace >= d.span.End:
		return problem.New(problem.Late, "the time %s is in period %s, which ended at %s, and its grace is over",
			at(timeOf(e)), CalendarOf(def).ID(r.Period), at(d.span.End))
	}
	return nil
}
