package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// A team's members lie on all shards, so no shard can know its total. A reader adds the totals up once from views
// of the shards, and a TeamObserver then keeps them right.

// Share is what an entry adds to the totals of its teams. The zero value adds nothing.
type Share struct {
	Segments board.Segments
	Score    int64
}

// TeamObserver hears of the changes to the tables of boards with segments.
type TeamObserver interface {
	// ShareChanged tells of one visible member or erased slot.
	ShareChanged(table board.TableID, before, after Share)
	// Reshaped says that a board's tables have changed in some other way.
	Reshaped(board.Incarnation)
}

// ShareOf returns that of an item of a ranked table.
func ShareOf(order board.Order, item ranking.Item) Share {
	return Share{Segments: board.Segments(labelsOf(item.Meta)), Score: order.Score(item.Score)}
}

// teamObserver returns nil unless somebody may be interested in the table's teams.
func (t *table) teamObserver() TeamObserver {
	if !t.board.hasTeams || !t.key.isRanked() {
		return nil
	}
	return t.board.boards.observers.Teams
}

// shareOf is zero unless it is needed for notifyTeams.
func (t *table) shareOf(member string) Share {
	if t.teamObserver() == nil {
		return Share{}
	}
	item, found := t.visible.Get(member)
	if !found {
		return Share{}
	}
	return ShareOf(t.board.order, item)
}

// notifyTeams follows a change to a member's entry.
func (t *table) notifyTeams(member string, before Share) {
	if after := t.shareOf(member); after != before {
		t.teamObserver().ShareChanged(t.id(), before, after)
	}
}

func (t *table) notifyTeamsReshaped() {
	if observer := t.teamObserver(); observer != nil {
		observer.Reshaped(t.board.incarnation)
	}
}

// decideSegments decides an event that only changes an entry's segments.
func (s *scoreDecision) decideSegments() (stored.Outcome, *problem.Error) {
	if refusal := s.checkPeriod(); refusal != nil {
		return 0, refusal
	}
	if s.before.standing == nil {
		return 0, problem.New(problem.MemberNotFound,
			"member %q has no score on board %q; send the segments with the first one", s.event.Member, s.def.Name)
	}
	if growth := s.segmentGrowth(); growth > 0 {
		if refusal := s.draft.Room.Take(growth); refusal != nil {
			return 0, refusal
		}
	}
	entry := s.before
	entry.segments = s.changeSegments()
	s.draft.entries[s.key] = entry
	if entry.segments == s.before.segments {
		return stored.Outcome_OUTCOME_UNCHANGED, nil
	}
	return stored.Outcome_OUTCOME_APPLIED, nil
}

// segmentsAfter returns the entry's segments after the event. A league's newcomer begins unseated.
func (s *scoreDecision) segmentsAfter() board.Segments {
	segments := s.before.segments.With(board.Segments(s.event.Segments))
	if s.def.League != nil && s.before.standing == nil {
		return segments.With(board.SegmentsOf(board.Unseated))
	}
	return segments
}

// changeSegments notes in the record what the event does to the entry's segments, and returns them.
func (s *scoreDecision) changeSegments() board.Segments {
	segments := s.segmentsAfter()
	if segments != s.before.segments {
		s.record.Segments = []byte(segments)
	}
	s.record.Unseated = s.def.League != nil && segments.Has(board.Unseated)
	return segments
}

// segmentGrowth is the memory that the entry's new segments are expected to add.
func (s *scoreDecision) segmentGrowth() (bytes int) {
	for segment := range s.segmentsAfter().All() {
		if s.before.segments.Value(segment.Number()) == "" {
			bytes += segmentBytes
		}
		bytes += max(len(segment.Value())-len(s.before.segments.Value(segment.Number())), 0)
	}
	return bytes
}
