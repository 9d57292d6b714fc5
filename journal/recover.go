package journal

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// Machine is state that a log rebuilds.
type Machine interface {
	// Load takes the next section of a checkpoint.
	Load(section []byte) error
	// Replay applies the next message of the log.
	Replay(message []byte) error
}

// Recover rebuilds a machine from the newest sound checkpoint and the messages after it, and
// readies the log for appends. With a Damage, the machine holds what came before the damage.
func Recover[M Machine](ctx context.Context, l *Log, fresh func() M) (M, error) {
	known := l.events.mark() // before the extent, as appends may be going on
	m, ext, err := begin(ctx, l, fresh, func(newestFirst []listed) []listed { return newestFirst })
	if err == nil {
		known = max(known, l.end.Sequence)
		err = l.CatchUp(ctx, ext.LastSeq, m.Replay)
	}
	// In a cluster, a checkpoint may be newer than the extent.
	if err == nil && known > ext.LastSeq && l.events.store.cfg.Cluster == nil {
		err = l.events.damage("it ends at message %d, and reached %d before", ext.LastSeq, known)
	}
	return m, err
}

// Rewind loads the oldest state that is kept and not beyond a sequence, to be caught up from. It
// is the one that owes least to any copy in memory.
func Rewind[M Machine](ctx context.Context, l *Log, fresh func() M, notBeyond uint64) (M, error) {
	m, _, err := begin(ctx, l, fresh, func(commits []listed) []listed {
		commits = slices.DeleteFunc(
			commits[:min(len(commits), 2)], func(c listed) bool { return c.Sequence > notBeyond })
		slices.Reverse(commits)
		return commits
	})
	return m, err
}

func begin[M Machine](ctx context.Context, l *Log, fresh func() M, choose func([]listed) []listed) (M, extent, error) {
	l.end = Position{}
	l.writer = rand.Uint64()
	l.unsettled = nil
	l.grewAt = time.Now()
	ext, missing := l.events.extent(ctx)
	if missing != nil && !IsDamage(missing) {
		return fresh(), ext, missing
	}
	m, from, err := loadCheckpoint(ctx, l, fresh, func(commits []listed) []listed {
		return choose(
			slices.DeleteFunc(commits, func(c listed) bool { return missing == nil && c.Lineage != ext.lineage }))
	})
	if err != nil {
		return m, ext, err
	}
	l.end = Position{ext.lineage, from}
	l.grewAt = time.Now()
	if missing == nil && from < ext.origin {
		missing = l.checkpoints.damage("no sound checkpoint is left, and the journal begins after message %d",
			ext.origin)
	}
	return m, ext, missing
}

// Restart gives up a damaged log for a new lineage that begins with the state that save writes.
// Interrupted, it leaves a log that is sound or can be restarted again.
func (l *Log) Restart(ctx context.Context, save SaveFunc) error {
	// The new sequences start past all old ones, so that no mark is ever ahead of them, and past
	// 0, so that the checkpoint cannot be passed over for an empty state.
	last := max(l.end.Sequence, l.events.mark())
	start := Point{Position{rand.Uint64(), last + 1}, l.weight.Load()}
	if err := l.checkpoints.write(ctx, start, save); err != nil {
		return err
	}
	if err := l.events.replace(ctx, start.Position); err != nil {
		return err
	}
	l.end = start.Position
	return nil
}
