package features

import (
	"context"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/wire"
)

const lapseEvery = 5 * time.Second

// lapseAbsent takes a member's score in a region that is cut off or retired off a global board with a
// window, once all their points there must have left it. A region that is heard ages its own.
func (r *Region) lapseAbsent(ctx context.Context) {
	r.env.Every(ctx, lapseEvery, func(now time.Time) {
		if r.clock.Confirmed() != nil {
			return
		}
		catalog, err := r.node.Catalog.Boards()
		for shard := 0; shard < r.Shards() && err == nil; shard++ {
			for _, h := range r.slots[shard].heard() {
				if r.node.Replicas.Role(shard) != wire.Role_ROLE_OWNER || now.Sub(h.at) <= freshAbroad {
					continue
				}
				for def := range catalog.Globals(0) {
					if def.Window != nil && ctx.Err() == nil {
						r.lapse(shard, def, h.region)
					}
				}
			}
		}
	})
}

func (r *Region) lapse(shard int, def *board.Definition, origin string) {
	var after *wire.Mirrored
	for more := true; more; {
		err := r.node.Shards.Decide(shard, actors.DeciderFunc(func(d *board.Draft, _ *board.Catalog) error {
			var lapsed []*wire.Mirrored
			lapsed, after = d.State().Lapsed(def, origin, after, r.clock.Settled().UnixNano())
			for _, m := range lapsed {
				if !d.Full() { // the rest wait for the next time
					d.Mirror(def, origin, m)
				}
			}
			return nil
		}))
		more = err == nil && after != nil
	}
}
