package cluster

import (
	"context"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/clock"
)

const clockCheckEvery = 250 * time.Millisecond

// Now is the region's time.
func (r *Region) Now() time.Time { return r.clock.Now() }

// watchClock keeps the region's time up, and logs when this node's clock parts from it and returns.
func (r *Region) watchClock(ctx context.Context) {
	if ahead := r.clock.Latest().Sub(r.Now()); ahead > board.MaxAhead && r.net == nil {
		r.logger.Warn("the journal has events from the future: the clock was fast, or is slow now",
			"ahead", ahead.Round(time.Second))
	}
	wasOff := false
	actors.Every(ctx, clockCheckEvery, func(time.Time) {
		offset := r.clock.Check().Round(time.Millisecond)
		isOff := offset.Abs() > clock.Tolerance
		switch {
		case isOff == wasOff:
		case !isOff:
			r.logger.Info("this node's clock gives the region's time again")
		case r.net == nil:
			r.logger.Error("the clock has jumped forward; periods end and points age by the time before the jump, until it has lasted",
				"jump", offset, "for", clock.StepHold)
		default:
			r.logger.Error("this node's clock is off; it goes by the other journal nodes' instead", "ahead", offset)
		}
		wasOff = isOff
	})
}

// goesByTime reports that the time decides where a board's events go, and not only how they tie.
func goesByTime(def *board.Definition) bool {
	return def != nil && (def.Periods != nil || def.Window != nil || def.Counter.GetSpan() > 0)
}

// awaitTime holds writes back while the time that would place them is in doubt.
func (r *Region) awaitTime(writes []*actors.Write) error {
	for _, w := range writes {
		if goesByTime(w.Board) {
			return r.persist(context.Background(), writePatience, r.clock.Confirmed)
		}
	}
	return nil
}
