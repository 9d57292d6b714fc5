package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/journal/storage"
	"github.com/rungdb/rung/journal/upgrade"
)

const (
	upkeepEvery = 250 * time.Millisecond
	// retryAfterFailure is how long a slot is left alone after a failed checkpoint.
	retryAfterFailure = 10 * time.Second
	maxSegmentBytes   = 4 << 20
)

// ErrNotHeld means that a node has no copy of a slot in memory.
var ErrNotHeld = errors.New("the slot is not loaded")

// Snapshot is a view of a slot's whole state that later writes do not change. It must be released.
type Snapshot struct {
	At      Position
	Save    SaveFunc
	Release func()
}

// States are the copies of slots in the region's memory, from which checkpoints are written.
type States interface {
	// Snapshot returns this node's copy, or ErrNotHeld.
	Snapshot(slot int) (Snapshot, error)
	// HolderOf returns the journal address of another node that has a copy, or nothing.
	HolderOf(slot int) string
	// AllLoaded reports that every slot has been loaded somewhere.
	AllLoaded() bool
}

// Clock is the region's time. clock.Clock describes the methods.
type Clock interface {
	Settled() time.Time
	Confirmed() error
}

// upkeep writes a journal node's checkpoints and trims its log. It writes one checkpoint at a time, so that it takes
// one core at most.
type upkeep struct {
	store  *Store
	states States
	clock  Clock

	retryAt []time.Time // by slot
	// segmentBegan is when the open segment was first seen to have an entry.
	segmentBegan, lastTrimmed time.Time
}

func (u *upkeep) run(ctx context.Context) error {
	cfg := &u.store.cfg
	u.retryAt = make([]time.Time, cfg.Shards+1)
	var quick sync.WaitGroup
	defer quick.Wait()
	quick.Go(func() { u.every(ctx, u.doQuickWork) })
	u.every(ctx, u.doSlowWork)
	return nil
}

func (u *upkeep) every(ctx context.Context, work func(context.Context, *storage.Disk) error) {
	u.store.cfg.Env.Every(ctx, upkeepEvery, func(time.Time) {
		if disk := u.store.local.current(); disk != nil {
			u.report(ctx, work(ctx, disk))
		}
	})
}

func (u *upkeep) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrClosed) {
		u.store.cfg.Logger.Error("cannot checkpoint or trim", "err", err)
		u.store.metrics.upkeepFailures.Inc()
	}
}

// doQuickWork must not wait behind a checkpoint. The log is trimmed by whole segments, so their size and age are small
// beside its limits.
func (u *upkeep) doQuickWork(_ context.Context, disk *storage.Disk) error {
	cfg := &u.store.cfg
	space := u.store.local.space
	if err := space.KeepBallast(); err != nil || space.Stalled() {
		return err
	}
	now := cfg.Env.Clock.Now()
	open := disk.OpenSegment()
	if open == 0 {
		u.segmentBegan = now
		return nil
	}
	isLarge := open >= uint64(min(cfg.MaxBytes/64, maxSegmentBytes))
	if !isLarge && now.Sub(u.segmentBegan) < min(cfg.MaxAge/8, time.Minute) {
		return disk.SyncMark()
	}
	u.segmentBegan = now
	return errors.Join(disk.CloseSegment(), disk.SyncMark())
}

func (u *upkeep) doSlowWork(ctx context.Context, disk *storage.Disk) error {
	cfg := &u.store.cfg
	status := u.store.driver.currentStatus()
	if !status.Voter || u.store.driver.fetching.Load() {
		return nil
	}
	if status.Led && u.states.AllLoaded() && upgrade.HasOldFiles(cfg.Dir) {
		u.report(ctx, upgrade.RemoveOldFiles(cfg.Dir, cfg.Logger))
	}
	for slot := range u.retryAt {
		now := cfg.Env.Clock.Now()
		minGrowth := uint64(cfg.CheckpointBytes) / uint64(cfg.Shards)
		if ctx.Err() != nil || now.Before(u.retryAt[slot]) ||
			!disk.Checkpoints.Due(slot, u.store.Head(slot), minGrowth, now) {
			continue
		}
		if err := u.checkpoint(ctx, disk, slot); err != nil {
			u.retryAt[slot] = cfg.Env.Clock.Now().Add(retryAfterFailure)
			u.report(ctx, fmt.Errorf("%s: %w", u.store.Log(slot).Name(), err))
		}
	}
	return u.trim(ctx, disk)
}

// checkpoint does nothing while no copy of the slot is far enough to be worth it.
func (u *upkeep) checkpoint(ctx context.Context, disk *storage.Disk, slot int) error {
	cfg := &u.store.cfg
	// Space that a checkpoint takes and cannot finish with would be lost to the log.
	if err := u.store.local.space.CheckAmple(2 * int64(disk.Checkpoints.LastSize(slot))); err != nil {
		return err
	}
	began := cfg.Env.Clock.Now()
	head := u.store.Head(slot)
	snapshot, err := u.states.Snapshot(slot)
	if holder := u.states.HolderOf(slot); errors.Is(err, ErrNotHeld) && holder != "" {
		snapshot, err = takeSnapshot(ctx, u.store.network, holder, slot)
	}
	if errors.Is(err, ErrNotHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	defer snapshot.Release()
	if snapshot.At.Lineage != head.Lineage || snapshot.At.Sequence < head.Forget {
		return nil
	}
	header := &stored.CheckpointHeader{
		Lineage: head.Lineage, Sequence: snapshot.At.Sequence, Time: began.UnixNano(), Weight: storage.Weight(head),
	}
	err = disk.Checkpoints.Add(slot, header, func(write func([]byte) error) error {
		return snapshot.Save(func(section []byte) error {
			throttle.Yield(ctx)
			if err := cmp.Or(ctx.Err(), u.store.local.space.CheckAmple(0)); err != nil {
				return err
			}
			return write(section)
		})
	})
	if err == nil {
		u.store.metrics.checkpointSeconds.Observe(cfg.Env.Clock.Since(began).Seconds())
		u.lastTrimmed = time.Time{} // The checkpoint may allow more to be trimmed.
	}
	return err
}

func (u *upkeep) trim(ctx context.Context, disk *storage.Disk) error {
	cfg := &u.store.cfg
	interval := min(max(cfg.MaxAge/4, time.Second), time.Minute)
	if disk.Bytes() > uint64(cfg.MaxBytes+cfg.MaxBytes/16) {
		interval = time.Second
	}
	timeIsKnown := u.clock.Confirmed() == nil
	if cfg.Env.Clock.Since(u.lastTrimmed) < interval || !timeIsKnown || u.store.local.space.Stalled() {
		return nil
	}
	u.lastTrimmed = cfg.Env.Clock.Now()
	now := u.clock.Settled()
	err := disk.Trim(storage.Retention{
		Now: now.UnixNano(), Cutoff: now.Add(-cfg.MaxAge).UnixNano(),
		MaxBytes: uint64(cfg.MaxBytes), UntilCopied: cfg.UntilCopied,
	})
	if err != nil {
		return err
	}
	return disk.Purge(ctx)
}
