package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
	"github.com/rungdb/rung/journal/upgrade"
)

// ErrEnough ends a Read early.
var ErrEnough = errors.New("enough has been read")

// Log reads one slot's journal, from this node's disk or from another's. It is safe for concurrent use.
type Log struct {
	store *Store
	slot  int
}

// Name is "catalog" or "shard-N".
func (l *Log) Name() string { return entry.SlotName(l.slot, l.store.Shards()+1) }

// Extent may be behind in a cluster.
func (l *Log) Extent(ctx context.Context) (extent Extent, _ error) {
	err := l.store.sources.try(ctx, func(source storage.Source) (err error) {
		extent, err = source.Extent(ctx, l.slot)
		return err
	})
	return extent, err
}

// Seek returns the first sequence written at or after a time, or 0 if there is none.
func (l *Log) Seek(ctx context.Context, at time.Time) (sequence uint64, _ error) {
	err := l.store.sources.try(ctx, func(source storage.Source) (err error) {
		sequence, err = source.Seek(ctx, l.slot, at)
		return err
	})
	return sequence, err
}

// Next returns the first messages after a position, up to a sequence and about a megabyte. With no error there is at
// least one. Messages that have been trimmed count as damage.
func (l *Log) Next(ctx context.Context, after Position, through uint64) (messages [][]byte, _ error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err := l.store.sources.try(ctx, func(source storage.Source) (err error) {
		messages, err = source.Read(ctx, l.slot, after, through)
		return err
	})
	return messages, err
}

// Read passes on the messages after a position, up to a sequence or until take returns ErrEnough, and returns how far
// it came.
func (l *Log) Read(
	ctx context.Context, after Position, through uint64, take func(sequence uint64, message []byte) error,
) (Position, error) {
	return readThrough(after, through, func(at Position) ([][]byte, error) { return l.Next(ctx, at, through) }, take)
}

func readThrough(
	at Position, through uint64, next func(Position) ([][]byte, error), take func(uint64, []byte) error,
) (Position, error) {
	for at.Sequence < through {
		messages, err := next(at)
		if err != nil {
			return at, err
		}
		for _, message := range messages {
			at.Sequence++
			if err := take(at.Sequence, message); errors.Is(err, ErrEnough) {
				return at, nil
			} else if err != nil {
				return at, err
			}
		}
	}
	return at, nil
}

// Replay is Read into a machine.
func (l *Log) Replay(ctx context.Context, after Position, through uint64, m Machine) (Position, error) {
	return l.Read(ctx, after, through, func(sequence uint64, message []byte) error {
		throttle.Yield(ctx)
		if err := m.Replay(message); err != nil {
			return entry.Damaged("the journal of "+l.Name(), "message %d: %v", sequence, err)
		}
		return nil
	})
}

// Recover rebuilds a machine from the newest sound checkpoint and the messages that have been delivered after it.
func Recover[M Machine](ctx context.Context, l *Log, fresh func() M) (m M, at Position, err error) {
	// The log may be trimmed past the checkpoint while that is being loaded.
	for range 3 {
		m, at, err = loadCheckpoint(ctx, l, fresh, storage.Choice{})
		if err != nil {
			break
		}
		at, err = l.Replay(ctx, at, l.store.Head(l.slot).Sequence, m)
		if !IsDamage(err) {
			break
		}
	}
	return m, at, err
}

// Rewind loads the oldest state that is kept and not beyond a sequence, to be replayed from. It is the one that owes
// least to any copy in memory.
func Rewind[M Machine](ctx context.Context, l *Log, fresh func() M, notBeyond uint64) (M, Position, error) {
	return loadCheckpoint(ctx, l, fresh, storage.Choice{Oldest: true, NotBeyond: notBeyond})
}

func loadCheckpoint[M Machine](
	ctx context.Context, l *Log, fresh func() M, choice storage.Choice,
) (m M, at Position, _ error) {
	err := l.store.sources.try(ctx, func(source storage.Source) (err error) {
		m, at, err = storage.LoadCheckpoint(ctx, source, l.slot, fresh, choice)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", l.Name(), err)
	}
	return m, at, err
}

// WantCheckpoint makes one due on this node, if it is a journal node.
func (l *Log) WantCheckpoint() {
	if disk := l.store.local.current(); disk != nil {
		disk.Checkpoints.Want(l.slot)
	}
}

// TrimmedBySize reports that the log may have dropped events that would not yet be too old. A log that begins late may
// also just have been idle.
func (l *Log) TrimmedBySize(ctx context.Context, now time.Time) (bool, error) {
	extent, err := l.Extent(ctx)
	return extent.TrimmedBySize != 0 && now.Sub(time.Unix(0, extent.TrimmedBySize)) < l.store.MaxAge(), err
}

// Forgot reports whether every journal node has replaced its checkpoints from before a sequence, and has dropped the
// events up to it. One that cannot be asked has not.
func (l *Log) Forgot(ctx context.Context, sequence uint64) (checkpoints, events bool) {
	if local := l.store.local; local != nil && (local.current() == nil || upgrade.HasOldFiles(l.store.cfg.Dir)) {
		return false, false
	}
	checkpoints, events = true, true
	for _, source := range l.store.sources.inOrder() {
		forgotten, err := source.Forgotten(ctx, l.slot)
		checkpoints = checkpoints && err == nil && forgotten.Checkpoints >= sequence
		events = events && err == nil && forgotten.Messages >= sequence
	}
	return checkpoints, events
}

// ReadProblem turns a failure to read the journal into the refusal that a caller of the API is given.
func ReadProblem(err error) error {
	if IsDamage(err) {
		return problem.New(problem.Damaged, "%v", err)
	}
	return problem.New(problem.Unavailable, "cannot read the journal: %v", err)
}
