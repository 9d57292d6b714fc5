package board

import (
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// CheckBounds refuses a score that the board's guard does not allow.
func CheckBounds(d *Definition, score int64) *problem.Error {
	switch {
	case d.Min != nil && score < *d.Min:
		return problem.New(problem.OutOfBounds, "score %s is under the board's min of %s", format(d, score), format(d, *d.Min))
	case d.Max != nil && score > *d.Max:
		return problem.New(problem.OutOfBounds, "score %s is over the board's max of %s", format(d, score), format(d, *d.Max))
	}
	return nil
}

// CheckDelta refuses a step from one score to another that the board's guard does not allow.
func CheckDelta(d *Definition, from, to int64) *problem.Error {
	if size := uint64(max(from, to) - min(from, to)); d.MaxDelta != nil && size > uint64(*d.MaxDelta) {
		return problem.New(problem.DeltaTooLarge, "the step from %s to %s is over the board's maxDelta of %s",
			format(d, from), format(d, to), format(d, *d.MaxDelta))
	}
	return nil
}

func format(d *Definition, score int64) string { return fixed.Format(score, int(d.Decimals)) }

// evaluate applies a board's rules. It returns before itself if the score and the tie time stay as they were.
func evaluate(def *Definition, e *stored.Event, before *stored.Standing) (*stored.Standing, *problem.Error) {
	old, score := before.GetScore(), e.Operand
	switch e.Op {
	case stored.Op_OP_DELETE:
		return nil, nil
	case stored.Op_OP_ADD, stored.Op_OP_ACTION:
		if score += old; (score > old) != (e.Operand > 0) {
			return nil, problem.New(problem.Overflow, "%s plus %s is outside the board's range, %s",
				format(def, old), format(def, e.Operand), fixed.Range(int(def.Decimals)))
		}
	}
	if refusal := CheckBounds(def, score); refusal != nil {
		return nil, refusal
	}
	if before != nil && score == old {
		if e.Op == stored.Op_OP_BEST && timeOf(e) < before.Tie {
			return &stored.Standing{Score: score, Tie: timeOf(e)}, nil
		}
		return before, nil
	}
	if dir := directionOf(def); before != nil && e.Op == stored.Op_OP_BEST && dir.score(score) > dir.score(old) {
		return before, nil
	}
	// A first set or best is no step from anything.
	if before != nil || e.Op == stored.Op_OP_ADD || e.Op == stored.Op_OP_ACTION {
		if refusal := CheckDelta(def, old, score); refusal != nil {
			return nil, refusal
		}
	}
	return &stored.Standing{Score: score, Tie: tieAfter(e, before)}, nil
}

// tieAfter is the tie time of a score that an event has changed. A best has its own time, so that the
// order of arrival plays no part. Any other score is reached no earlier than the one before it, unless
// that one's time lies in the future, where only a wrong clock can have put it.
func tieAfter(e *stored.Event, before *stored.Standing) int64 {
	if before == nil || e.Op == stored.Op_OP_BEST || before.Tie > e.Arrival+2*int64(MaxAhead) {
		return timeOf(e)
	}
	return max(timeOf(e), before.Tie)
}
