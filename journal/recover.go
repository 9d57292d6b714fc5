package journal

import (
	"context"
	"math/rand/v2"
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
	l.end, l.writer, l.unsettled = Position{}, rand.Uint64(), nil
	ext, missing := l.events.extent(ctx)
	if missing != nil && !IsDamage(missing) {
		return fresh(), missing
	}
	m, from, err := loadCheckpoint(ctx, l, fresh, func(p Position) bool { return missing != nil || p.Lineage == ext.lineage })
	if err != nil {
		return m, err
	}
	l.end = Position{ext.lineage, from}
	if missing != nil {
		return m, missing
	}
	if from < ext.origin {
		return m, l.checkpoints.damage("no sound checkpoint is left, and the journal begins after message %d", ext.origin)
	}
	err = l.events.read(ctx, l.end, ext.LastSeq, func(f frame) error {
		if err := m.Replay(f.payload); err != nil {
			return l.events.damage("message %d: %v", f.Sequence, err)
		}
		l.reached(f)
		return nil
	})
	if known := max(from, l.events.store.marks.get(l.events.slot)); err == nil && known > ext.LastSeq {
		err = l.events.damage("it ends at message %d, and reached %d before", ext.LastSeq, known)
	}
	return m, err
}

// Restart gives up a damaged log for a new lineage that begins with the state that save writes.
// Interrupted, it leaves a log that is sound or can be restarted again.
func (l *Log) Restart(ctx context.Context, save SaveFunc) error {
	// The new sequences start past all old ones, so that no mark is ever ahead of them, and past
	// 0, so that the checkpoint cannot be passed over for an empty state.
	last := max(l.end.Sequence, l.events.store.marks.get(l.events.slot))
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
