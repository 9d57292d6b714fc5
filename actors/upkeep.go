package actors

import (
	"context"
	"errors"
	"time"

	"github.com/rungdb/rung/journal"
)

const (
	trimInterval      = time.Minute
	retryAfterFailure = 10 * time.Second
)

// keepJournals checkpoints and trims the logs that this node owns, one at a time, so that it takes one core at most.
func (n *Node) keepJournals(ctx context.Context) {
	notBefore, trimmed := make([]time.Time, len(n.keepers)), make([]time.Time, len(n.keepers))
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
			if now.Sub(trimmed[i]) >= trimInterval {
				trimmed[i] = now
				err = errors.Join(err, k.trim(ctx, now))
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
	err := k.withSnapshot(func(at journal.Point, save journal.SaveFunc) error { return k.log.Checkpoint(ctx, at, save) })
	if err == nil {
		k.node.metrics.checkpointSeconds.Observe(time.Since(began).Seconds())
	}
	return err
}

func (k *keeper) trim(ctx context.Context, now time.Time) error {
	bytes, err := k.log.Trim(ctx, now)
	if err == nil {
		k.node.metrics.journalBytes.WithLabelValues(k.log.Name()).Set(float64(bytes))
	}
	return err
}
