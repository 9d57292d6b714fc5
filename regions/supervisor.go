package regions

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board/shard"
)

// retiredCheckInterval is how often a region that follows no other looks for the scores of retired ones.
const retiredCheckInterval = 10 * time.Second

// shardSupervisor keeps a follower running for each remote region in each shard that this node owns.
type shardSupervisor struct {
	cfg     *Config
	monitor *Monitor
	// following says whether a follower is running, by remote region and then by shard.
	following [][]atomic.Bool
	followers sync.WaitGroup
}

func newShardSupervisor(cfg *Config, monitor *Monitor) *shardSupervisor {
	s := &shardSupervisor{cfg: cfg, monitor: monitor}
	for range cfg.Links.remotes {
		s.following = append(s.following, make([]atomic.Bool, cfg.Directory.Shards()))
	}
	return s
}

func (s *shardSupervisor) run(ctx context.Context) {
	defer s.followers.Wait()
	interval := RequestInterval
	if len(s.cfg.Links.remotes) == 0 {
		interval = retiredCheckInterval
	}
	s.checkShards(ctx)
	s.cfg.Env.Every(ctx, interval, func(time.Time) { s.checkShards(ctx) })
}

func (s *shardSupervisor) checkShards(ctx context.Context) {
	for number := range s.cfg.Directory.Shards() {
		if !s.cfg.Directory.Owns(number) {
			continue
		}
		lags := &s.monitor.shards[number]
		s.publishRetired(number, lags)
		for i, remote := range s.cfg.Links.remotes {
			following := &s.following[i][number]
			if following.CompareAndSwap(false, true) {
				s.followers.Go(func() {
					defer following.Store(false)
					newShardFollower(s.cfg, remote, number, lags).run(ctx)
				})
			}
		}
	}
}

func (s *shardSupervisor) publishRetired(number int, lags *shardLags) {
	// A shard that cannot be read is no longer owned here, and its new owner publishes them.
	_ = s.cfg.Shards.Inspect(number, func(state *shard.State) {
		for _, cursor := range retiredCursors(state, s.cfg.Links) {
			lags.set(replicationLag{region: cursor.Region, asOf: time.Unix(0, cursor.AsOf), retired: true})
		}
	})
}
