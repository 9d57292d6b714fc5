// Package window is the arithmetic of boards whose points lose weight as they age.
//
// Time is cut into buckets, whose points move through the window's steps together. A member's score is the sum of
// points × weight. That sum is kept exactly, as a rounded score and the rest, so points that come and go leave no
// drift.
package window

import (
	"math"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/intmath"
)

// Window is a board's window, with its arithmetic.
type Window board.Window

// Of returns nil for a board without a window.
func Of(def *board.Definition) *Window { return (*Window)(def.Window) }

// BucketAt returns the number of the bucket that a moment lies in.
func (w *Window) BucketAt(moment int64) int64 { return intmath.FloorDiv(moment, w.Bucket) }

// Leaves is when a bucket's points leave a step, which is when the bucket's middle has the step's greatest age.
func (w *Window) Leaves(bucket int64, step int) int64 {
	if w.Steps[step].UpTo == 0 {
		return board.Never
	}
	return bucket*w.Bucket + w.Bucket/2 + w.Steps[step].UpTo
}

// Expires is when a bucket's points leave the last step.
func (w *Window) Expires(bucket int64) int64 { return w.Leaves(bucket, len(w.Steps)-1) }

// StepAt returns the step that a bucket is in, or the number of steps if it has left them all.
func (w *Window) StepAt(bucket, now int64) int {
	step := 0
	for step < len(w.Steps) && w.Leaves(bucket, step) <= now {
		step++
	}
	return step
}

// Weight is in millionths. It is 0 beyond the last step.
func (w *Window) Weight(step int) int64 {
	if step == len(w.Steps) {
		return 0
	}
	return w.Steps[step].Weight
}

// KeepsBuckets reports that points will leave a step, so that each bucket's share must be remembered.
func (w *Window) KeepsBuckets(step int) bool { return step < len(w.Steps) && w.Steps[step].UpTo != 0 }

// Fits reports that a balance can take more points without ever leaving the range of a score.
func (w *Window) Fits(b Balance, points int64) bool {
	heaviest := int64(board.UnitWeight)
	for _, step := range w.Steps {
		heaviest = max(heaviest, step.Weight)
	}
	wholeWeight := (heaviest + board.UnitWeight - 1) / board.UnitWeight
	room := math.MaxInt64/wholeWeight - b.Mass
	return -room < points && points < room
}

// MassOf is what an event adds to Balance.Mass.
func MassOf(points int64) int64 { return max(points, -points) + 1 }

// Balance is a member's weighted points.
type Balance struct {
	// Score is the exact sum, rounded half up. Rest is the difference, in millionths of a unit.
	Score, Rest int64
	// Mass bounds every sum that the member's events can come to. It is 0 exactly when no event is left.
	Mass int64
}

// Plus adds points at a weight. To take events out, negate their points and their mass.
func (b Balance) Plus(points, weight, mass int64) Balance {
	if b.Mass+mass <= 0 {
		return Balance{}
	}
	const half = board.UnitWeight / 2
	sum := intmath.Multiply(points, weight).Plus(intmath.Widen(b.Rest + half))
	units, remainder := sum.DivMod(board.UnitWeight)
	return Balance{Score: b.Score + units, Rest: remainder - half, Mass: b.Mass + mass}
}
