package actors

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
)

// Upkeep tells the journal what it may forget of the slots that this node owns.
type Upkeep struct {
	cfg      *Config
	store    *journal.Store
	replicas *Replicas
	shards   *Shards
	slots    []slotUpkeep
}

type slotUpkeep struct {
	// copied is the last sequence that the history database has.
	copied atomic.Uint64
	// reported is the last one that the journal has been told of, at the time reportedAt.
	reported   uint64
	reportedAt time.Time
}

func newUpkeep(cfg *Config, store *journal.Store, replicas *Replicas, shards *Shards) *Upkeep {
	return &Upkeep{
		cfg:      cfg,
		store:    store,
		replicas: replicas,
		shards:   shards,
		slots:    make([]slotUpkeep, len(replicas.bySlot)),
	}
}

// Copied lets a slot's journal be trimmed by age up to a sequence.
func (u *Upkeep) Copied(slot int, through uint64) { u.slots[slot].copied.Store(through) }

func (u *Upkeep) run(ctx context.Context) {
	u.cfg.Env.Every(ctx, tickInterval, func(now time.Time) {
		for slot, a := range u.replicas.bySlot {
			if ctx.Err() != nil || a.fault.Load() != nil {
				continue
			}
			u.reportCopied(slot, now)
			if slot == u.shards.Count() {
				continue
			}
			if err := u.scrubIfDue(slot); err != nil {
				u.cfg.Logger.Debug("cannot scrub yet", "log", a.log.Name(), "err", err)
			}
		}
	})
}

// reportCopied goes through the log, because every journal node trims its own copy.
func (u *Upkeep) reportCopied(slot int, now time.Time) {
	state := &u.slots[slot]
	copied := state.copied.Load()
	if copied == state.reported || now.Sub(state.reportedAt) < min(u.store.MaxAge()/4, time.Minute) ||
		u.store.Reachable() != nil {
		return
	}
	state.reported = copied
	state.reportedAt = now
	u.store.Propose(&entry.Entry{Kind: entry.Copied, Slot: slot, ID: u.cfg.Env.Rand.Uint64(), Sequence: copied})
}

// scrubIfDue has every journal node replace its checkpoints of a shard that has had erasures. That costs two
// checkpoints, so erasures share one scrub for each eighth of the time for which events are kept.
func (u *Upkeep) scrubIfDue(number int) error {
	now := u.cfg.Clock.Settled()
	var last *stored.Scrub
	var erasures uint64
	err := u.shards.Inspect(number, func(state *shard.State) {
		erasures = state.Erasures.Finished()
		if scrubs := state.Erasures.Scrubs(); len(scrubs) > 0 {
			last = scrubs[len(scrubs)-1]
		}
	})
	sinceLast := now.Sub(time.Unix(0, last.GetTime())).Abs()
	if err != nil || erasures == last.GetThrough() || sinceLast < u.store.MaxAge()/8 {
		return err
	}
	return u.shards.Decide(number, DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		sequence := u.replicas.Committed(number).Sequence
		draft.SetScrub(&stored.Scrub{Through: erasures, Sequence: sequence, Time: now.UnixNano()})
		return nil
	}))
}
