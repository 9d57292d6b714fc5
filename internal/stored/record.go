package stored

import (
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
)

// The enums have the same numbers here as in package board.

// OpOf returns the stored form of an operation.
func OpOf(op board.Op) Op { return Op(op) }

// Domain undoes OpOf.
func (op Op) Domain() board.Op { return board.Op(op) }

// OutcomeOf returns the stored form of an outcome.
func OutcomeOf(outcome board.Outcome) Outcome { return Outcome(outcome) }

// Domain undoes OutcomeOf.
func (o Outcome) Domain() board.Outcome { return board.Outcome(o) }

// StandingOf returns the stored form of a standing.
func StandingOf(s board.Standing) *Standing {
	return &Standing{Score: s.Score, Tie: s.Tie, Further: bytesOf(s.Further)}
}

// bytesOf spares most records, which have neither columns nor segments, a conversion.
func bytesOf[T ~string](text T) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// Domain undoes StandingOf. Nil gives the zero standing.
func (s *Standing) Domain() board.Standing {
	return board.Standing{Score: s.GetScore(), Tie: s.GetTie(), Further: board.Further(s.GetFurther())}
}

// VisitsOf returns the stored form of some visits. Nil stays nil.
func VisitsOf(v *board.Visits) *Visits {
	if v == nil {
		return nil
	}
	return &Visits{Registers: v.Registers, Numbers: v.Numbers, Hashes: v.Hashes}
}

// Domain undoes VisitsOf.
func (v *Visits) Domain() *board.Visits {
	if v == nil {
		return nil
	}
	return &board.Visits{Registers: v.Registers, Numbers: v.Numbers, Hashes: v.Hashes}
}

// HideOf returns the stored form of a hide.
func HideOf(h board.Hide) *Hide {
	return &Hide{
		Entity: h.Entity, Member: h.Member, Reason: h.Reason,
		Since: h.Since, Until: h.Until, Origin: h.Origin, Lifted: h.Lifted,
	}
}

// Domain undoes HideOf.
func (h *Hide) Domain() board.Hide {
	return board.Hide{
		Entity: h.Entity, Member: h.Member, Reason: h.Reason,
		Since: h.Since, Until: h.Until, Origin: h.Origin, Lifted: h.Lifted,
	}
}

// ErasedSlotOf returns the stored form of an erased slot.
func ErasedSlotOf(s board.ErasedSlot) *ErasedSlot {
	slot := &ErasedSlot{
		Board: s.Table.Board, Period: s.Table.Period, Global: s.Table.Global,
		Rank: s.Rank, Competition: s.Competition, Standing: StandingOf(s.Standing), Token: s.Token,
		Segments: bytesOf(s.Segments),
	}
	for _, ranks := range s.SegmentRanks {
		slot.SegmentRanks = append(slot.SegmentRanks, uint64(ranks[board.Ordinal]))
		slot.SegmentCompetitions = append(slot.SegmentCompetitions, uint64(ranks[board.Competition]))
	}
	return slot
}

// Entry returns the slot as an entry of one segment or, if that is empty, of the whole table. It reports false if the
// slot is not in the segment.
func (s *ErasedSlot) Entry(within board.Segment) (entry board.Entry, found bool) {
	entry = board.Entry{
		Ranks: [2]int{board.Ordinal: int(s.Rank), board.Competition: int(s.Competition)},
		Token: s.Token, Segments: board.Segments(s.Segments),
	}
	entry.SetStanding(s.Standing.Domain())
	if within == "" {
		return entry, true
	}
	i := slices.Index(slices.Collect(entry.Segments.All()), within)
	if i >= 0 {
		entry.Ranks = [2]int{board.Ordinal: int(s.SegmentRanks[i]), board.Competition: int(s.SegmentCompetitions[i])}
	}
	return entry, i >= 0
}

// Table names the standings that the slot is in.
func (s *ErasedSlot) Table() board.TableID {
	return board.TableID{Board: s.Board, Period: s.Period, Global: s.Global}
}

// Time is when an event happened, by its sender's word or else its arrival.
func (e *Event) Time() int64 {
	if e.At != nil {
		return *e.At
	}
	return e.Arrival
}

// Taken reports that the record's event was neither refused nor a duplicate.
func (r *Record) Taken() bool {
	return r.Outcome == Outcome_OUTCOME_APPLIED || r.Outcome == Outcome_OUTCOME_UNCHANGED
}

// Counted reports that the record is of a sender's event that took effect, or that might have with
// another score before it.
func (r *Record) Counted() bool { return r.Taken() && r.Event.Op.Domain().HasOperand() && !r.NoEffect }

// ConvertTo brings a record up to date with the conversions that its board has had since. It reports false if a score
// no longer fits.
func (r *Record) ConvertTo(def *board.Definition) (fits bool) {
	conversion := def.ConversionSince(r.RuleVersion)
	r.RuleVersion = max(r.RuleVersion, conversion.Version)
	r.Period = max(r.Period, conversion.Period)
	scores := []*int64{&r.Event.Operand}
	for _, standing := range []*Standing{r.Before, r.After} {
		if standing != nil {
			scores = append(scores, &standing.Score)
		}
	}
	for _, score := range scores {
		*score, fits = fixed.AddDecimals(*score, conversion.AddedDecimals)
		if !fits {
			return false
		}
	}
	return true
}
