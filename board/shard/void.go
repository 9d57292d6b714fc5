package shard

import (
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
)

// Undoing works out a member's standing as if one event had never come. It is given the member's records on one
// board twice, in order: all of them to Find, and then those from Start on to Replay. The other events keep their
// outcomes: none is refused or taken in hindsight.
type Undoing struct {
	// Target is nil until the event has been found.
	Target   *stored.Record
	targetAt board.Place
	def      *board.Definition
	// voidedBy has the place of the void of each event that has one.
	voidedBy map[board.Place]board.Place
	// lastMeta is the last record with meta before the target.
	lastMeta   *stored.Record
	lastMetaAt board.Place

	began bool
	// deleted says that the member was deleted after the target.
	deleted bool
	// standing and written are as they would be without the target. actual is as the last record left it.
	standing, actual *stored.Standing
	written          int64
	meta             metaReplay
}

// NewUndoing begins a void on a board.
func NewUndoing(def *board.Definition) *Undoing {
	return &Undoing{def: def, voidedBy: map[board.Place]board.Place{}}
}

// Find takes the next record. An id can be used again after a day, so the last record that is the target counts.
func (u *Undoing) Find(at board.Place, record *stored.Record, isTarget bool) {
	if isTarget {
		u.Target = record
		u.targetAt = at
	} else if record.Event.Op == stored.Op_OP_VOID {
		u.voidedBy[record.Event.Voids] = at
	}
	if u.Target == nil && record.Counted() && len(record.Event.Meta) > 0 {
		u.lastMeta = record
		u.lastMetaAt = at
	}
}

// NoEffect reports that the target has no effect to take back.
func (u *Undoing) NoEffect() bool { return !u.Target.Counted() || u.voidedBy[u.targetAt] != 0 }

// Start is the first record to replay. A record's Before includes the events that were voided only later, so the
// replay must begin before those.
func (u *Undoing) Start() board.Place {
	start := u.targetAt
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
	if op := record.Event.Op; record.Period != u.Target.Period || op == stored.Op_OP_CLAIM || op == stored.Op_OP_TIER {
		return nil
	}
	if u.lastMeta != nil && u.lastMeta.Period == record.Period && u.lastMetaAt < at && u.voidedBy[u.lastMetaAt] == 0 {
		u.meta.earlier, _ = metaSetBy(u.lastMeta)
	}
	u.meta.observe(record)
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
	switch event := record.Event; {
	case event.Op == stored.Op_OP_VOID && u.voidedBy[event.Voids] != at:
		return errVoidedMeanwhile
	case event.Op == stored.Op_OP_DELETE && record.Taken():
		u.standing = nil
		u.written = 0
		u.deleted = u.deleted || at > u.targetAt
	case u.stillCounts(at, record):
		unguarded := &board.Definition{Ascending: u.def.Ascending, Decimals: u.def.Decimals, Columns: u.def.Columns}
		after, refusal := evaluate(unguarded, event, u.standing)
		if refusal != nil {
			return refusal
		}
		u.meta.step(effectOnMeta(event, u.standing, after), metaOf(event))
		u.standing = after
		u.written = max(u.written, event.Time())
	}
	return nil
}

func (u *Undoing) stillCounts(at board.Place, record *stored.Record) bool {
	return record.Counted() && at != u.targetAt && u.voidedBy[at] == 0
}

// replayInWindow follows only the meta and deletions. The points are simply taken out of their bucket, unless a
// deletion has taken them already.
func (u *Undoing) replayInWindow(at board.Place, record *stored.Record) error {
	event := record.Event
	if event.Op == stored.Op_OP_VOID && event.Voids == u.targetAt {
		return errVoidedMeanwhile
	}
	if at == u.targetAt {
		u.began = true
	}
	if u.began && event.Op == stored.Op_OP_DELETE && record.Taken() {
		u.deleted = true
	}
	if record.Before == nil {
		u.meta.step(metaReplaced, entryMeta{})
	}
	if u.stillCounts(at, record) && len(event.Meta) > 0 {
		u.meta.step(metaReplaced, metaOf(event))
	}
	return nil
}

// explains reports that the replayed records lead from the target to the member's present standing.
func (u *Undoing) explains(def *board.Definition, current *stored.Standing) bool {
	if !u.began || u.Target.RuleVersion < def.ReplacementVersion() {
		return false
	}
	return def.Window != nil || sameStanding(current, u.actual)
}

func sameStanding(a, b *stored.Standing) bool {
	return (a == nil) == (b == nil) && a.Domain() == b.Domain()
}

// Void journals an undoing that has been given every record up to this batch.
func (d *Draft) Void(def *board.Definition, u *Undoing, keyName string) (*stored.Record, error) {
	target := u.Target
	event := &stored.Event{
		Board: def.Incarnation, Member: target.Event.Member, Op: stored.Op_OP_VOID,
		Arrival: d.now, KeyName: keyName, Voids: u.targetAt,
	}
	current := d.entry(entryKey{def.Incarnation, target.Period, event.Member})
	void := &stored.Record{
		Event: event, Outcome: stored.Outcome_OUTCOME_UNCHANGED, RuleVersion: def.Version, Period: target.Period,
		Before: current.standing, After: current.standing,
	}
	if def.Attempts > 0 {
		void.Attempts = new(current.attempts)
	}
	switch {
	case def.LastConversion() != u.def.LastConversion() || d.state.Boards.awaitsConversion(def):
		return nil, ErrConverting
	case d.state.Erasures.Of(def.Entity, event.Member) != nil:
		return nil, ErrErased
	case u.NoEffect():
		return void, nil
	case d.state.Boards.get(def.Incarnation).isSealed(ownKey(target.Period)):
		return nil, problem.New(problem.PeriodFinal,
			"the event is in period %s, whose standings are final", calendar.Of(def).ID(target.Period))
	case !u.explains(def, current.standing):
		return nil, ErrNotHeld
	}
	void.Outcome = stored.Outcome_OUTCOME_APPLIED
	switch {
	case def.Window == nil:
		void.After = u.standing
		void.Stamp = u.written
	case u.deleted:
		void.NoEffect = true
	default:
		d.voidInWindow(def, void, target, current)
	}
	if !void.NoEffect {
		u.meta.restore(void, current.meta)
	}
	if void.Attempts != nil && target.Attempts != nil && !u.deleted && current.attempts > 0 {
		*void.Attempts--
	}
	if target.Once != 0 {
		void.Once = target.Once
		event.Action = target.Event.Action
		event.User = target.Event.User
	}
	d.Use(def)
	return d.add(void), nil
}
