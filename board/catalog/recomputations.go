package catalog

import (
	"iter"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
)

// Recomputing yields the boards that have a recomputation under way.
func (c *Catalog) Recomputing() iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		c.recomputing.Scan(func(_ board.Incarnation, def *board.Definition) bool { return yield(def) })
	}
}

// WithRecomputation returns a board with a recomputation under way by its present weights. That is the board itself if
// it has one already.
func WithRecomputation(old *board.Definition, now int64) (*board.Definition, error) {
	if len(old.Actions) == 0 {
		return nil, problem.New(problem.InvalidRequest, "board %q has no actions, so no weights to apply", old.Name)
	}
	if running := old.RunningRecomputation(); running != nil {
		if slices.Equal(running.Actions, old.Actions) && slices.Equal(running.Boosts, old.Boosts) {
			return old, nil
		}
		return nil, problem.New(problem.BoardConflict,
			"board %q is being recomputed with earlier weights; wait until that has ended", old.Name)
	}
	def := old.Clone()
	next := board.Recomputation{Version: old.Version + 1, Actions: def.Actions, Boosts: def.Boosts}
	if def.Periods != nil {
		next.Period = calendar.Of(def).Current(now)
	}
	// Members keep the weights of the one before until this one reaches them.
	def.Recomputations = append(def.Recomputations[max(len(def.Recomputations)-1, 0):], next)
	return def, nil
}

func (e *Edit) recompute(name string) error {
	old, err := e.Catalog.Find(board.KindBoard, name)
	if err != nil {
		return err
	}
	def, err := WithRecomputation(old, e.now)
	if err != nil || def == old {
		return err
	}
	return e.put(def)
}

func (e *Edit) endRecomputation(r EndRecomputation) error {
	old := e.Catalog.ByIncarnation(r.Board)
	if old == nil {
		return nil
	}
	def := old.Clone()
	running := def.RunningRecomputation()
	if running == nil || running.Version != r.Version {
		return nil
	}
	running.Ended = true
	running.Fault = r.Fault
	return e.put(def)
}
