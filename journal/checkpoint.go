package journal

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
)

// checkpointAge has a slow log checkpointed too, so that its old events can be trimmed.
const checkpointAge = 6 * time.Hour

// SaveFunc writes a state as sections of at most MaxMessageBytes.
type SaveFunc func(write func(section []byte) error) error

// checkpoints is a stream of checkpoints, one after another: sections, then a commit. Each section
// waits for its fsync, so a slow disk slows the writer instead of filling memory, and what an
// interrupted writer leaves goes when the stream's head is next dropped.
type checkpoints struct {
	stream
	damaged atomic.Int64
	// trimmedBySize is a Commit's field as far as this process knows it. Each commit carries it on.
	trimmedBySize atomic.Int64

	mu sync.Mutex
	// The two newest that are not known to be damaged, or nil.
	newer, older *stored.Commit
	weight       int64 // the log's, at newer
	since        time.Time
	wanted       bool
}

// CheckpointDue reports that replay has grown long enough for a checkpoint. Waiting for a quarter of the
// last one's size bounds replay, and the bytes that checkpoints write, by the size of the state.
func (l *Log) CheckpointDue(now time.Time) bool {
	c := &l.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	grown := l.weight.Load() - c.weight
	cfg := c.store.cfg
	return c.wanted || grown > 0 &&
		(grown >= max(cfg.CheckpointBytes/int64(cfg.Shards), int64(c.newer.GetBytes()/4)) ||
			now.Sub(c.since) >= checkpointAge)
}

// WantCheckpoint makes one due.
func (l *Log) WantCheckpoint() {
	c := &l.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = true
}

// DamagedCheckpoints counts the faults that recovery has found in this log's checkpoints.
func (l *Log) DamagedCheckpoints() int64 { return l.checkpoints.damaged.Load() }

// Checkpoint stores the state as of a point, and drops all but the checkpoint before it.
// Only one may run on a log at a time.
func (l *Log) Checkpoint(ctx context.Context, at Point, save SaveFunc) error {
	c := &l.checkpoints
	err := c.write(ctx, at, save)
	if errors.Is(err, ErrUnknown) && c.store.Writable() == nil {
		c.store.server.revive()
	}
	if err != nil {
		return err
	}
	// A new owner may know of no older one, though the last owner left some.
	_, older := c.kept()
	return c.dropBefore(ctx, older.GetFirstSection())
}

func (c *checkpoints) kept() (newer, older *stored.Commit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newer, c.older
}

func (c *checkpoints) write(ctx context.Context, at Point, save SaveFunc) error {
	// Space that a checkpoint takes and cannot finish with would be lost to the journal.
	newer, _ := c.kept()
	if err := c.store.disk.checkAmple(2 * int64(newer.GetBytes())); err != nil {
		return err
	}
	ext, err := c.extent(ctx)
	if IsDamage(err) && c.store.cfg.Cluster == nil {
		ext = extent{}
		err = c.replace(ctx, Position{})
		c.adopt(nil, nil, 0, true)
	}
	if err != nil {
		return err
	}
	f := frame{Position: Position{Sequence: ext.LastSeq}, writer: rand.Uint64()}
	put := func(subject string, payload []byte) error {
		f.Sequence++
		f.payload = payload
		return c.store.disk.during(len(payload), func() error { return c.append(ctx, subject, f) })
	}
	commit := &stored.Commit{
		Lineage:      at.Lineage,
		Sequence:     at.Sequence,
		FirstSection: ext.LastSeq + 1,
		Time:         time.Now().UnixNano(),
	}
	err = save(func(section []byte) error {
		commit.Bytes += uint64(len(section))
		return put(dataSubject, section)
	})
	if err != nil {
		return err
	}
	// Commits that cannot be read must not keep a sound checkpoint from replacing them.
	trimmed, _ := c.lastTrimBySize(ctx)
	commit.TrimmedBySize = max(trimmed, newer.GetTrimmedBySize())
	payload, err := proto.Marshal(commit)
	if err != nil {
		return err
	}
	if err := put(commitSubject, payload); err != nil {
		return err
	}
	newer, _ = c.kept()
	if newer.GetLineage() != at.Lineage {
		newer = nil
	}
	c.adopt(commit, newer, at.weight, false)
	return nil
}

func (c *checkpoints) adopt(newer, older *stored.Commit, weight int64, wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newer = newer
	c.older = older
	c.weight = weight
	c.wanted = wanted
	c.since = time.Now()
	if newer != nil {
		c.since = time.Unix(0, newer.Time)
	}
}

// tolerate reports damage and returns any other error. A checkpoint is only a short cut as long as
// an older one, or the journal itself, reaches as far.
func (c *checkpoints) tolerate(err error) error {
	if !IsDamage(err) {
		return err
	}
	c.report(err)
	return nil
}

func (c *checkpoints) report(damage error) {
	c.damaged.Add(1)
	c.store.cfg.Logger.Error("a checkpoint is damaged; recovering without it", "err", damage)
}

type listed struct {
	*stored.Commit
	lastSection uint64
}

// list returns the commits, newest first.
func (c *checkpoints) list(ctx context.Context) (commits []listed, _ error) {
	ext, err := c.extent(ctx)
	if err != nil {
		return nil, c.tolerate(err)
	}
	if known := c.mark(); known > ext.LastSeq {
		c.report(c.damage("it ends at message %d, and reached %d before", ext.LastSeq, known))
	} else if ext.LastSeq > 0 && ext.Msgs != ext.LastSeq+1-ext.FirstSeq || known > 0 && ext.Msgs == 0 {
		c.report(c.damage("only %d messages are left of %d to %d", ext.Msgs, ext.FirstSeq, ext.LastSeq))
	}
	found, err := c.commits(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range slices.Backward(found) {
		commit := new(stored.Commit)
		if f, err := c.decode(m); err != nil {
			c.report(err)
		} else if err := proto.Unmarshal(f.payload, commit); err != nil {
			c.report(c.damage("message %d: %v", m.sequence, err))
		} else {
			commits = append(commits, listed{commit, m.sequence - 1})
		}
	}
	// A deposed owner's checkpoint may have been stored after its successor's.
	slices.SortStableFunc(commits, func(a, b listed) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return commits, nil
}

// commits asks a cluster's leader, as a replica that is catching up may have none.
func (c *checkpoints) commits(ctx context.Context) (found []message, _ error) {
	subject := c.name + "." + commitSubject
	if c.store.cfg.Cluster == nil {
		return c.fetch(ctx, server.JSApiMsgGetRequest{Seq: 1, NextFor: subject, Batch: readMessages})
	}
	for next := uint64(1); ; next = found[len(found)-1].sequence + 1 {
		more, err := c.fromLeader(ctx, server.JSApiMsgGetRequest{Seq: next, NextFor: subject})
		found = append(found, more...)
		if len(more) == 0 {
			return found, err
		}
	}
}

// loadCheckpoint returns the first sound checkpoint of those chosen, or else an empty machine at 0.
func loadCheckpoint[M Machine](
	ctx context.Context, l *Log, fresh func() M, choose func([]listed) []listed,
) (M, uint64, error) {
	c := &l.checkpoints
	before := c.damaged.Load()
	commits, err := c.list(ctx)
	if err != nil {
		return fresh(), 0, err
	}
	commits = choose(commits)
	for i, commit := range commits {
		m := fresh()
		err := c.read(ctx, Position{Sequence: commit.FirstSection - 1}, commit.lastSection, func(f frame) error {
			if err := m.Load(f.payload); err != nil {
				return c.damage("message %d: %v", f.Sequence, err)
			}
			return nil
		})
		if err == nil {
			var older *stored.Commit
			if i+1 < len(commits) {
				older = commits[i+1].Commit
			}
			c.adopt(commit.Commit, older, l.weight.Load(), c.damaged.Load() > before)
			return m, commit.Sequence, nil
		}
		if err := c.tolerate(err); err != nil {
			return m, 0, err
		}
	}
	c.adopt(nil, nil, l.weight.Load(), c.damaged.Load() > before)
	return fresh(), 0, nil
}
