package board

import "github.com/rungdb/rung/internal/problem"

// Recomputation applies a board's weights of one moment to the earlier actions of one period.
type Recomputation struct {
	// Version is that of the definition which began it. Actions of earlier versions are weighed again.
	Version uint32
	// Period is 0 on a board without periods.
	Period          int64
	Actions, Boosts []Factor
	Ended           bool
	// Fault is why it ended without success, if so.
	Fault string
}

// Recomputation returns the one that a version began, or nil if that is no longer known.
func (d *Definition) Recomputation(version uint32) *Recomputation {
	for i := range d.Recomputations {
		if d.Recomputations[i].Version == version {
			return &d.Recomputations[i]
		}
	}
	return nil
}

// RunningRecomputation returns nil unless one is under way.
func (d *Definition) RunningRecomputation() *Recomputation {
	if last := len(d.Recomputations) - 1; last >= 0 && !d.Recomputations[last].Ended {
		return &d.Recomputations[last]
	}
	return nil
}

// Points weighs an action of a board. One that has no weight any more comes to 0.
func (r *Recomputation) Points(def *Definition, name string, count int64, tags []string) (int64, *problem.Error) {
	action, _ := FindFactor(r.Actions, name)
	if len(tags) == 0 && count == 1 {
		return action.Value, nil
	}
	return ActionPoints(&Definition{Boosts: r.Boosts, Decimals: def.Decimals}, action, count, tags)
}
