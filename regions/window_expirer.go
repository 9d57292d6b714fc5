package regions

import (
	"context"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/wire"
)

const expireWindowsEvery = 5 * time.Second

// windowExpirer ages the scores of regions that are cut off or retired, on global boards with a window. It removes a
// member's score once all their points must have left the window. A region that can be reached ages its own scores,
// and the feed brings the result.
type windowExpirer struct {
	cfg     *Config
	monitor *Monitor
}

func (e windowExpirer) run(ctx context.Context) {
	e.cfg.Env.Every(ctx, expireWindowsEvery, func(now time.Time) { e.expireAll(ctx, now) })
}

func (e windowExpirer) expireAll(ctx context.Context, now time.Time) {
	boards, err := e.cfg.Catalog.Local()
	if err != nil || e.cfg.Clock.Confirmed() != nil {
		return
	}
	for number := range e.cfg.Directory.Shards() {
		for _, lag := range e.monitor.shards[number].all() {
			if !e.cfg.Directory.Owns(number) || now.Sub(lag.asOf) <= freshFor {
				continue
			}
			for def := range boards.Globals().ChangedAfter(0) {
				if def.Window != nil && ctx.Err() == nil {
					e.expire(number, def, lag.region)
				}
			}
		}
	}
}

// expire leaves for the next time whatever does not fit in a batch, or follows a failure.
func (e windowExpirer) expire(number int, def *board.Definition, origin string) {
	var after *wire.Mirrored
	for {
		err := e.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
			var expired []*wire.Mirrored
			expired, after = draft.State().Exchange().Expired(def, origin, after, e.cfg.Clock.Settled().UnixNano())
			for _, entry := range expired {
				if !draft.Full() {
					draft.Mirror(def, origin, entry)
				}
			}
			return nil
		}))
		if err != nil || after == nil {
			return
		}
	}
}
