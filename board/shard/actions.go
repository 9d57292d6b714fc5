package shard

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// onceID stands for an event's member, action and user. It is part of the stored format.
func onceID(event *stored.Event) string {
	text := binary.AppendUvarint(slices.Clone(event.User), uint64(len(event.Member)))
	text = append(text, event.Member...)
	text = append(text, event.Action...)
	id := xxh3.Hash128(text).Bytes()
	return string(id[:])
}

// weighAction sets an action's operand or, if its user has counted already, the record's NoEffect.
func (s *scoreDecision) weighAction() *problem.Error {
	event := s.event
	event.Operand = 0
	action, defined := board.FindFactor(s.def.Actions, event.Action)
	if !defined {
		return board.UnknownAction(s.def, event.Action)
	}
	count := int64(max(event.Count, 1))
	s.countsOnce = action.Once
	if action.Once {
		if len(event.User) == 0 {
			return problem.New(problem.WrongOperation,
				"action %q counts once for each user, so it needs user", event.Action)
		}
		if s.hasCounted() {
			s.record.NoEffect = true
			return nil
		}
		count = 1
	}
	points, refusal := board.ActionPoints(s.def, action, count, event.Tags)
	event.Operand = points
	return refusal
}

func (s *scoreDecision) hasCounted() bool {
	id := onceID(s.event)
	held, found := s.board.find(onceKey(s.span.Period)).get(id)
	return found && held.Score > s.draft.now || s.draft.onces[entryKey{s.event.Board, s.span.Period, id}]
}

// markOnce keeps the event's user from counting again for as long as their points count.
func (s *scoreDecision) markOnce() {
	s.record.Once = board.Never
	if tally := s.record.Tally; tally != nil {
		s.record.Once = window.Of(s.def).Expires(tally.Bucket)
	}
	s.draft.onces[entryKey{s.event.Board, s.span.Period, onceID(s.event)}] = true
}

func (b *boardState) applyOnce(record *stored.Record) {
	key := onceKey(record.Period)
	id := onceID(record.Event)
	if record.Event.Op != stored.Op_OP_VOID {
		b.ensureTable(key).set(ranking.Key{Score: record.Once, Member: id}, nil, false)
		return
	}
	// With another time, the entry is of an action that came after the voided one had left the window.
	if held, found := b.find(key).get(id); found && held.Score == record.Once {
		b.find(key).remove(id)
	}
}
