package stored

import "github.com/rungdb/rung/board"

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
func StandingOf(s board.Standing) *Standing { return &Standing{Score: s.Score, Tie: s.Tie} }

// Domain undoes StandingOf. Nil gives the zero standing.
func (s *Standing) Domain() board.Standing {
	return board.Standing{Score: s.GetScore(), Tie: s.GetTie()}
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
	return &ErasedSlot{
		Board: s.Table.Board, Period: s.Table.Period, Global: s.Table.Global,
		Rank: s.Rank, Competition: s.Competition, Standing: StandingOf(s.Standing), Token: s.Token,
	}
}

// Domain undoes ErasedSlotOf.
func (s *ErasedSlot) Domain() board.ErasedSlot {
	return board.ErasedSlot{
		Table: s.Table(), Rank: s.Rank, Competition: s.Competition, Standing: s.Standing.Domain(), Token: s.Token,
	}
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
