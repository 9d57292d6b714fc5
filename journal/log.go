package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// messageWeight is what replaying a message costs besides its payload, in bytes of payload.
const messageWeight = 256

// Log is the journal of one shard or of the catalog. Whatever moves or returns its end belongs to
// one goroutine; checkpoints and trimming may run beside it.
type Log struct {
	name        string
	events      stream
	checkpoints checkpoints

	end       Position
	grewAt    time.Time // when end was last seen to move
	appended  frame     // not yet announced
	writer    uint64
	unsettled *frame
	weight    atomic.Int64 // of all that was replayed or appended
}

// NewLog returns a log of its own for a slot, with which it can be read beside its keeper.
func (s *Store) NewLog(slot int) *Log {
	name := fmt.Sprint("shard-", slot)
	mark := 2 * (slot + 1)
	if slot == s.cfg.Shards {
		name, mark = "catalog", 0
	}
	return &Log{
		name:        name,
		events:      stream{store: s, name: "journal-" + name, slot: mark},
		checkpoints: checkpoints{stream: stream{store: s, name: "checkpoints-" + name, slot: mark + 1}},
	}
}

func (l *Log) create(ctx context.Context) error {
	if err := l.checkpoints.create(ctx, Position{}); err != nil {
		return err
	}
	return l.events.create(ctx, Position{Lineage: rand.Uint64()})
}

// Name is "catalog" or "shard-N".
func (l *Log) Name() string { return l.name }

// Append adds a message. After ErrUnknown the log takes nothing else until Settle has an answer;
// after ErrFenced it must catch up.
func (l *Log) Append(ctx context.Context, payload []byte) error {
	if l.unsettled != nil || len(payload) > MaxMessageBytes {
		panic(fmt.Sprintf("journal: %s: append of %d bytes, unsettled: %t", l.name, len(payload), l.unsettled != nil))
	}
	return l.events.store.disk.during(len(payload), func() error {
		l.unsettled = &frame{Position{l.end.Lineage, l.end.Sequence + 1}, l.writer, payload}
		return l.offer(ctx)
	})
}

// Settle offers the message of unknown outcome again. It returns nil once that is in the log,
// ErrFenced if it never will be, ErrUnknown while that is open, and a Damage if it cannot be told.
func (l *Log) Settle(ctx context.Context) error {
	store := l.events.store
	if err := store.Writable(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	store.server.revive()
	return l.offer(ctx)
}

func (l *Log) offer(ctx context.Context) error {
	f := *l.unsettled
	err := l.events.append(ctx, dataSubject, f)
	if !errors.Is(err, ErrUnknown) {
		l.unsettled = nil
	}
	if errors.Is(err, ErrFenced) {
		l.writer = rand.Uint64() // a writer offers one payload for a sequence
	}
	if err == nil {
		l.reached(f)
		l.appended = f
	}
	return err
}

func (l *Log) reached(f frame) {
	l.end = f.Position
	l.grewAt = time.Now()
	l.weight.Add(int64(len(f.payload)) + messageWeight)
}

// Point is a log's end at some moment.
type Point struct {
	Position
	weight int64
}

// Point returns the end of what has been recovered and appended.
func (l *Log) Point() Point { return Point{l.end, l.weight.Load()} }
