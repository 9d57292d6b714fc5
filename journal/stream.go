package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Ways in which an append fails, besides ErrDiskFull.
var (
	// ErrFenced means that nothing was written, because another writer got there first.
	ErrFenced = errors.New("another writer has extended the journal")
	// ErrUnknown means that the message may or may not be on disk.
	ErrUnknown = errors.New("the journal did not confirm the write")
)

// Subjects within a stream.
const (
	dataSubject   = "data"
	commitSubject = "commit"
)

const (
	readMessages = 4096
	readBytes    = 4 << 20
)

// stream is one JetStream stream of frames.
type stream struct {
	store *Store
	name  string
	slot  int // of its mark
}

// extent is what a stream says of itself.
type extent struct {
	jetstream.StreamState
	lineage uint64
	// origin is the sequence at which the lineage began. Unless it is 0, only a checkpoint holds
	// the state there.
	origin uint64
	shards int
}

func (s *stream) damage(format string, args ...any) error {
	return &Damage{s.name, fmt.Sprintf(format, args...)}
}

// create makes the stream, ending at the given position, unless it exists.
func (s *stream) create(ctx context.Context, end Position) error {
	cfg := jetstream.StreamConfig{
		Name: s.name, Subjects: []string{s.name + ".*"}, Storage: jetstream.FileStorage, AllowDirect: true,
		// No real limit. Having one halves the stream's blocks to 4 MiB, and the last block of every
		// busy stream is held in memory and read again after each garbage collection.
		MaxMsgsPerSubject: math.MaxInt64,
		Metadata:          map[string]string{"lineage": strconv.FormatUint(end.Lineage, 16), "shards": strconv.Itoa(s.store.Shards())},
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

// replace discards the stream, whatever state it is in, for an empty one.
func (s *stream) replace(ctx context.Context, end Position) error {
	if err := s.store.server.js.DeleteStream(ctx, s.name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete %s: %w", s.name, err)
	}
	// Files that JetStream could not open as a stream would be taken into the new one.
	if err := os.RemoveAll(filepath.Join(s.store.cfg.Dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", s.name)); err != nil {
		return err
	}
	if err := s.create(ctx, end); err != nil {
		return err
	}
	s.store.marks.set(s.slot, end.Sequence)
	return nil
}

func (s *stream) handle(ctx context.Context) (jetstream.Stream, error) {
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
	e := extent{StreamState: info.State, origin: max(info.Config.FirstSeq, 1) - 1}
	if e.lineage, err = strconv.ParseUint(info.Config.Metadata["lineage"], 16, 64); err == nil {
		e.shards, err = strconv.Atoi(info.Config.Metadata["shards"])
	}
	if err != nil {
		return extent{}, s.damage("its description is unreadable: %v", err)
	}
	if e.shards != s.store.Shards() {
		return extent{}, fmt.Errorf("%s was written with %d shards, and %s says %d", s.name, e.shards, manifestFile, s.store.Shards())
	}
	return e, nil
}

// append offers a frame for its sequence. Offering the same frame again is safe, and is the way to
// settle ErrUnknown. A writer must have one append in flight at most: of two, a stale writer's
// first would be rejected and its second could be accepted.
func (s *stream) append(ctx context.Context, subject string, f frame) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg := &nats.Msg{Subject: s.name + "." + subject, Data: f.encode()}
	// Nats-Expected-Last-Msg-Id is not used: one mismatch can disable a replicated stream.
	_, err := s.store.server.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequence(f.Sequence-1), jetstream.WithRetryAttempts(0))
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		err = s.whoWrote(ctx, f)
	}
	switch {
	case err == nil:
		s.store.marks.set(s.slot, f.Sequence)
		return nil
	case errors.Is(err, ErrFenced):
		return err
	}
	return fmt.Errorf("%w: %s: %v", ErrUnknown, s.name, err) //nolint:errorlint // the cause must not pass for a definite outcome
}

// whoWrote returns nil if the stream holds f, and ErrFenced if it holds another writer's frame.
func (s *stream) whoWrote(ctx context.Context, f frame) error {
	found, err := s.fetch(ctx, server.JSApiMsgGetRequest{Seq: f.Sequence, Batch: 1})
	if err != nil {
		return err
	}
	if len(found) == 0 || found[0].sequence != f.Sequence {
		return fmt.Errorf("message %d cannot be read", f.Sequence)
	}
	stored, err := s.decode(found[0])
	if err == nil && stored.writer != f.writer {
		return ErrFenced
	}
	return err
}

// read passes the frames after one position, up to and including a sequence, with none left out.
func (s *stream) read(ctx context.Context, after Position, through uint64, take func(frame) error) error {
	for next := after.Sequence + 1; next <= through; {
		found, err := s.fetch(ctx, server.JSApiMsgGetRequest{Seq: next, Batch: int(min(through-next+1, readMessages)), MaxBytes: readBytes})
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return s.damage("messages %d to %d are missing", next, through)
		}
		for _, m := range found {
			if m.sequence != next {
				return s.damage("messages %d to %d are missing", next, m.sequence-1)
			}
			f, err := s.decode(m)
			if err != nil {
				return err
			}
			if f.Lineage != after.Lineage {
				return s.damage("message %d belongs to another journal", next)
			}
			if err := take(f); err != nil {
				return err
			}
			next++
		}
	}
	return nil
}

type message struct {
	sequence uint64
	data     []byte
}

func (s *stream) decode(m message) (frame, error) {
	f, err := decodeFrame(m.data)
	if err == nil && f.Sequence != m.sequence {
		err = fmt.Errorf("it was written as message %d", f.Sequence)
	}
	if err != nil {
		return frame{}, s.damage("message %d: %v", m.sequence, err)
	}
	return f, nil
}

// fetch makes one batched direct get. Unlike a consumer it leaves no state on the server, so it
// works on a full disk and has nothing to resume after a failure.
func (s *stream) fetch(ctx context.Context, req server.JSApiMsgGetRequest) (found []message, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn := s.store.server.conn
	body, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	sub, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	if err := conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, s.name), sub.Subject, body); err != nil {
		return nil, err
	}
	for {
		msg, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", s.name, err)
		}
		switch status := msg.Header.Get("Status"); status {
		case "":
		case "204", "404": // end of batch, nothing there
			return found, nil
		default:
			return nil, fmt.Errorf("read %s: %s %s", s.name, status, msg.Header.Get("Description"))
		}
		sequence, err := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", s.name, err)
		}
		found = append(found, message{sequence, msg.Data})
	}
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
