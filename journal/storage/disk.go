// Package storage keeps a journal node's copy of the log in Pebble, and its checkpoints in files beside that.
//
// These invariants hold:
//   - The log is unbroken from its base to its end. Trimming moves the base.
//   - Each slot has a checkpoint at or after the base, unless the slot's journal begins within the log.
//   - A read returns an unbroken run of a slot's messages, or an error. Every stored byte is under a checksum.
//
// All files are reached through a vfs.FS, so the simulator can cut the power.
package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/journal/entry"
)

const (
	logDir = "log"
	// CheckpointDir lies in a journal's directory.
	CheckpointDir = "checkpoints"
	theJournal    = "the journal"
)

// Config says where a journal lies.
type Config struct {
	FS  vfs.FS
	Dir string
	// Slots counts the shards and the catalog.
	Slots int
	// MemTableBytes is how much of the log Pebble gathers in memory before it writes a table.
	MemTableBytes int64
	Logger        *slog.Logger
}

// Disk is one journal node's copy of the journal. Log is for Raft. The methods in read.go and trim.go may be called
// by anybody at any time, also after Close.
type Disk struct {
	Log         *Log
	Checkpoints *Checkpoints

	cfg   Config
	db    *database
	index *index
	// purged is the base at the last Purge, or nil.
	purged atomic.Pointer[entry.Heads]
}

// Create makes a journal that has nothing but a Raft id, in the place of any other. A leader must send it the rest.
func Create(cfg Config, node uint64) error {
	builder, err := newBuilder(cfg, node)
	if err != nil {
		return err
	}
	return builder.Finish()
}

// Exists reports whether a journal is there, sound or not.
func Exists(cfg Config) bool {
	_, err := cfg.FS.Stat(cfg.Dir)
	return !errors.Is(err, fs.ErrNotExist)
}

// Open returns an entry.Damage, and changes nothing, if the log has lost a write or cannot be opened.
func Open(cfg Config) (*Disk, error) {
	// Opening for writes would make a loss permanent: Pebble drops what follows a flaw in its write-ahead log.
	inspected, err := OpenDamaged(cfg)
	if err != nil {
		return nil, err
	}
	marked := readMark(cfg)
	writes := inspected.Log.progress.Writes
	if err := inspected.Close(); err != nil {
		return nil, err
	}
	if writes < marked {
		return nil, entry.Damaged(theJournal, "it ends at write %d, and reached %d before", writes, marked)
	}
	return open(cfg, readWrite)
}

// OpenDamaged opens a journal for reading only, and does not check whether its end is missing.
func OpenDamaged(cfg Config) (*Disk, error) { return open(cfg, readOnly) }

func open(cfg Config, mode openMode) (*Disk, error) {
	db, err := openDatabase(cfg, mode)
	if err != nil {
		return nil, err
	}
	d := &Disk{cfg: cfg, db: db}
	if err := d.load(mode); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return d, nil
}

func (d *Disk) load(mode openMode) (err error) {
	if d.index, err = loadIndex(d.db); err != nil {
		return err
	}
	if slots := len(d.index.applied.Slots); slots != 0 && slots != d.cfg.Slots {
		return fmt.Errorf("the journal was written with %d shards, and this node has %d", slots-1, d.cfg.Slots-1)
	}
	if d.Checkpoints, err = OpenCheckpoints(d.cfg); err != nil {
		return err
	}
	if d.Log, err = loadLog(d.db, d.index); err != nil {
		return err
	}
	if mode != readOnly {
		d.Log.mark, err = openMark(d.cfg)
	}
	return err
}

// Damage returns the first flaw that any read has found in the log, or nil.
func (d *Disk) Damage() error { return d.db.damage() }

// SyncMark makes sure that a loss of the writes so far would be noticed even after a power cut.
func (d *Disk) SyncMark() error {
	return d.db.use(func(*pebble.DB) error { return d.Log.mark.file.SyncData() })
}

// Close waits for the calls that are under way.
func (d *Disk) Close() error {
	err := d.db.close()
	if mark := d.Log.mark; mark != nil {
		err = errors.Join(err, mark.file.SyncData(), mark.file.Close())
	}
	return err
}

func syncDir(files vfs.FS, path string) error {
	dir, err := files.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
