package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/memory"
)

// fetchFailureLasts is longer than franz-go's pauses between attempts, during which a poll has no error.
const fetchFailureLasts = 6 * time.Second

var (
	errReplaced = errors.New("the topic has been re-created or truncated")
	errRestored = errors.New("the region has been restored")
	errEmpty    = errors.New("the region is empty, but the consumer group has read the topic before; " +
		"restore a backup or, to start without one, define a board")
)

// session is one membership of the group, for one incarnation of the topic and one history of the region.
// It ends when either changes. franz-go never follows a topic that was re-created, so each session has a
// client of its own, and chooses its positions afresh.
type session struct {
	cfg     Config
	scores  Submitter
	queues  *queues.Tracker
	logger  *slog.Logger
	health  *health
	history *atomic.Pointer[string]
	topic   *topic
	letters *deadLetters

	// These are set before the group is joined.
	topicID  topicID
	restored uint64

	// fetchFailure is the latest error of a fetch that franz-go will repeat, or nil.
	fetchFailure  error
	fetchFailedAt time.Time

	// mu guards the map, which the client's callbacks change. Only the polling goroutine uses its cursors.
	mu      sync.Mutex
	cursors map[int32]*cursor
}

// run returns the reason why the session ended.
func (s *session) run(ctx context.Context) error {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	client, err := s.cfg.connect(append(fetchLimits(s.cfg.Memory),
		kgo.ConsumerGroup(s.cfg.Group), kgo.ConsumeTopics(s.cfg.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(10*time.Second), kgo.HeartbeatInterval(2*time.Second),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		// A transaction's marker takes an offset. Unless it is committed too, the lag never reaches 0.
		kgo.KeepControlRecords(),
		// An offset that is out of range ends the session, and the next one finds out why.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.AdjustFetchOffsetsFn(s.assign), kgo.OnPartitionsRevoked(s.revoke), kgo.OnPartitionsLost(s.revoke),
	)...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	var held memory.Reservation
	defer held.Release()
	checked := s.cfg.Env.Clock.Now()
	for {
		polling, cancel := context.WithTimeout(ctx, checkEvery)
		fetches := client.PollRecords(polling, eventsPerWrite)
		cancel()
		held.Force(s.cfg.Memory.Background, heldBytes(client, fetches))
		cursors := s.assigned()
		if err := s.checkFetches(ctx, fetches, cursors); err != nil {
			return err
		}
		if lacksTopicID(fetches) || s.cfg.Env.Clock.Since(checked) >= checkEvery {
			checked = s.cfg.Env.Clock.Now()
			if err := s.checkUnchanged(ctx, cursors); err != nil {
				return err
			}
		}
		s.commit(ctx, client, cursors) // the positions of newly assigned partitions
		delivery := &delivery{
			env:      s.cfg.Env,
			scores:   s.scores,
			queues:   s.queues,
			letters:  s.letters,
			health:   s.health,
			restored: s.restored,
		}
		if err := delivery.run(ctx, fetches, cursors); err != nil {
			return err
		}
		s.commit(ctx, client, cursors)
		client.AllowRebalance()
	}
}

// prepare keeps a node that cannot consume out of the group, where it would cause rebalances.
func (s *session) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := s.topic.describe(ctx)
	if err != nil {
		return err
	}
	commits, err := s.topic.commits(ctx)
	if err != nil {
		return err
	}
	progress, err := s.queues.Progress(ctx, sourcePrefix(s.cfg.Topic))
	if err != nil {
		return err
	}
	if awaitsRestore(progress, commits) {
		return errEmpty
	}
	s.topicID = described.TopicID
	s.restored = progress.Restored
	s.history.Store(&progress.History)
	s.letters.createTopic(ctx)
	return nil
}

// awaitsRestore recognizes a new region that takes the place of a lost one. Its first event would create
// a board, and a region with boards refuses a restore.
func awaitsRestore(progress queues.Progress, commits map[int32]commit) bool {
	if !progress.Empty || progress.Restored != 0 || len(progress.Sources) > 0 {
		return false
	}
	for _, commit := range commits {
		if commit.note.History != progress.History {
			return true
		}
	}
	return false
}

type assignment = map[string]map[int32]kgo.Offset

// assign replaces the group's offsets of newly assigned partitions with the positions to read from.
func (s *session) assign(ctx context.Context, offsets assignment) (assignment, error) {
	// The order matters. What is read later must be at least as far on as what was read before it, or
	// another node's progress would look like a lost mark or a truncated log.
	commits, err := s.topic.commits(ctx)
	if err != nil {
		return nil, err
	}
	progress, err := s.queues.Progress(ctx, sourcePrefix(s.cfg.Topic))
	if err != nil {
		return nil, err
	}
	logs, logsErr := s.topic.logs(ctx, s.topic.admin.ListEndOffsets)
	for partition := range offsets[s.cfg.Topic] {
		log, online := logs[partition]
		r := &resumer{
			reader: s.topic, log: log, progress: progress, now: s.cfg.Env.Clock.Now(),
			sources: partitionSources(progress, s.cfg.Topic, partition),
		}
		if committed, found := commits[partition]; found {
			r.committed = &committed
		}
		if !online {
			if s.topicID == (topicID{}) || r.committed == nil {
				return nil, errors.Join(fmt.Errorf("partition %d cannot be read", partition), logsErr)
			}
			// It must not hold up the others. If its log turns out to differ, the first fetch ends the session.
			r.reader = offlineLog{}
			r.log = partitionLog{topicID: s.topicID, partition: partition, end: math.MaxInt64}
		}
		c, err := s.openCursor(ctx, r)
		if err != nil {
			return nil, fmt.Errorf("partition %d: %w", partition, err)
		}
		offsets[s.cfg.Topic][partition] = kgo.NewOffset().At(c.next.offset).WithEpoch(c.next.leaderEpoch)
		s.mu.Lock()
		s.cursors[partition] = c
		s.mu.Unlock()
	}
	return offsets, nil
}

func (s *session) openCursor(ctx context.Context, r *resumer) (*cursor, error) {
	log := r.log
	if log.topicID != s.topicID {
		return nil, errReplaced
	}
	at, err := r.position(ctx)
	if err != nil {
		return nil, err
	}
	if at.offset < log.start {
		s.logger.Warn("Kafka has deleted messages that the region may lack",
			"partition", log.partition, "from", at.offset, "before", log.start)
		at.offset = log.start
		at.leaderEpoch = -1
	}
	if at.note.TruncatedAt != nil {
		s.logger.Warn("Kafka has lost messages that the region has read; their offsets will count again",
			"partition", log.partition, "from", *at.note.TruncatedAt)
	}
	if r.committed != nil && at.offset < r.committed.offset {
		s.logger.Info("reading again from before the consumer group's offset",
			"partition", log.partition, "offset", at.offset, "groupOffset", r.committed.offset)
	}
	c := newCursor(s.cfg.Topic, log, at)
	if log.topicID == (topicID{}) {
		first, err := s.topic.recordFrom(ctx, log, log.start)
		if err != nil {
			return nil, err
		}
		if first != nil {
			c.witness = new(anchorOf(first))
		}
	}
	return c, nil
}

func (s *session) revoke(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, partition := range partitions[s.cfg.Topic] {
		delete(s.cursors, partition)
	}
}

func (s *session) assigned() map[int32]*cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.cursors)
}

// checkFetches returns an error if the session must end. Other errors concern one partition, and are reported.
func (s *session) checkFetches(ctx context.Context, fetches kgo.Fetches, cursors map[int32]*cursor) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	now := s.cfg.Env.Clock.Now()
	for _, fetchErr := range fetches.Errors() {
		err, c := fetchErr.Err, cursors[fetchErr.Partition]
		switch {
		case errors.Is(err, context.DeadlineExceeded): // the poll found nothing in its time
		case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, kerr.UnknownTopicID),
			errors.Is(err, kerr.UnknownTopicOrPartition),
			errors.As(err, new(*kgo.ErrDataLoss)), errors.As(err, new(*kgo.ErrGroupSession)):
			return err
		case c != nil && errors.As(err, new(*kgo.ErrDecompressTooLarge)):
			c.stopped = fmt.Errorf("partition %d: %w; raise --memory-limit", fetchErr.Partition, err)
		default:
			s.fetchFailure = fmt.Errorf("partition %d: %w", fetchErr.Partition, err)
			s.fetchFailedAt = now
		}
	}
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			if t.TopicID != (topicID{}) && t.TopicID != s.topicID {
				return errReplaced
			}
		}
	}
	if now.Sub(s.fetchFailedAt) > fetchFailureLasts {
		s.fetchFailure = nil
	}
	failure := s.fetchFailure
	for _, c := range cursors {
		failure = cmp.Or(failure, c.stopped)
	}
	s.health.report(ctx, consuming, failure)
	return nil
}

// lacksTopicID reports whether some records could be from a re-created topic, as before Kafka 3.1.
func lacksTopicID(fetches kgo.Fetches) bool {
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			if t.Topic != "" && t.TopicID == (topicID{}) {
				return true
			}
		}
	}
	return false
}

// checkUnchanged returns nil if the topic and the region are still those that the session began with.
// All that was fetched before the call is then from that topic.
func (s *session) checkUnchanged(ctx context.Context, cursors map[int32]*cursor) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if restored, err := s.queues.Restored(context.Background()); err == nil && restored != s.restored {
		return errRestored
	}
	described, err := s.topic.describe(ctx)
	if err != nil {
		return err
	}
	if described.TopicID != s.topicID {
		return errReplaced
	}
	if s.topicID != (topicID{}) {
		return nil
	}
	logs, logsErr := s.topic.logs(ctx, s.topic.admin.ListEndOffsets)
	for partition, c := range cursors {
		log, found := logs[partition]
		if !found {
			return errors.Join(fmt.Errorf("partition %d cannot be read", partition), logsErr)
		}
		replaced, err := c.replaced(ctx, s.topic, log)
		if err != nil {
			return err
		}
		if replaced {
			return errReplaced
		}
	}
	return nil
}

// commit stores the dirty cursors in the group. If it fails, they stay dirty for the next call.
func (s *session) commit(ctx context.Context, client *kgo.Client, cursors map[int32]*cursor) {
	offsets := map[int32]kgo.EpochOffset{}
	for partition, c := range cursors {
		if c.dirty {
			offsets[partition] = kgo.EpochOffset{Epoch: c.next.leaderEpoch, Offset: c.next.offset}
		}
	}
	addNotes := func(request *kmsg.OffsetCommitRequest) error {
		for _, t := range request.Topics {
			for i, p := range t.Partitions {
				note, err := json.Marshal(cursors[p.Partition].next.note)
				if err != nil {
					return err
				}
				t.Partitions[i].Metadata = new(string(note))
			}
		}
		return nil
	}
	var failure error
	done := func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		failure = err
		if err != nil {
			return
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					failure = err
				} else if c := cursors[p.Partition]; c != nil {
					c.dirty = false
				}
			}
		}
	}
	if len(offsets) > 0 {
		// What has been taken is committed even while the node stops.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
		defer cancel()
		all := map[string]map[int32]kgo.EpochOffset{s.cfg.Topic: offsets}
		client.CommitOffsetsSync(kgo.PreCommitFnContext(ctx, addNotes), all, done)
	}
	s.health.report(ctx, committing, failure)
}
