package board

import (
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Place is where a record lies in its shard's journal.
type Place = uint64

// PlaceOf relies on a batch having under 65,536 records.
func PlaceOf(sequence uint64, index int) Place { return sequence<<16 | uint64(index) }

// Counted reports that a record is a sender's event that took effect, or might have with another
// score before it.
func Counted(r *stored.Record) bool {
	return taken(r) && HasOperand(r.Event.Op) && !r.NoEffect
}

// HasOperand tells senders' operations from administrators'.
func HasOperand(op stored.Op) bool {
	return op == stored.Op_OP_ADD || op == stored.Op_OP_SET || op == stored.Op_OP_BEST || op == stored.Op_OP_ACTION
}

// Undoing works out a member's standing as if one event had never come. It is given their records
// on one board twice, in order: all of them to Find, and those from Start on to Replay. The other
// events keep their outcomes: none is refused or taken in hindsight.
type Undoing struct {
	def *Definition
	// Target is nil until the event has been found.
	Target *stored.Record
	place  Place
	voided map[Place]Place // by what
	// lastMeta is the last record with meta before the target.
	lastMeta   *stored.Record
	lastMetaAt Place

	began, deleted bool
	standing, last *stored.Standing // as it would be, and as the last record left it
	written        int64
	meta           metaReplay
}

// NewUndoing begins a void on a board.
func NewUndoing(def *Definition) *Undoing { return &Undoing{def: def, voided: map[Place]Place{}} }

// Find takes the next record. Of several that are the target, as an id can be after a day, the last counts.
func (u *Undoing) Find(at Place, r *stored.Record, isTarget bool) {
	if isTarget {
		u.Target, u.place = r, at
	} else if r.Event.Op == stored.Op_OP_VOID {
		u.voided[r.Event.Voids] = at
	}
	if u.Target == nil && Counted(r) && len(r.Event.Meta) > 0 {
		u.lastMeta, u.lastMetaAt = r, at
	}
}

// NoEffect reports that the target has no effect to take back.
func (u *Undoing) NoEffect() bool { return !Counted(u.Target) || u.voided[u.place] != 0 }

// Start is the first record to replay. A record's standing before it includes the events that were
// voided only later, so the replay must begin before those.
func (u *Undoing) Start() Place {
	for start, moved := u.place, true; ; {
		if !moved {
			return start
		}
		moved = false
		for event, void := range u.voided {
			if event < start && void > start {
				start, moved = event, true
			}
		}
	}
}

// ErrNotHeld refuses a void that would have to guess.
var ErrNotHeld = problem.New(problem.EventNotFound,
	"the member's events since that one are no longer all held, or the board has been replaced or restored since; use set instead")

// Replay takes the next record from Start on.
func (u *Undoing) Replay(at Place, r *stored.Record) error {
	if r.Period != u.Target.Period {
		return nil
	}
	if u.lastMeta != nil && u.lastMeta.Period == r.Period && u.lastMetaAt < at && u.voided[u.lastMetaAt] == 0 {
		u.meta.earlier, _ = metaSetBy(u.lastMeta)
	}
	u.meta.observe(r)
	if u.def.Window != nil {
		return u.watch(at, r)
	}
	if !u.began {
		if at != u.Start() {
			return ErrNotHeld
		}
		u.began, u.standing, u.last = true, r.Before, r.Before
	}
	if !sameStanding(r.Before, u.last) || r.RuleVersion < u.def.Replacement.GetVersion() {
		return ErrNotHeld
	}
	e := r.Event
	switch u.last = r.After; {
	case e.Op == stored.Op_OP_VOID && u.voided[e.Voids] != at:
		return errVoidedMeanwhile
	case e.Op == stored.Op_OP_DELETE && taken(r):
		u.standing, u.written = nil, 0
	case u.stillCounts(at, r):
		after, refusal := evaluate(&Definition{Ascending: u.def.Ascending, Decimals: u.def.Decimals}, e, u.standing)
		if refusal != nil {
			return refusal
		}
		u.meta.step(effectOnMeta(e, u.standing, after), metaOf(e))
		u.standing, u.written = after, max(u.written, timeOf(e))
	}
	return nil
}

func (u *Undoing) stillCounts(at Place, r *stored.Record) bool {
	return Counted(r) && at != u.place && u.voided[at] == 0
}

var errVoidedMeanwhile = problem.New(problem.Busy, "another void of this member came meanwhile")

// watch is Replay on a board with a window, where points are simply taken out of their bucket, unless
// a deletion has taken them already.
func (u *Undoing) watch(at Place, r *stored.Record) error {
	if r.Event.Op == stored.Op_OP_VOID && r.Event.Voids == u.place {
		return errVoidedMeanwhile
	}
	u.began = u.began || at == u.place
	u.deleted = u.deleted || u.began && r.Event.Op == stored.Op_OP_DELETE && taken(r)
	if r.Before == nil {
		u.meta.step(metaReplaced, entryMeta{})
	}
	if u.stillCounts(at, r) && len(r.Event.Meta) > 0 {
		u.meta.step(metaReplaced, metaOf(r.Event))
	}
	return nil
}

func sameStanding(a, b *stored.Standing) bool {
	return (a == nil) == (b == nil) && a.GetScore() == b.GetScore() && a.GetTie() == b.GetTie()
}

// Void journals an undoing that has been given every record up to this batch.
func (d *Draft) Void(def *Definition, u *Undoing, keyName string) (*stored.Record, error) {
	target := u.Target
	e := &stored.Event{Board: def.Incarnation, Member: target.Event.Member, Op: stored.Op_OP_VOID, Arrival: d.now, KeyName: keyName, Voids: u.place}
	r := &stored.Record{Event: e, Outcome: stored.Outcome_OUTCOME_UNCHANGED, RuleVersion: def.Version, Period: target.Period}
	current := d.entry(r)
	r.Before, r.After = current.standing, current.standing
	switch {
	case d.state.ErasureIn(EntityOf(def), e.Member) != nil:
		return nil, ErrErased
	case u.NoEffect():
		return r, nil
	case d.state.boards[e.Board].sealed(tableKey{period: r.Period}):
		return nil, problem.New(problem.PeriodFinal, "the event is in period %s, whose standings are final", CalendarOf(def).ID(r.Period))
	case !u.began || def.Window == nil && !sameStanding(r.Before, u.last) || target.RuleVersion < def.Replacement.GetVersion():
		return nil, ErrNotHeld
	}
	if r.Outcome, r.NoEffect = stored.Outcome_OUTCOME_APPLIED, u.deleted; def.Window == nil {
		r.After, r.Stamp = u.standing, u.written
	} else if !u.deleted {
		d.untally(def, r, target)
	}
	if !r.NoEffect {
		u.meta.restore(r, current.meta)
	}
	if r.Once = target.Once; r.Once != 0 {
		e.Action, e.User = target.Event.Action, target.Event.User
	}
	d.Use(def)
	return d.add(r), nil
}
