package board

import (
	"math/big"
	"slices"
	"strings"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// FormatScore writes a score with the board's decimals.
func (d *Definition) FormatScore(score int64) string { return fixed.Format(score, d.Decimals) }

// CheckBounds refuses a score that the board's guard does not allow.
func CheckBounds(def *Definition, score int64) *problem.Error {
	switch {
	case def.Trial != nil && !def.Trial.Fits(score):
		return problem.New(problem.Overflow, "score %s is outside the range that the board has with %d decimals, "+
			"which it is being given", def.FormatScore(score), def.Decimals+def.Trial.AddedDecimals)
	case def.Min != nil && score < *def.Min:
		return problem.New(problem.OutOfBounds,
			"score %s is under the board's min of %s", def.FormatScore(score), def.FormatScore(*def.Min))
	case def.Max != nil && score > *def.Max:
		return problem.New(problem.OutOfBounds,
			"score %s is over the board's max of %s", def.FormatScore(score), def.FormatScore(*def.Max))
	}
	return nil
}

// CheckDelta refuses a step from one score to another that the board's guard does not allow.
func CheckDelta(def *Definition, from, to int64) *problem.Error {
	size := uint64(max(from, to) - min(from, to))
	if def.MaxDelta != nil && size > uint64(*def.MaxDelta) {
		return problem.New(problem.DeltaTooLarge, "the step from %s to %s is over the board's maxDelta of %s",
			def.FormatScore(from), def.FormatScore(to), def.FormatScore(*def.MaxDelta))
	}
	return nil
}

// ScoreUpdate is as much of an add, set, best or action as the rules need.
type ScoreUpdate struct {
	Op      Op
	Operand int64
	// Further has the operands of the other columns. It may be empty for an action, which adds to the first.
	Further Further
	// Time is when the event happened, by its sender's word or else its arrival.
	Time    int64
	Arrival int64
}

// Evaluate returns a member's standing after an update, on a board without a window. before is nil if the
// member has no score. Adding 0 does not change a member's place in a tie.
func Evaluate(def *Definition, update ScoreUpdate, before *Standing) (Standing, *problem.Error) {
	var old Standing
	if before != nil {
		old = *before
	}
	next := Standing{Score: update.Operand, Further: update.Further}
	adds := update.Op == OpAdd || update.Op == OpAction
	if adds {
		sum, refusal := addScores(def, old, next)
		if refusal != nil {
			return Standing{}, refusal
		}
		next = sum
	}
	if refusal := CheckBounds(def, next.Score); refusal != nil {
		return Standing{}, refusal
	}
	if before != nil && next.SameScores(old) {
		if update.Op == OpBest {
			old.Tie = min(old.Tie, update.Time)
		}
		return old, nil
	}
	if before != nil && update.Op == OpBest && def.Order().CompareScores(next, old) > 0 {
		return old, nil
	}
	// A first set or best is not a step from any score.
	if before != nil || adds {
		if refusal := CheckDelta(def, old.Score, next.Score); refusal != nil {
			return Standing{}, refusal
		}
	}
	next.Tie = update.TieAfter(before)
	return next, nil
}

// addScores adds column by column.
func addScores(def *Definition, a, b Standing) (Standing, *problem.Error) {
	var sums [MaxColumns]int64
	for column := range def.Width() {
		old := a.Column(column)
		operand := b.Column(column)
		sums[column] = old + operand
		if (sums[column] > old) != (operand > 0) {
			decimals := def.Column(column).Decimals
			return Standing{}, problem.New(problem.Overflow, "%s plus %s is outside the board's range, %s",
				fixed.Format(old, decimals), fixed.Format(operand, decimals), fixed.Range(decimals))
		}
	}
	if def.Width() == 1 {
		return Standing{Score: sums[0]}, nil
	}
	return Standing{Score: sums[0], Further: FurtherOf(sums[1:def.Width()]...)}, nil
}

// TieAfter is the tie time of a score that the update has changed. A best has its own time, so that the
// order of arrival plays no part. Any other score is reached no earlier than the one before it, unless
// that one's time lies in the future, where only a wrong clock can have put it.
func (u ScoreUpdate) TieAfter(before *Standing) int64 {
	if before == nil || u.Op == OpBest || before.Tie > u.Arrival+2*int64(MaxAhead) {
		return u.Time
	}
	return max(u.Time, before.Tie)
}

// FindFactor looks a name up in a definition's Actions or Boosts.
func FindFactor(factors []Factor, name string) (Factor, bool) {
	at, found := slices.BinarySearchFunc(factors, name, func(f Factor, name string) int {
		return strings.Compare(f.Name, name)
	})
	if !found {
		return Factor{}, false
	}
	return factors[at], true
}

// UnknownAction refuses an action that a board does not have.
func UnknownAction(def *Definition, name string) *problem.Error {
	return problem.New(problem.UnknownAction,
		"board %q has no weight for action %q; define it in the board's actions", def.Name, name)
}

// ActionPoints is an action's weight, times a count, times the boost of each distinct tag.
func ActionPoints(def *Definition, action Factor, count int64, tags []string) (int64, *problem.Error) {
	points := new(big.Int).Mul(big.NewInt(action.Value), big.NewInt(count))
	divisor := big.NewInt(1)
	for i, tag := range tags {
		if boost, found := FindFactor(def.Boosts, tag); found && !slices.Contains(tags[:i], tag) {
			points.Mul(points, big.NewInt(boost.Value))
			divisor.Mul(divisor, big.NewInt(UnitWeight))
		}
	}
	// The result is rounded half away from zero, so that an action and its opposite cancel out.
	half := new(big.Int).Rsh(divisor, 1)
	half.Mul(half, big.NewInt(int64(points.Sign())))
	points.Add(points, half)
	points.Quo(points, divisor)
	if !points.IsInt64() {
		return 0, problem.New(problem.Overflow,
			"action %q comes to more than the board's range, %s", action.Name, fixed.Range(def.Decimals))
	}
	return points.Int64(), nil
}
