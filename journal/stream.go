package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rungdb/rung/internal/wait"
)

// Ways in which an append fails, besides ErrDiskFull.
var (
	// ErrFenced means that nothing was written, because another writer got there first.
	ErrFenced = errors.New("another writer has extended the journal")
	// ErrUnknown means that the message may or may not be on disk.
	ErrUnknown = errors.New("the journal did not confirm the write")
)

var errShardCount = errors.New("the shard count differs")

// Subjects within a stream.
const (
	dataSubject   = "data"
	commitSubject = "commit"
)

// stream is one JetStream stream of frames.
type stream struct {
	store  *Store
	name   string
	slot   int       // of its mark
	marked time.Time // when the replica's last file had changed, as of its mark
}

// extent is what a stream says of itself.
type extent struct {
	jetstream.StreamState
	lineage uint64
	// origin is the sequence at which the lineage began. Unless it is 0, only a checkpoint holds
	// the state there.
	origin uint64
	shards int
	// followers are as the leader sees them.
	followers []*jetstream.PeerInfo
}

func (s *stream) damage(format string, args ...any) error {
	return &Damage{s.name, fmt.Sprintf(format, args...)}
}

// create makes the stream, ending at the given position, unless it exists.
func (s *stream) create(ctx context.Context, end Position) error {
	cfg := jetstream.StreamConfig{
		Name:        s.name,
		Subjects:    []string{s.name + ".*"},
		Storage:     jetstream.FileStorage,
		AllowDirect: true,
		// No real limit. Having one halves the stream's blocks to 4 MiB, and the last block of every
		// busy stream is held in memory and read again after each garbage collection.
		MaxMsgsPerSubject: math.MaxInt64,
		Metadata: map[string]string{
			"lineage": strconv.FormatUint(end.Lineage, 16),
			"shards":  strconv.Itoa(s.store.Shards()),
		},
	}
	if s.store.cfg.Cluster != nil {
		cfg.Replicas = replicas
	}
	if end.Sequence > 0 {
		cfg.FirstSeq = end.Sequence + 1
	}
	_, err := s.store.server.js.CreateStream(ctx, cfg)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("create %s: %w", s.name, err)
	}
	return nil
}

func (s *stream) path() string {
	return filepath.Join(s.store.cfg.Dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", s.name)
}

// replace discards the stream, whatever state it is in, for an empty one.
func (s *stream) replace(ctx context.Context, end Position) error {
	if err := s.store.server.js.DeleteStream(ctx, s.name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete %s: %w", s.name, err)
	}
	// Files that JetStream could not open as a stream would be taken into the new one.
	if err := os.RemoveAll(s.path()); err != nil {
		return err
	}
	if err := s.create(ctx, end); err != nil {
		return err
	}
	s.store.marks.set(s.slot, end.Sequence)
	return nil
}

func (s *stream) handle(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := s.attempt(ctx)
	defer cancel()
	h, err := s.store.server.js.Stream(ctx, s.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, s.damage("the stream is missing or unreadable")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return h, nil
}

func (s *stream) extent(ctx context.Context) (extent, error) {
	h, err := s.handle(ctx)
	if err != nil {
		return extent{}, err
	}
	info := h.CachedInfo()
	if s.store.cfg.Cluster != nil && (info.Cluster == nil || info.Cluster.Leader == "") {
		return extent{}, fmt.Errorf("%s has no leader", s.name)
	}
	e := extent{StreamState: info.State, origin: max(info.Config.FirstSeq, 1) - 1}
	if info.Cluster != nil {
		e.followers = info.Cluster.Replicas
	}
	if e.lineage, err = strconv.ParseUint(info.Config.Metadata["lineage"], 16, 64); err == nil {
		e.shards, err = strconv.Atoi(info.Config.Metadata["shards"])
	}
	if err != nil {
		return extent{}, s.damage("its description is unreadable: %v", err)
	}
	if e.shards != s.store.Shards() {
		return extent{}, fmt.Errorf("%w: %s was written with %d, and this node has %d", errShardCount, s.name, e.shards,
			s.store.Shards())
	}
	return e, nil
}

// mark is how far the stream is known to reach. In a cluster the marks are the replica's instead.
func (s *stream) mark() uint64 {
	if s.store.cfg.Cluster != nil {
		return 0
	}
	return s.store.marks.get(s.slot)
}

// rooms are for encoded frames. The connection copies a message before it returns.
var rooms = sync.Pool{New: func() any { return new([]byte) }}

// append offers a frame for its sequence. Offering the same frame again is safe, and is the way to
// settle ErrUnknown. A writer must have one append in flight at most: of two, a stale writer's
// first would be rejected and its second could be accepted.
func (s *stream) append(ctx context.Context, subject string, f frame) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data := rooms.Get().(*[]byte)
	defer rooms.Put(data)
	for *data = f.encode(*data); ; {
		err := s.offer(ctx, &nats.Msg{Subject: s.name + "." + subject, Data: *data}, f)
		if err == nil && s.store.cfg.Cluster == nil {
			s.store.marks.set(s.slot, f.Sequence)
		}
		if err == nil || errors.Is(err, ErrFenced) || IsDamage(err) {
			return err
		}
		// A cluster loses requests whenever a leader changes.
		if s.store.cfg.Cluster == nil || !wait.Pause(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w: %s: %w", ErrUnknown, s.name, err)
		}
	}
}

// attempt bounds one request. In a cluster it may have gone to a dead server, and another would do.
func (s *stream) attempt(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.store.cfg.Cluster != nil {
		return context.WithTimeout(ctx, time.Second)
	}
	return context.WithTimeout(ctx, time.Minute)
}

func (s *stream) offer(ctx context.Context, msg *nats.Msg, f frame) error {
	attempt, cancel := s.attempt(ctx)
	defer cancel()
	// Nats-Expected-Last-Msg-Id is not used: one mismatch can disable a replicated stream.
	_, err := s.store.server.js.PublishMsg(
		attempt, msg, jetstream.WithExpectLastSequence(f.Sequence-1), jetstream.WithRetryAttempts(0))
	if api, ok := errors.AsType[*jetstream.APIError](err); !ok ||
		api.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
		return err
	}
	// The frame's place is taken, by itself or another, or will be once an earlier offer commits.
	found, err := s.fetch(ctx, server.JSApiMsgGetRequest{Seq: f.Sequence, Batch: 1})
	if err != nil || len(found) == 0 {
		return errors.Join(fmt.Errorf("message %d cannot be read yet", f.Sequence), err)
	}
	stored, err := s.check(found[0], Position{f.Lineage, f.Sequence - 1})
	if err == nil && stored.writer != f.writer {
		return ErrFenced
	}
	return err
}

// dropBefore removes the messages before a sequence.
func (s *stream) dropBefore(ctx context.Context, sequence uint64) error {
	if sequence <= 1 {
		return nil // to JetStream, no sequence means all of them
	}
	h, err := s.handle(ctx)
	if err != nil {
		return err
	}
	return h.Purge(ctx, jetstream.WithPurgeSequence(sequence))
}
