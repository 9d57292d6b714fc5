package shard

import (
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// evaluateUndo takes back the points of the user's action, from where they have got to, and lets it count again. The
// event's operand is then the opposite of those points.
func (s *scoreDecision) evaluateUndo() (*stored.Standing, *problem.Error) {
	event, record := s.event, s.record
	action, defined := board.FindFactor(s.def.Actions, event.Action)
	switch {
	case !defined:
		return nil, board.UnknownAction(s.def, event.Action)
	case !action.Once:
		return nil, problem.New(
			problem.WrongOperation, "undo needs an action that counts once, and %q does not", action.Name)
	case len(event.User) == 0:
		return nil, needsUser(event)
	}
	event.Operand = 0
	taken := s.findCounted()
	if taken.until <= s.draft.now {
		record.NoEffect = true
		return record.Before, nil
	}
	record.Once = taken.until
	mark := &stored.OnceMark{RuleVersion: s.def.Version, Points: action.Value}
	if w := window.Of(s.def); w != nil && len(taken.mark) == 0 {
		mark.Bucket = w.BucketAt(taken.until - w.Steps[len(w.Steps)-1].UpTo)
	} else if len(taken.mark) > 0 {
		if err := proto.Unmarshal(taken.mark, mark); err != nil {
			return nil, problem.From(err)
		}
	}
	points, refusal := s.pointsNow(mark)
	if refusal != nil {
		return nil, refusal
	}
	if s.before.standing == nil { // The member has been deleted, and the points with them.
		return s.onlyFree()
	}
	record.OnceMark = stored.Marshal(mark)
	if s.def.Window != nil {
		return s.undoInWindow(taken, mark, points)
	}
	event.Operand = -points
	return evaluate(unguarded(s.def), event, record.Before)
}

// onlyFree lets the action count again, although its points are gone already.
func (s *scoreDecision) onlyFree() (*stored.Standing, *problem.Error) {
	s.record.NoEffect = true
	return s.record.Before, nil
}

// pointsNow is what an action is worth in the member's score, after any recomputation or growth of decimals.
func (s *scoreDecision) pointsNow(mark *stored.OnceMark) (points int64, refusal *problem.Error) {
	points = mark.Points
	version := mark.RuleVersion
	if r := s.def.Recomputation(s.before.recomputed); r != nil && version < r.Version {
		points, refusal = r.Points(s.def, s.event.Action, 1, mark.Tags)
		version = r.Version
	}
	points, _ = fixed.AddDecimals(points, s.def.ConversionSince(version).AddedDecimals)
	return points, refusal
}

func (s *scoreDecision) undoInWindow(
	taken counted, mark *stored.OnceMark, points int64,
) (*stored.Standing, *problem.Error) {
	w := window.Of(s.def)
	bucket := mark.Bucket
	step := int(mark.Step)
	if !taken.isInBatch {
		step = s.board.stepOf(s.event.Member, bucket, step, points)
	}
	if step == len(w.Steps) {
		return s.onlyFree()
	}
	s.event.Operand = -points
	balance := s.before.balance().Plus(-points, w.Weight(step), -window.MassOf(points))
	s.record.Tally = tallyOf(bucket, step, balance)
	return standingOf(balance, s.before.standing.Tie), nil
}

// unguarded is for working out again what was accepted once.
func unguarded(def *board.Definition) *board.Definition {
	return &board.Definition{Ascending: def.Ascending, Decimals: def.Decimals, Columns: def.Columns}
}
