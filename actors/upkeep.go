package actors

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/journal"
)

// Upkeep checkpoints, scrubs and trims the logs that this node owns. It works on one log at a time, so that
// it takes one core at most.
type Upkeep struct {
	cfg      *Config
	metrics  *metrics
	store    *journal.Store
	replicas *Replicas
	shards   *Shards
	slots    []slotUpkeep
}

type slotUpkeep struct {
	// copiedThrough is the last sequence that has been copied elsewhere. See Config.Copied.
	copiedThrough atomic.Uint64
	lastTrimmed   time.Time
	retryAt       time.Time
}

func newUpkeep(cfg *Config, store *journal.Store, replicas *Replicas, shards *Shards) *Upkeep {
	return &Upkeep{
		cfg: cfg, metrics: replicas.metrics, store: store, replicas: replicas, shards: shards,
		slots: make([]slotUpkeep, len(replicas.bySlot)),
	}
}

// Copied lets a slot's journal be trimmed by age up to a sequence.
func (u *Upkeep) Copied(slot int, through uint64) { u.slots[slot].copiedThrough.Store(through) }

func (u *Upkeep) run(ctx context.Context) {
	clock := u.cfg.Env.Clock
	u.cfg.Env.Every(ctx, tickInterval, func(time.Time) {
		for slot, r := range u.replicas.bySlot {
			if ctx.Err() != nil || clock.Now().Before(u.slots[slot].retryAt) || r.fault.Load() != nil {
				continue
			}
			if err := u.doDueWork(ctx, slot); err != nil && ctx.Err() == nil {
				u.cfg.Logger.Error("cannot checkpoint or trim", "log", r.log.Name(), "err", err)
				u.metrics.upkeepFailures.Inc()
				u.slots[slot].retryAt = clock.Now().Add(retryAfterFailure)
			}
		}
	})
}

func (u *Upkeep) doDueWork(ctx context.Context, slot int) (err error) {
	now := u.cfg.Env.Clock.Now()
	state := &u.slots[slot]
	if r := u.replicas.bySlot[slot]; r.log.CheckpointDue(now) {
		err = u.checkpoint(ctx, r)
		state.lastTrimmed = time.Time{} // A new checkpoint may allow more to be trimmed.
	}
	if slot < u.shards.Count() && err == nil {
		err = u.scrubIfDue(ctx, slot)
	}
	if errors.Is(err, catalog.ErrRestoring) {
		err = nil // The scrub will still be due when the restore has finished.
	}
	trimInterval := min(max(u.store.MaxAge()/4, time.Second), time.Minute)
	if now.Sub(state.lastTrimmed) >= trimInterval && u.cfg.Clock.Confirmed() == nil {
		state.lastTrimmed = now
		err = errors.Join(err, u.trim(ctx, slot))
	}
	return err
}

func (u *Upkeep) checkpoint(ctx context.Context, r *replica) error {
	began := u.cfg.Env.Clock.Now()
	state, at, err := takeSnapshot(r)
	if err != nil {
		return err
	}
	defer state.release()
	err = r.log.Checkpoint(ctx, at, func(write func([]byte) error) error {
		return state.save(func(section []byte) error {
			throttle.Yield(ctx)
			return write(section)
		})
	})
	if err == nil {
		u.metrics.checkpointSeconds.Observe(u.cfg.Env.Clock.Since(began).Seconds())
	}
	return err
}

func (u *Upkeep) trim(ctx context.Context, slot int) error {
	through := uint64(math.MaxUint64)
	if u.cfg.Copied {
		through = u.slots[slot].copiedThrough.Load()
	}
	log := u.replicas.bySlot[slot].log
	bytes, err := log.Trim(ctx, u.cfg.Clock.Settled(), through)
	if err == nil {
		u.metrics.journalBytes.WithLabelValues(log.Name()).Set(float64(bytes))
	}
	return err
}

// scrubIfDue scrubs a shard that has had erasures since its last scrub. A scrub costs two checkpoints, so
// erasures share one for each eighth of the time for which events are kept.
func (u *Upkeep) scrubIfDue(ctx context.Context, number int) error {
	now := u.cfg.Clock.Settled()
	var last *stored.Scrub
	var erasures uint64
	err := u.shards.Inspect(number, func(state *shard.State) {
		erasures = state.Erasures.Finished()
		if scrubs := state.Erasures.Scrubs(); len(scrubs) > 0 {
			last = scrubs[len(scrubs)-1]
		}
	})
	if err != nil {
		return err
	}
	sinceLast := now.Sub(time.Unix(0, last.GetTime())).Abs()
	if erasures == last.GetThrough() || sinceLast < u.store.MaxAge()/8 {
		return nil
	}
	return u.scrub(ctx, number, &stored.Scrub{Through: erasures, Time: now.UnixNano()})
}

// scrub gets erased members out of a shard's checkpoints. It also pads the journal, so that trimming gets
// them out of that too, however idle the shard is. It then journals the record of the scrub.
func (u *Upkeep) scrub(ctx context.Context, number int, record *stored.Scrub) error {
	filler, messages := u.store.Padding()
	for range messages {
		if err := u.shards.Decide(number, padding(filler)); err != nil {
			return err
		}
	}
	record.Sequence = u.replicas.Committed(number).Sequence
	r := u.replicas.bySlot[number]
	if err := r.log.PadCheckpoints(ctx); err != nil {
		return err
	}
	for range 2 { // A log keeps two checkpoints, and both must be replaced.
		if err := u.checkpoint(ctx, r); err != nil {
			return err
		}
	}
	return u.shards.Decide(number, finishedScrub{record})
}

// padding is the Decider of a batch that holds only filler.
type padding []byte

func (p padding) Decide(draft *shard.Draft, _ *catalog.Catalog) error {
	draft.Pad(p)
	return nil
}

// finishedScrub is the Decider of the batch that records a scrub.
type finishedScrub struct{ record *stored.Scrub }

func (s finishedScrub) Decide(draft *shard.Draft, _ *catalog.Catalog) error {
	draft.SetScrub(s.record)
	return nil
}
