package cluster

import (
	"context"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/clock"
)

const clockCheckEvery = 250 * time.Millisecond

// watchClock keeps the region's time up to date, and logs when this node's clock parts from it and returns.
func (c *Cluster) watchClock(ctx context.Context) {
	logger := c.cfg.Logger
	if ahead := c.Clock.LatestArrival().Sub(c.Clock.Now()); ahead > board.MaxAhead && c.cfg.alone() {
		logger.Warn("the journal has events from the future: the clock was fast, or is slow now",
			"ahead", ahead.Round(time.Second))
	}
	wasOff := false
	c.cfg.Env.Every(ctx, clockCheckEvery, func(time.Time) {
		offset := c.Clock.Check().Round(time.Millisecond)
		isOff := offset.Abs() > clock.Tolerance
		switch {
		case isOff == wasOff:
		case !isOff:
			logger.Info("this node's clock gives the region's time again")
		case c.cfg.alone():
			logger.Error("the clock has jumped forward; periods end and points age by the time before the jump, "+
				"until it has lasted", "jump", offset, "for", clock.StepHold)
		default:
			logger.Error("this node's clock is off; it goes by the other journal nodes' instead", "ahead", offset)
		}
		wasOff = isOff
	})
}
