package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// An owner announces each frame once it has applied it, so no follower is ahead of it. Announcements
// may be lost; a follower fills any gap from the journal. A JetStream consumer would do both, but
// it stalls for up to 10 s after a crash.

func (l *Log) feedSubject() string { return "feed." + l.name }

// Announce tells the followers of the last append.
func (l *Log) Announce() {
	if store := l.events.store; store.cfg.Cluster != nil {
		_ = store.server.conn.Publish(l.feedSubject(), l.appended.encode(nil)) // they catch up without it
	}
	l.appended = frame{}
}

// Announcement is another node's append.
type Announcement struct{ frame }

// Bytes is its size.
func (a Announcement) Bytes() int { return len(a.payload) + messageWeight }

// Listen passes on other nodes' announcements until stop is called. heard must not block.
func (l *Log) Listen(heard func(Announcement)) (stop func(), _ error) {
	sub, err := l.events.store.server.conn.Subscribe(l.feedSubject(), func(msg *nats.Msg) {
		if f, err := decodeFrame(msg.Data); err == nil {
			heard(Announcement{f})
		}
	})
	return func() { _ = sub.Unsubscribe() }, err // fails only on a closed connection
}

// Follow replays an announced message, after any that were missed.
func (l *Log) Follow(ctx context.Context, a Announcement, replay func(message []byte) error) error {
	if a.Lineage != l.end.Lineage {
		return l.events.damage("it has been replaced by another lineage")
	}
	if err := l.CatchUp(ctx, a.Sequence-1, replay); err != nil || a.Sequence <= l.end.Sequence {
		return err
	}
	return l.take(a.frame, replay)
}

// CatchUp replays the messages up to a sequence. After a Damage the state must be recovered afresh:
// a follower that was away may find what it needs trimmed.
func (l *Log) CatchUp(ctx context.Context, through uint64, replay func(message []byte) error) error {
	return l.events.read(ctx, l.end, through, func(f frame) error { return l.take(f, replay) })
}

func (l *Log) take(f frame, replay func(message []byte) error) error {
	if err := replay(f.payload); err != nil {
		return l.events.damage("message %d: %v", f.Sequence, err)
	}
	l.reached(f)
	return nil
}

// Last asks how far the log reaches. The answer may be behind.
func (l *Log) Last(ctx context.Context) (uint64, error) {
	ext, err := l.events.extent(ctx)
	if err == nil && ext.lineage != l.end.Lineage {
		err = l.events.damage("it has been replaced by another lineage")
	}
	if err != nil {
		return 0, fmt.Errorf("find the journal's end: %w", err)
	}
	return ext.LastSeq, nil
}

// GrewAt is a time by which the last message had been written.
func (l *Log) GrewAt() time.Time { return l.grewAt }

// ErrEnough ends a Read early.
var ErrEnough = errors.New("enough has been read")

// Read passes on the messages after a position, up to a sequence or until take returns ErrEnough,
// and returns how far it came. It may run beside anything. Messages that were trimmed are a Damage.
func (l *Log) Read(
	ctx context.Context, after Position, through uint64, take func(sequence uint64, message []byte) error,
) (Position, error) {
	err := l.events.read(ctx, after, through, func(f frame) error {
		after = f.Position
		return take(f.Sequence, f.payload)
	})
	if errors.Is(err, ErrEnough) {
		err = nil
	}
	return after, err
}
