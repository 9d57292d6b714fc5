package audit

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/webhook"
)

// CacheTag is on every answer that a shared cache may keep, so that one purge by tag drops them all.
const CacheTag = "rung"

// purgeBody is what Cloudflare's purge_cache requires: one field that says what to purge. Fastly takes
// the tag from the URL.
const purgeBody = `{"tags":["` + CacheTag + `"]}`

const (
	purgeCheckEvery = 100 * time.Millisecond
	purgeRetryAfter = 2 * time.Second
)

// purger calls the purge URL after a member of a shard that this node owns is hidden, shown again or erased, here or
// in another region. A new owner calls it once in any case, as the last one may not have.
type purger struct {
	cfg      *Config
	failures prometheus.Counter
}

func (p *purger) run(ctx context.Context) {
	purged := make([]uint64, p.cfg.Directory.Shards())
	p.cfg.Env.Every(ctx, purgeCheckEvery, func(time.Time) {
		withdrawals := p.countWithdrawals()
		for number, count := range withdrawals {
			if count == 0 {
				purged[number] = 0
			}
		}
		if slices.Equal(withdrawals, purged) {
			return
		}
		// A cache must not fill again from a node that has yet to hear of the change.
		if !p.cfg.Directory.Alone() && !p.cfg.Env.Sleep(ctx, routing.FreshFor) {
			return
		}
		err := p.purge(ctx)
		if err == nil {
			purged = withdrawals
		} else if ctx.Err() == nil && !errors.Is(err, catalog.ErrRestoring) {
			p.failures.Inc()
			p.cfg.Logger.Warn("cannot purge caches; trying again", "err", err)
			p.cfg.Env.Sleep(ctx, purgeRetryAfter)
		}
	})
}

// countWithdrawals returns each shard's count, or 0 for a shard that this node does not own.
func (p *purger) countWithdrawals() []uint64 {
	counts := make([]uint64, p.cfg.Directory.Shards())
	for number := range counts {
		if p.cfg.Directory.Owns(number) {
			// A shard that cannot be read is no longer owned.
			_ = p.cfg.Shards.Inspect(number, func(state *shard.State) { counts[number] = state.Withdrawals() })
		}
	}
	return counts
}

func (p *purger) purge(ctx context.Context) error {
	const placeholder = "{board}"
	if !p.cfg.Purge.HasPlaceholder(placeholder) {
		return p.send(ctx, p.cfg.Purge)
	}
	boards, err := p.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	for def := range boards.All() {
		if def.Public && ctx.Err() == nil {
			err = errors.Join(err, p.send(ctx, p.cfg.Purge.Fill(placeholder, def.Name)))
		}
	}
	return errors.Join(err, ctx.Err())
}

// send gives each call an id of its own, as a receiver may drop one whose id it has seen.
func (p *purger) send(ctx context.Context, to *webhook.Sender) error {
	answer, err := to.Exchange(ctx, "purge_"+hex.EncodeToString(p.cfg.Env.RandomBytes(16)), []byte(purgeBody))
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
