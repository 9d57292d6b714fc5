package shard

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

var (
	// ErrNotHeld refuses a void that would have to guess.
	ErrNotHeld = problem.New(problem.EventNotFound, "the member's events since that one are no longer all held, "+
		"or the board has been replaced or restored since; use set instead")
	errVoidedMeanwhile = problem.New(problem.Busy, "another void of this member came meanwhile")
	errVoidOfUndo      = problem.New(problem.WrongOperation, "an undo cannot be voided; send its action again")
)

// Undoing works out a member's standing as if some events of one period had never come. It is given the member's
// records on one board twice, in order: all of them to Find, and then those from Start on to Replay. The other events
// keep their outcomes: none is refused or taken in hindsight.
type Undoing struct {
	// Target is nil until an event has been found. It is the last one.
	Target *stored.Record
	// Several has every event that is found voided, and not only the last.
	Several bool
	// targets are in order, and all have an effect to take back.
	targets []placedRecord
	def     *board.Definition
	// voidedBy has the place of the void of each event that has one.
	voidedBy map[board.Place]board.Place
	// lastMeta is the last record with meta before the first target.
	lastMeta placedRecord

	began bool
	// lastDeletion is the place of the member's last deletion, or 0.
	lastDeletion board.Place
	// standing and written are as they would be without the targets. actual is as the last record left it.
	standing, actual *stored.Standing
	written          int64
	meta             metaReplay
	// leftOut has the events that standing lacks and actual may have. It is only for passing a recomputation, which is
	// not possible unless they all add to the score.
	leftOut     []placedRecord
	onlyHasAdds bool
}

type placedRecord struct {
	at     board.Place
	record *stored.Record
}

// NewUndoing begins a void on a board.
func NewUndoing(def *board.Definition) *Undoing {
	return &Undoing{def: def, voidedBy: map[board.Place]board.Place{}, onlyHasAdds: true}
}

// Find takes the next record. An id can be used again after a day, so the last record that is the target counts.
func (u *Undoing) Find(at board.Place, record *stored.Record, isTarget bool) {
	event := record.Event
	if isTarget {
		u.Target = record
		if !u.Several {
			u.targets = nil
		}
	}
	switch {
	case event.Op == stored.Op_OP_VOID:
		u.voidedBy[event.Voids] = at
		if i, found := u.findTarget(event.Voids); found {
			u.targets = slices.Delete(u.targets, i, i+1)
		}
	case event.Undo && record.Taken():
		u.targets = slices.DeleteFunc(u.targets, func(t placedRecord) bool { return undoes(record, t.record) })
	case isTarget && record.Counted():
		u.targets = append(u.targets, placedRecord{at, record})
	}
	if u.Target == nil && record.Counted() && len(event.Meta) > 0 {
		u.lastMeta = placedRecord{at, record}
	}
}

func undoes(undo, action *stored.Record) bool {
	return undo.Once != 0 && undo.Once == action.Once && undo.Period == action.Period &&
		undo.Event.Action == action.Event.Action && bytes.Equal(undo.Event.User, action.Event.User)
}

func (u *Undoing) findTarget(at board.Place) (index int, found bool) {
	return slices.BinarySearchFunc(
		u.targets, at, func(t placedRecord, at board.Place) int { return cmp.Compare(t.at, at) })
}

// Len is the number of events that have an effect to take back.
func (u *Undoing) Len() int { return len(u.targets) }

// NoEffect reports that there are none.
func (u *Undoing) NoEffect() bool { return len(u.targets) == 0 }

// Start is the first record to replay. A record's Before includes the events that were voided only later, so the
// replay must begin before those. Without any effect to take back, nothing needs replaying.
func (u *Undoing) Start() board.Place {
	if u.NoEffect() {
		return board.Never
	}
	start := u.targets[0].at
	for moved := true; moved; {
		moved = false
		for event, void := range u.voidedBy {
			if event < start && void > start {
				start = event
				moved = true
			}
		}
	}
	return start
}

// Replay takes the next record from Start on.
func (u *Undoing) Replay(at board.Place, record *stored.Record) error {
	event := record.Event
	if record.Period != u.Target.Period || event.Op.Domain().LeavesScores() {
		return nil
	}
	if last := u.lastMeta; last.record != nil && last.record.Period == record.Period && last.at < at &&
		u.voidedBy[last.at] == 0 {
		u.meta.earlier, _ = metaSetBy(last.record)
	}
	u.meta.observe(record)
	undoesTarget := func(t placedRecord) bool { return t.at < at && undoes(record, t.record) }
	if event.Undo && record.Taken() && slices.ContainsFunc(u.targets, undoesTarget) {
		return errVoidedMeanwhile
	}
	if event.Op == stored.Op_OP_DELETE && record.Taken() {
		u.lastDeletion = at
	}
	if u.def.Window != nil {
		return u.replayInWindow(at, record)
	}
	if !u.began {
		if at != u.Start() {
			return ErrNotHeld
		}
		u.began = true
		u.standing = record.Before
		u.actual = record.Before
	}
	if !sameStanding(record.Before, u.actual) || record.RuleVersion < u.def.ReplacementVersion() {
		return ErrNotHeld
	}
	u.actual = record.After
	return u.replayScore(at, record)
}

func (u *Undoing) replayScore(at board.Place, record *stored.Record) error {
	switch event := record.Event; {
	case event.Op == stored.Op_OP_VOID && u.voidedBy[event.Voids] != at:
		return errVoidedMeanwhile
	case event.Op == stored.Op_OP_DELETE && record.Taken():
		u.standing = nil
		u.written = 0
		u.leftOut = nil
		u.onlyHasAdds = true
	case event.Op == stored.Op_OP_RECOMPUTE:
		return u.passRecomputation(at, record)
	case u.stillCounts(at, record):
		after, refusal := evaluate(unguarded(u.def), event, u.standing)
		if refusal != nil {
			return refusal
		}
		u.meta.step(effectOnMeta(event, u.standing, after), metaOf(event))
		u.standing = after
		u.written = max(u.written, event.Time())
		if event.Op == stored.Op_OP_SET {
			u.leftOut = nil
			u.onlyHasAdds = true
		} else if event.Op == stored.Op_OP_BEST && len(u.leftOut) > 0 {
			u.onlyHasAdds = false
		}
	case record.Counted():
		u.leftOut = append(u.leftOut, placedRecord{at, record})
		u.onlyHasAdds = u.onlyHasAdds && event.Op != stored.Op_OP_SET && event.Op != stored.Op_OP_BEST
	}
	return nil
}

// passRecomputation takes its score, less what the events that are left out came to under its weights.
func (u *Undoing) passRecomputation(at board.Place, record *stored.Record) error {
	if u.standing == nil {
		return nil
	}
	score := record.After.GetScore()
	for _, left := range u.leftOut {
		if void := u.voidedBy[left.at]; void != 0 && void < at {
			continue
		}
		points, known := pointsUnder(u.def, record.Recomputation, left.record)
		if !known || !u.onlyHasAdds {
			return ErrNotHeld
		}
		score -= points
	}
	u.standing = &stored.Standing{Score: score, Tie: u.standing.Tie, Further: u.standing.Further}
	return nil
}

// pointsUnder is what an event adds to an entry that a recomputation has changed, unless its version is 0.
func pointsUnder(def *board.Definition, recomputation uint32, record *stored.Record) (points int64, known bool) {
	if recomputation == 0 || record.Event.Op != stored.Op_OP_ACTION {
		return record.Event.Operand, true
	}
	r := def.Recomputation(recomputation)
	if r == nil || def.LastConversion() > recomputation {
		return 0, false
	}
	points, refusal := reweigh(def, r, record)
	return points, refusal == nil
}

func (u *Undoing) stillCounts(at board.Place, record *stored.Record) bool {
	_, isTarget := u.findTarget(at)
	return record.Counted() && !isTarget && u.voidedBy[at] == 0
}

// replayInWindow follows only the meta. The points are simply taken out of their bucket, unless a deletion has taken
// them already.
func (u *Undoing) replayInWindow(at board.Place, record *stored.Record) error {
	event := record.Event
	if _, isOfTarget := u.findTarget(event.Voids); isOfTarget && event.Op == stored.Op_OP_VOID {
		return errVoidedMeanwhile
	}
	if at == u.targets[0].at {
		u.began = true
	}
	if record.Before == nil {
		u.meta.step(metaReplaced, entryMeta{})
	}
	if u.stillCounts(at, record) && len(event.Meta) > 0 {
		u.meta.step(metaReplaced, metaOf(event))
	}
	return nil
}

// explains reports that the replayed records lead from the targets to the member's present standing.
func (u *Undoing) explains(def *board.Definition, current *stored.Standing) bool {
	if !u.began || u.targets[0].record.RuleVersion < def.ReplacementVersion() {
		return false
	}
	return def.Window != nil || sameStanding(current, u.actual)
}

func sameStanding(a, b *stored.Standing) bool {
	return (a == nil) == (b == nil) && a.Domain() == b.Domain()
}

// Void journals an undoing that has been given every record up to this batch, with a record for each of its events. It
// returns the last of those. After an error it has journaled nothing.
func (d *Draft) Void(def *board.Definition, u *Undoing, keyName string) (*stored.Record, error) {
	target := u.Target
	current := d.entry(entryKey{def.Incarnation, target.Period, target.Event.Member})
	if err := d.checkVoid(def, u, current); err != nil {
		return nil, err
	}
	newVoid := func(of board.Place) *stored.Record {
		void := &stored.Record{
			Event: &stored.Event{
				Board: def.Incarnation, Member: target.Event.Member, Op: stored.Op_OP_VOID,
				Arrival: d.now, KeyName: keyName, Voids: of,
			},
			Outcome: stored.Outcome_OUTCOME_UNCHANGED, RuleVersion: def.Version, Period: target.Period,
			Before: current.standing, After: current.standing,
		}
		if def.Attempts > 0 {
			void.Attempts = new(current.attempts)
		}
		return void
	}
	if u.NoEffect() {
		return newVoid(0), nil
	}
	var voids []*stored.Record
	for _, t := range u.targets {
		void := newVoid(t.at)
		if err := d.takeBack(def, u, t, void, current); err != nil {
			return nil, err
		}
		if !void.NoEffect {
			u.meta.restore(void, current.meta)
			if meta, replaced := metaSetBy(void); replaced {
				current.meta = meta
			}
			current.standing = void.After
			current.rest = void.Tally.GetRest()
			current.mass = void.Tally.GetMass()
		}
		current.attempts = void.GetAttempts()
		voids = append(voids, void)
	}
	d.Use(def)
	for _, void := range voids {
		d.add(void)
	}
	return voids[len(voids)-1], nil
}

func (d *Draft) checkVoid(def *board.Definition, u *Undoing, current draftEntry) error {
	target := u.Target
	switch {
	case def.Deleted() != nil:
		return def.Deleted()
	case def.LastConversion() != u.def.LastConversion() || d.state.Boards.awaitsConversion(def):
		return ErrConverting
	case target.Event.Life < d.state.Erasures.LeastLife(def.Entity, target.Event.Member):
		return ErrErased
	case target.Event.Undo && !u.Several:
		return errVoidOfUndo
	case u.NoEffect():
		return nil
	case d.state.Boards.get(def.Incarnation).isSealed(ownKey(target.Period)):
		return problem.New(problem.PeriodFinal,
			"the event is in period %s, whose standings are final", calendar.Of(def).ID(target.Period))
	case !u.explains(def, current.standing):
		return ErrNotHeld
	}
	return nil
}

// takeBack completes the void of one event. Without a window, the first of several takes the points of all.
func (d *Draft) takeBack(
	def *board.Definition, u *Undoing, target placedRecord, void *stored.Record, current draftEntry,
) error {
	void.Outcome = stored.Outcome_OUTCOME_APPLIED
	wasDeleted := u.lastDeletion > target.at
	switch {
	case def.Window == nil:
		void.After = u.standing
		void.Stamp = u.written
	case wasDeleted:
		void.NoEffect = true
	default:
		points, known := pointsUnder(def, current.recomputed, target.record)
		if !known {
			return ErrNotHeld
		}
		d.voidInWindow(def, void, target.record, points, current)
	}
	if void.Attempts != nil && target.record.Attempts != nil && !wasDeleted && current.attempts > 0 {
		*void.Attempts--
	}
	if target.record.Once != 0 {
		void.Once = target.record.Once
		void.Event.Action = target.record.Event.Action
		void.Event.User = target.record.Event.User
	}
	return nil
}
