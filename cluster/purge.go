package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/wait"
)

// purgeCaches calls the purge URL after a member of a shard that this node owns is hidden, shown or
// erased, here or in another region. A new owner calls it once anyway, as the last may not have.
func (r *Region) purgeCaches(ctx context.Context) {
	purged := make([]uint64, r.Shards())
	actors.Every(ctx, 100*time.Millisecond, func(time.Time) {
		now := make([]uint64, len(purged))
		for shard := range now {
			if r.node.Role(shard) == pb.Role_ROLE_OWNER {
				_ = r.node.Inspect(shard, func(s *board.State) { now[shard] = s.Withdrawals() }) // one that cannot be read is no longer owned
			}
			if now[shard] == 0 {
				purged[shard] = 0
			}
		}
		// A cache must not fill again from a node that has yet to hear of it.
		if slices.Equal(now, purged) || r.net != nil && !wait.Pause(ctx, freshFor) {
			return
		}
		if err := r.purge(ctx); err == nil {
			purged = now
		} else if ctx.Err() == nil {
			r.dutyFailures.WithLabelValues("purge").Inc()
			r.logger.Warn("cannot purge caches; trying again", "err", err)
			wait.Pause(ctx, 2*time.Second)
		}
	})
}

func (r *Region) purge(ctx context.Context) error {
	const placeholder = "{board}"
	id, body := "purge_"+rand.Text(), []byte(`{"type":"cache.purge"}`)
	if !r.cfg.Purge.Has(placeholder) {
		return r.cfg.Purge.Send(ctx, id, body)
	}
	catalog, err := r.node.Boards()
	if err != nil {
		return err
	}
	for def := range catalog.After("") {
		if def.Public {
			if err = errors.Join(err, r.cfg.Purge.With(placeholder, def.Name).Send(ctx, id, body)); ctx.Err() != nil {
				break
			}
		}
	}
	return err
}
