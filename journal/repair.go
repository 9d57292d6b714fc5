package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/storage"
)

// confirmRepairFor is how long the other nodes have to show that they are a majority with a leader.
const confirmRepairFor = 5 * time.Second

// repairer replaces a damaged copy of the journal by an empty one, which the leader then fills.
//
// The damaged copy may be all that is left of some writes. So it is given up only once a majority of the journal nodes,
// without this one, has a leader, and has read its own files through.
type repairer struct {
	store *Store
	// reported is the last reason for waiting that was logged.
	reported string
}

func (r *repairer) run(ctx context.Context) error {
	s := r.store
	if s.cfg.Cluster != nil {
		// Damage should be found while the other copies are sound, and not when this one is needed.
		var scan sync.WaitGroup
		defer scan.Wait()
		scan.Go(func() { s.Scan(ctx) })
		if s.local.startedEmpty {
			scan.Go(func() { r.reportFilled(ctx) })
		}
	}
	for {
		if s.driver.await(ctx, func() bool { return s.driver.status.damage != nil }) != nil {
			return nil // The node is stopping.
		}
		damage := s.driver.currentStatus().damage
		if s.cfg.Cluster == nil {
			return damage
		}
		s.cfg.Logger.Error("this node's copy of the journal is damaged, and is out of use", "err", damage)
		if err := r.repair(ctx, damage); err != nil && ctx.Err() == nil {
			return fmt.Errorf("repair the journal: %w", err)
		}
	}
}

func (r *repairer) reportFilled(ctx context.Context) {
	driver := r.store.driver
	if driver.await(ctx, func() bool { return driver.status.Voter }) == nil {
		r.store.cfg.Logger.Info("this node had no copy, and has taken the journal from the other nodes")
	}
}

func (r *repairer) repair(ctx context.Context, damage error) error {
	s := r.store
	_ = s.local.closeDisk() // It is damaged already.
	r.reported = ""
	for err := r.checkMajority(ctx); err != nil; err = r.checkMajority(ctx) {
		if ctx.Err() == nil && err.Error() != r.reported {
			r.reported = err.Error()
			s.cfg.Logger.Error("the journal is not repaired while the majority is in doubt", "cause", err)
		}
		if !s.cfg.Env.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
	cfg := s.local.storageConfig()
	// The disk may have no room for the old copy beside a new one.
	if err := errors.Join(cfg.FS.RemoveAll(cfg.Dir), storage.Create(cfg, s.local.newID())); err != nil {
		return err
	}
	disk, err := storage.Open(cfg)
	if err != nil {
		return err
	}
	s.cfg.Logger.Warn("the other journal nodes are sound; this node has deleted its copy, and is taking theirs")
	s.local.disk.Store(disk)
	s.driver.enqueue(func(q *requests) { q.attach = disk })
	var repaired bool
	err = s.driver.await(ctx, func() bool {
		now := s.driver.status
		repaired = now.Voter
		return repaired || now.damage != nil && !errors.Is(now.damage, damage)
	})
	if repaired {
		s.metrics.repairs.Inc()
		s.cfg.Logger.Warn("the journal has been repaired", "damage", damage, "bytesCopied", disk.Bytes())
	}
	return err
}

func (r *repairer) checkMajority(ctx context.Context) error {
	s := r.store
	confirming, cancel := context.WithTimeout(ctx, confirmRepairFor)
	defer cancel()
	if s.Confirm(confirming) != nil {
		return errors.New("the other journal nodes have no leader")
	}
	sound := 0
	needed := len(s.cfg.Cluster.Seats)/2 + 1
	var doubts error
	for _, other := range s.sources.remote {
		_, err := other.client.Scan(ctx, new(wire.Empty))
		doubts = errors.Join(doubts, err)
		if err == nil {
			sound++
		}
		if sound == needed {
			return nil
		}
	}
	return fmt.Errorf("%d other journal nodes are sound, and %d are needed: %w", sound, needed, doubts)
}
