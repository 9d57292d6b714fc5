// Package journal keeps logs and their checkpoints on an embedded JetStream server.
//
// An append that returns nil is on disk. It succeeds only if the log still ends where its writer
// thinks it does, so two writers never both extend one position. JetStream passes over damaged
// messages in silence; therefore every message carries its own sequence and checksum, and a reader
// gets an unbroken run or a Damage. This is the only package that imports NATS.
package journal

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
)

// Config says where a store lies and what it keeps.
type Config struct {
	Dir string
	// Shards is 0 to take what the directory has, or DefaultShards for a new one.
	Shards int
	// MaxAge and MaxBytes bound the events kept beyond what the checkpoints need. MaxBytes covers
	// all logs; 0 picks a quarter of the disk, up to 16 GiB.
	MaxAge   time.Duration
	MaxBytes int64
	// CheckpointBytes is how much all logs together may grow before they are checkpointed, while
	// their state is small.
	CheckpointBytes int64
	// Cluster is nil for a region of one node.
	Cluster *Cluster
	Logger  *slog.Logger
}

// Limits of the shard count.
const (
	DefaultShards = 16
	MaxShards     = 1024
)

// Store is a data directory that this process has to itself.
type Store struct {
	cfg Config
	// These three are nil on a node that only connects to the journal.
	dir    *directory
	disk   *disk
	marks  *marks
	server *embedded
	logs   []*Log // each shard's, then the catalog's
}

// Open locks the directory, creating it if needed, and starts the server. A cluster's logs can be
// used once Establish has returned.
func Open(ctx context.Context, cfg Config) (_ *Store, err error) {
	s := &Store{cfg: cfg}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if cfg.Cluster == nil || cfg.Cluster.Seat > 0 {
		if err := s.openDisk(); err != nil {
			return nil, err
		}
	}
	if s.cfg.MaxBytes == 0 {
		s.cfg.MaxBytes = min(s.disk.bytes()/4, 16<<30)
	}
	for slot := range s.cfg.Shards + 1 {
		s.logs = append(s.logs, s.NewLog(slot))
	}
	if cfg.Cluster != nil && s.dir != nil {
		if err := s.admitReplicas(); err != nil {
			return nil, err
		}
	}
	if s.server, err = startEmbedded(s.cfg); err != nil {
		return nil, err
	}
	if cfg.Cluster != nil || s.Established() {
		return s, nil
	}
	if err := s.create(ctx); err != nil {
		return nil, err
	}
	return s, s.dir.markCreated()
}

func (s *Store) openDisk() (err error) {
	if s.dir, err = openDirectory(s.cfg); err != nil {
		return err
	}
	s.cfg.Shards = s.dir.manifest.Shards
	if s.disk, err = newDisk(s.cfg.Dir); err != nil {
		return err
	}
	s.marks, err = openMarks(s.cfg.Dir, 2*(s.cfg.Shards+1), s.cfg.Logger)
	return err
}

// create makes the streams. The catalog's journal is the last, so where it exists, all do.
func (s *Store) create(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, l := range s.logs[:s.cfg.Shards] {
		group.Go(func() error { return l.create(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.logs[s.cfg.Shards].create(ctx)
}

// Established reports that the directory has been part of a region. From then on a missing stream
// is damage, not a first start.
func (s *Store) Established() bool { return s.dir != nil && s.dir.created.Load() }

// Shards is the region's shard count.
func (s *Store) Shards() int { return s.cfg.Shards }

// Log is a shard's log or, for the slot after the last shard, the catalog's.
func (s *Store) Log(slot int) *Log { return s.logs[slot] }

// FreeBytes is the space left on the data directory's disk.
func (s *Store) FreeBytes() int64 { return s.disk.free() }

// DiskBytes is that disk's size, or 0 on a node without a journal.
func (s *Store) DiskBytes() int64 {
	if s.disk == nil {
		return 0
	}
	return s.disk.bytes()
}

// Writable returns ErrDiskFull while appends are refused for want of space.
func (s *Store) Writable() error { return s.disk.check(0) }

// Close stops the server and unlocks the directory. No call may be under way.
func (s *Store) Close() (err error) {
	if s.server != nil {
		s.server.stop()
		if s.cfg.Cluster != nil && s.dir != nil {
			s.retireReplicas()
		}
	}
	if s.marks != nil {
		err = s.marks.close()
	}
	if s.dir != nil {
		err = errors.Join(err, s.dir.lock.Unlock())
	}
	return err
}
