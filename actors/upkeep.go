package actors

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/journal"
)

const (
	retryAfterFailure = 10 * time.Second
)

// keepJournals checkpoints and trims the logs that this node owns, one at a time, so that it takes one core at most.
func (n *Node) keepJournals(ctx context.Context) {
	notBefore, trimmed := make([]time.Time, len(n.keepers)), make([]time.Time, len(n.keepers))
	trimInterval := min(max(n.store.MaxAge()/4, time.Second), time.Minute)
	Every(ctx, tickInterval, func(time.Time) {
		for i, k := range n.keepers {
			now := time.Now()
			if ctx.Err() != nil || now.Before(notBefore[i]) || k.fault.Load() != nil {
				continue
			}
			var err error
			if k.log.CheckpointDue(now) {
				err, trimmed[i] = k.checkpoint(ctx), time.Time{}
			}
			if i < len(n.shards) && err == nil {
				err = n.scrub(ctx, i, n.cfg.Clock.Settled())
			}
			if errors.Is(err, board.ErrRestoring) {
				err = nil // the scrub is still due when the restore has finished
			}
			if now.Sub(trimmed[i]) >= trimInterval && n.cfg.Clock.Confirmed() == nil {
				trimmed[i] = now
				err = errors.Join(err, k.trim(ctx, n.cfg.Clock.Settled()))
			}
			if err != nil && ctx.Err() == nil {
				n.logger.Error("cannot checkpoint or trim", "log", k.log.Name(), "err", err)
				n.metrics.upkeepFailures.Inc()
				notBefore[i] = time.Now().Add(retryAfterFailure)
			}
		}
	})
}

func (k *keeper) checkpoint(ctx context.Context) error {
	began := time.Now()
	err := k.withSnapshot(func(at journal.Point, save journal.SaveFunc) error {
		return k.log.Checkpoint(ctx, at, func(write func([]byte) error) error {
			return save(func(section []byte) error {
				throttle.Yield(ctx)
				return write(section)
			})
		})
	})
	if err == nil {
		k.node.metrics.checkpointSeconds.Observe(time.Since(began).Seconds())
	}
	return err
}

func (k *keeper) trim(ctx context.Context, now time.Time) error {
	held := uint64(math.MaxUint64)
	if k.node.cfg.Copied {
		held = k.copied.Load()
	}
	bytes, err := k.log.Trim(ctx, now, held)
	if err == nil {
		k.node.metrics.journalBytes.WithLabelValues(k.log.Name()).Set(float64(bytes))
	}
	return err
}

// Copied lets a slot's journal be trimmed by age up to a sequence.
func (n *Node) Copied(slot int, through uint64) { n.keepers[slot].copied.Store(through) }

// scrub gets erased members out of a shard's checkpoints, and sees to it that trimming gets them out
// of its journal, however idle it is. That costs two checkpoints, so erasures share one scrub for each
// eighth of the time for which events are kept.
func (n *Node) scrub(ctx context.Context, shard int, now time.Time) error {
	var last *stored.Scrub
	var erased uint64
	err := n.Inspect(shard, func(s *board.State) {
		if erased = s.Erased(); len(s.Scrubs()) > 0 {
			last = s.Scrubs()[len(s.Scrubs())-1]
		}
	})
	if err != nil || erased == last.GetThrough() || now.Sub(time.Unix(0, last.GetTime())).Abs() < n.store.MaxAge()/8 {
		return err
	}
	padding, messages := n.store.Padding()
	for i := 0; i < messages && err == nil; i++ {
		err = n.Decide(shard, func(d *board.Draft, _ *board.Catalog) error {
			d.Pad(padding)
			return nil
		})
	}
	k, scrub := n.keepers[shard], &stored.Scrub{Through: erased, Sequence: n.Committed(shard).Sequence, Time: now.UnixNano()}
	for _, step := range []func(context.Context) error{k.log.PadCheckpoints, k.checkpoint, k.checkpoint} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err != nil {
		return err
	}
	return n.Decide(shard, func(d *board.Draft, _ *board.Catalog) error {
		d.SetScrub(scrub)
		return nil
	})
}
