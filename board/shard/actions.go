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
	if event.Life != 0 {
		text = binary.AppendVarint(text, event.Life)
	}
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
			return needsUser(event)
		}
		if s.findCounted().until > s.draft.now {
			s.record.NoEffect = true
			return nil
		}
		count = 1
	}
	points, refusal := board.ActionPoints(s.def, action, count, event.Tags)
	event.Operand = points
	return refusal
}

func needsUser(event *stored.Event) *problem.Error {
	return problem.New(problem.WrongOperation, "action %q counts once for each user, so it needs user", event.Action)
}

// onceMarkBytes is the usual size of an encoded stored.OnceMark, besides its tags.
const onceMarkBytes = 16

// counted is a user's action that may not count again. The zero value is none.
type counted struct {
	// until is when it may.
	until int64
	// mark is an encoded stored.OnceMark. It is empty for an action of format 1.
	mark []byte
	// isInBatch says that the action has yet to be applied.
	isInBatch bool
}

func (s *scoreDecision) onceKey() entryKey {
	return entryKey{s.event.Board, s.span.Period, onceID(s.event)}
}

func (s *scoreDecision) findCounted() counted {
	key := s.onceKey()
	if action, changed := s.draft.onces[key]; changed {
		return action
	}
	held, _ := s.board.find(onceKey(key.period)).get(key.member)
	return counted{until: held.Score, mark: held.Meta}
}

// markOnce keeps the event's user from counting again for as long as their points count.
func (s *scoreDecision) markOnce() {
	record := s.record
	record.Once = board.Never
	if tally := record.Tally; tally != nil {
		record.Once = window.Of(s.def).Expires(tally.Bucket)
	}
	record.OnceMark = stored.Marshal(&stored.OnceMark{
		RuleVersion: record.RuleVersion, Points: s.event.Operand, Tags: s.event.Tags,
		Bucket: record.Tally.GetBucket(), Step: record.Tally.GetStep(),
	})
	s.draft.onces[s.onceKey()] = counted{until: record.Once, mark: record.OnceMark, isInBatch: true}
}

func (b *boardState) applyOnce(record *stored.Record) {
	key := onceKey(record.Period)
	id := onceID(record.Event)
	if record.Event.Op != stored.Op_OP_VOID && !record.Event.Undo {
		b.ensureTable(key).set(ranking.Key{Score: record.Once, Member: id}, record.OnceMark, false)
		return
	}
	// With another time, the entry is of an action that came after the voided one had left the window.
	if held, found := b.find(key).get(id); found && held.Score == record.Once {
		b.find(key).remove(id)
	}
}
