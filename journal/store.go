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
	"fmt"
	"log/slog"
	"time"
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
	Logger          *slog.Logger
}

// Limits of the shard count.
const (
	DefaultShards = 16
	MaxShards     = 1024
)

// Store is a data directory that this process has to itself.
type Store struct {
	cfg    Config
	dir    *directory
	disk   *disk
	marks  *marks
	server *embedded
	logs   []*Log // the catalog's, then each shard's
}

// Open locks the directory, creating it if needed, and starts the server.
func Open(ctx context.Context, cfg Config) (_ *Store, err error) {
	s := &Store{cfg: cfg}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if s.dir, err = openDirectory(cfg.Dir, cfg.Shards); err != nil {
		return nil, err
	}
	s.cfg.Shards = s.dir.manifest.Shards
	if s.disk, err = newDisk(cfg.Dir); err != nil {
		return nil, err
	}
	if cfg.MaxBytes == 0 {
		s.cfg.MaxBytes = min(s.disk.size/4, 16<<30)
	}
	if s.marks, err = openMarks(cfg.Dir, 2*(s.cfg.Shards+1), cfg.Logger); err != nil {
		return nil, err
	}
	if s.server, err = startEmbedded(cfg.Dir, cfg.Logger); err != nil {
		return nil, err
	}
	s.logs = append(s.logs, s.newLog("catalog"))
	for i := range s.cfg.Shards {
		s.logs = append(s.logs, s.newLog(fmt.Sprint("shard-", i)))
	}
	if s.dir.manifest.Created {
		return s, nil
	}
	// From here on a missing stream is damage, not a first start.
	for _, l := range s.logs {
		if err := l.create(ctx); err != nil {
			return nil, err
		}
	}
	return s, s.dir.markCreated()
}

// Shards is the region's shard count.
func (s *Store) Shards() int { return s.cfg.Shards }

// Catalog is the log of board definitions.
func (s *Store) Catalog() *Log { return s.logs[0] }

// Shard is one shard's log.
func (s *Store) Shard(i int) *Log { return s.logs[i+1] }

// FreeBytes is the space left on the data directory's disk.
func (s *Store) FreeBytes() int64 { return s.disk.free() }

// Writable returns ErrDiskFull while appends are refused for want of space.
func (s *Store) Writable() error { return s.disk.check(0) }

// Close stops the server and unlocks the directory. No call may be under way.
func (s *Store) Close() (err error) {
	if s.server != nil {
		s.server.stop()
	}
	if s.marks != nil {
		err = s.marks.close()
	}
	if s.dir != nil {
		err = errors.Join(err, s.dir.lock.Unlock())
	}
	return err
}
