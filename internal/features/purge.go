package features

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/internal/wire"
)

// CacheTag is on every answer that a shared cache may keep, so that one purge by tag drops them all.
const CacheTag = "rung"

// purgeBody is what Cloudflare's purge_cache requires: one field that says what to purge. Fastly takes
// the tag from the URL.
const purgeBody = `{"tags":["` + CacheTag + `"]}`

// purgeCaches calls the purge URL after a member of a shard that this node owns is hidden, shown or
// erased, here or in another region. A new owner calls it once anyway, as the last may not have.
func (r *Region) purgeCaches(ctx context.Context) {
	purged := make([]uint64, r.Shards())
	r.env.Every(ctx, 100*time.Millisecond, func(time.Time) {
		now := make([]uint64, len(purged))
		for shard := range now {
			if r.node.Replicas.Role(shard) == wire.Role_ROLE_OWNER {
				_ = r.node.Shards.Inspect(shard, func(s *board.State) { now[shard] = s.Withdrawals() }) // one that cannot be read is no longer owned
			}
			if now[shard] == 0 {
				purged[shard] = 0
			}
		}
		// A cache must not fill again from a node that has yet to hear of it.
		if slices.Equal(now, purged) || !r.c.Directory.Alone() && !wait.Pause(ctx, routing.FreshFor) {
			return
		}
		if err := r.purge(ctx); err == nil {
			purged = now
		} else if ctx.Err() == nil && !errors.Is(err, board.ErrRestoring) {
			r.dutyFailures.WithLabelValues("purge").Inc()
			r.logger.Warn("cannot purge caches; trying again", "err", err)
			wait.Pause(ctx, 2*time.Second)
		}
	})
}

func (r *Region) purge(ctx context.Context) error {
	const placeholder = "{board}"
	if !r.cfg.Purge.HasPlaceholder(placeholder) {
		return sendPurge(ctx, r.cfg.Purge)
	}
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return err
	}
	for def := range catalog.After("") {
		if def.Public && ctx.Err() == nil {
			err = errors.Join(err, sendPurge(ctx, r.cfg.Purge.Fill(placeholder, def.Name)))
		}
	}
	return errors.Join(err, ctx.Err())
}

// sendPurge gives each call an id of its own, as a receiver may drop one whose id it has seen.
func sendPurge(ctx context.Context, to *webhook.Sender) error {
	answer, err := to.Exchange(ctx, "purge_"+rand.Text(), []byte(purgeBody))
	if err != nil {
		return err
	}
	// Cloudflare has accepted a purge only if its answer says so. Other caches need not answer in JSON.
	var result struct {
		Success *bool `json:"success"`
	}
	if json.Unmarshal(answer, &result) == nil && result.Success != nil && !*result.Success {
		return fmt.Errorf("the receiver did not accept the purge: %.300q", answer)
	}
	return nil
}
