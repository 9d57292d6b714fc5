package shard

import (
	"cmp"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

var (
	// errHeldBack stands for an event that Draft.StopAfterRefusal keeps from being taken.
	errHeldBack  = problem.New(problem.Busy, "held back")
	errTableFull = problem.New(problem.LimitReached,
		"the board or counter has its limit of 16 GiB of ids and meta in one shard")
)

// scoreDecision decides one add, set, best, action or delete.
type scoreDecision struct {
	draft  *Draft
	def    *board.Definition
	board  *boardState
	record *stored.Record
	event  *stored.Event
	span   calendar.Span
	// isClosed says that the period takes no events, although the shard may not have sealed it.
	isClosed bool
	key      entryKey
	before   draftEntry
	// countsOnce says that the event is an action which counts once for each user.
	countsOnce bool
}

// newScoreDecision fills in the record as that of an event without effect.
func newScoreDecision(draft *Draft, def *board.Definition, record *stored.Record) scoreDecision {
	event := record.Event
	s := scoreDecision{draft: draft, def: def, record: record, event: event}
	s.board = draft.state.Boards.get(event.Board)
	s.span = draft.spanOf(def, event)
	s.isClosed = def.Periods != nil && draft.lastSpanIsClosed
	s.key = entryKey{event.Board, s.span.Period, event.Member}
	s.before = draft.entry(s.key)
	record.Period = s.span.Period
	record.Before = s.before.standing
	record.After = s.before.standing
	record.Unseated = def.League != nil && s.before.segments.Has(board.Unseated)
	if def.Attempts > 0 {
		record.Attempts = new(s.before.attempts)
	}
	return s
}

// decide completes the record if the event is taken. A refused event is decided afresh when it is sent again.
func (s *scoreDecision) decide() (stored.Outcome, *problem.Error) {
	unusable := s.event.Unusable.Problem()
	// An event that was taken before can be ahead of a clock that has been set back since.
	if unusable != nil && unusable.Code != problem.FutureTime {
		return 0, unusable
	}
	var id eventID
	if s.event.Id != "" {
		id = idOf(s.event)
	}
	if taken, conflict := s.draft.dedup.takenBefore(s.event, id); taken || conflict != nil {
		return stored.Outcome_OUTCOME_DUPLICATE, conflict
	}
	if unusable != nil {
		return 0, unusable
	}
	if refusal := cmp.Or(s.checkPeriod(), s.checkAttempts()); refusal != nil {
		return 0, refusal
	}
	after, refusal := s.evaluate()
	if refusal != nil {
		return 0, refusal
	}
	if s.draft.StopAfterRefusal {
		return 0, errHeldBack
	}
	if refusal := s.takeRoom(); refusal != nil {
		return 0, refusal
	}
	if refusal := s.draft.dedup.rememberTaken(s.event, id); refusal != nil {
		return 0, refusal
	}
	return s.take(after), nil
}

// take notes the event's effect in the record and in the draft.
func (s *scoreDecision) take(after *stored.Standing) stored.Outcome {
	record := s.record
	if s.event.Undo && record.Once != 0 {
		s.draft.onces[s.onceKey()] = counted{}
	}
	if record.NoEffect {
		return stored.Outcome_OUTCOME_UNCHANGED
	}
	if s.countsOnce {
		s.markOnce()
	}
	entry := draftEntry{
		standing: after,
		meta:     changeMeta(record, s.before.meta, after),
		rest:     record.Tally.GetRest(),
		mass:     record.Tally.GetMass(),
	}
	if after != nil {
		entry.segments = s.changeSegments()
		entry.written = s.before.written
		entry.recomputed = s.before.recomputed
		if s.event.IfNewer {
			entry.written = max(entry.written, s.event.Time())
		}
		if record.Attempts != nil && !s.event.Undo {
			*record.Attempts++
		}
		entry.attempts = record.GetAttempts()
	}
	s.draft.entries[s.key] = entry
	if after == record.Before {
		return stored.Outcome_OUTCOME_UNCHANGED
	}
	record.After = after
	return stored.Outcome_OUTCOME_APPLIED
}

func (s *scoreDecision) checkPeriod() *problem.Error {
	reset := s.def.Periods
	if reset == nil {
		return nil
	}
	period := s.span.Period
	sealed := s.board.isSealed(ownKey(period)) || s.isClosed
	switch {
	case reset.Every == board.EveryOnce && period < 1:
		return problem.New(problem.NotOpen, "the time %s is before the tournament, which starts at %s",
			formatTime(s.event.Time()), formatTime(reset.Start))
	case reset.Every == board.EveryOnce && period > 1:
		return problem.New(problem.Late, "the time %s is after the tournament, which ended at %s",
			formatTime(s.event.Time()), formatTime(s.span.Start))
	case period < 1 && reset.Every == board.EveryLength:
		return problem.New(problem.PeriodNotFound, "the time %s is before the board's first period, which starts at %s",
			formatTime(s.event.Time()), formatTime(reset.Start))
	case sealed && calendar.Of(s.def).EndsInFuture(period, s.event.Arrival):
		return problem.New(problem.Unavailable, "period %s was made final by a clock that was ahead of the present "+
			"one; it is opened again, unless the node's log says why not", calendar.Of(s.def).ID(period))
	case sealed || s.event.Arrival-reset.Grace >= s.span.End:
		return problem.New(problem.Late, "the time %s is in period %s, which ended at %s, and its grace is over",
			formatTime(s.event.Time()), calendar.Of(s.def).ID(period), formatTime(s.span.End))
	}
	return nil
}

func (s *scoreDecision) checkAttempts() *problem.Error {
	if s.def.Attempts == 0 || s.before.attempts < s.def.Attempts || s.event.Op == stored.Op_OP_DELETE || s.event.Undo {
		return nil
	}
	return problem.New(problem.NoAttempts, "member %q has used all %d attempts", s.event.Member, s.def.Attempts)
}

// isOutdated reports that the event asks to be ignored, as the score has been written at a later time.
func (s *scoreDecision) isOutdated() bool {
	before := s.before
	return s.event.IfNewer && before.standing != nil && s.event.Time() < max(before.standing.Tie, before.written)
}

func formatTime(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.RFC3339Nano) }

// evaluate returns the member's standing after the event. It returns the record's Before itself if that stays.
func (s *scoreDecision) evaluate() (*stored.Standing, *problem.Error) {
	switch {
	case s.event.Blocked:
		s.record.NoEffect = true
		return s.record.Before, nil
	case s.event.Undo:
		return s.evaluateUndo()
	}
	if s.event.Op == stored.Op_OP_ACTION {
		if refusal := s.weighAction(); refusal != nil || s.record.NoEffect {
			return s.record.Before, refusal
		}
	}
	if s.def.Window != nil && s.event.Op != stored.Op_OP_DELETE {
		return s.evaluateInWindow()
	}
	if s.isOutdated() {
		s.record.NoEffect = true
		return s.record.Before, nil
	}
	return evaluate(s.def, s.event, s.record.Before)
}

// evaluate is board.Evaluate for the stored forms. It returns before itself if the standing stays.
func evaluate(def *board.Definition, event *stored.Event, before *stored.Standing) (*stored.Standing, *problem.Error) {
	if event.Op == stored.Op_OP_DELETE {
		return nil, nil
	}
	var old *board.Standing
	if before != nil {
		old = new(before.Domain())
	}
	after, refusal := board.Evaluate(def, updateOf(event), old)
	if refusal != nil {
		return nil, refusal
	}
	if old != nil && after == *old {
		return before, nil
	}
	return stored.StandingOf(after), nil
}

func updateOf(event *stored.Event) board.ScoreUpdate {
	return board.ScoreUpdate{
		Op: event.Op.Domain(), Operand: event.Operand, Further: board.Further(event.Further),
		Time: event.Time(), Arrival: event.Arrival,
	}
}

// takeRoom reserves what an event that the rules have taken will add. One that adds nothing, such as a new score
// for a member who has one, needs no room.
func (s *scoreDecision) takeRoom() *problem.Error {
	event := s.event
	deletes := event.Op == stored.Op_OP_DELETE
	if !deletes && s.board.find(ownKey(s.span.Period)).isFull() {
		return errTableFull
	}
	if event.Op == stored.Op_OP_ACTION && s.board.find(onceKey(s.span.Period)).isFull() {
		return errTableFull
	}
	bytes := 0
	if event.Source != "" {
		if _, known := s.draft.dedup.highestSeq(event.Source); !known {
			bytes += sourceBytes + len(event.Source)
		}
	}
	if !deletes && !s.record.NoEffect && !event.Undo {
		bytes += s.growth()
	}
	if bytes == 0 {
		return nil
	}
	return s.draft.Room.Take(bytes)
}

// growth is the memory that the event's entries are expected to add.
func (s *scoreDecision) growth() int {
	newEntryBytes := entryBytes + len(s.event.Member)
	bytes := max(len(s.event.Meta)-len(s.before.meta.json), 0) + s.segmentGrowth()
	if s.before.standing == nil {
		bytes += newEntryBytes + len(s.event.Further)
		if s.def.League != nil {
			bytes += newEntryBytes // The member may be given a tier.
		}
	}
	if s.def.Global != board.MergeNone {
		bytes *= 2
	}
	if tally := s.record.Tally; tally != nil && window.Of(s.def).KeepsBuckets(int(tally.Step)) {
		if _, held := s.board.find(bucketKey(tally.Bucket, int(tally.Step))).get(s.event.Member); !held {
			bytes += newEntryBytes
		}
	}
	if s.countsOnce {
		bytes += entryBytes + onceMarkBytes
		for _, tag := range s.event.Tags {
			bytes += len(tag)
		}
	}
	return bytes
}
