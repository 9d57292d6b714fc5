package storage

import (
	"errors"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

// builderBytes is how much a Builder gathers for one write, which is also a segment.
const builderBytes = 2 << 20

// Builder makes a journal in a directory of its own, which takes the place of any other only when it is whole.
type Builder struct {
	// Disk can be read, and given checkpoints, until Finish or Abandon.
	Disk *Disk

	target       Config
	pending      []entry.Entry
	pendingBytes int
}

func newBuilder(target Config, node uint64) (*Builder, error) {
	cfg := target
	cfg.Dir += unfinished
	if err := errors.Join(
		cfg.FS.RemoveAll(cfg.Dir), cfg.FS.MkdirAll(cfg.FS.PathJoin(cfg.Dir, CheckpointDir), 0o700),
	); err != nil {
		return nil, err
	}
	db, err := openDatabase(cfg, create)
	if err != nil {
		return nil, err
	}
	d := &Disk{cfg: cfg, db: db}
	err = db.commit(func(b batch) { b.setMessage(progressKey, &stored.LogProgress{Node: node}) })
	if err == nil {
		err = d.load(create)
	}
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	return &Builder{Disk: d, target: target}, d.Log.mark.set(0)
}

// Founding describes the log of a new region, in which one node is the only voter.
type Founding struct {
	Node, RegionID uint64
	// Heads has the positions after which the slots' journals begin.
	Heads         *entry.Heads
	TrimmedBySize int64
}

// Found begins the journal of a new region.
func Found(cfg Config, founding Founding) (*Builder, error) {
	b, err := newBuilder(cfg, founding.Node)
	if err != nil {
		return nil, err
	}
	// The base is never at 0, so Raft sends it to every empty node as a snapshot.
	heads := founding.Heads.Stored()
	heads.Index = 1
	heads.Term = 1
	base := &stored.LogBase{Heads: heads, Region: &stored.LogRegion{
		Id:            founding.RegionID,
		ConfState:     stored.Marshal(&raftpb.ConfState{Voters: []uint64{founding.Node}}),
		TrimmedBySize: founding.TrimmedBySize,
	}}
	snapshot := &raftpb.Snapshot{
		Data:     stored.Marshal(base),
		Metadata: &raftpb.SnapshotMetadata{Index: new(heads.Index)},
	}
	if err := b.save(&Write{Term: 1, Commit: 1, Snapshot: snapshot}); err != nil {
		return nil, errors.Join(err, b.Abandon())
	}
	return b, nil
}

func (b *Builder) save(w *Write) error {
	err := b.Disk.Log.Save(w)
	if err == nil {
		b.Disk.Log.Saved(w)
	}
	return err
}

// Append adds a committed entry, and keeps its payload.
func (b *Builder) Append(e entry.Entry) error {
	b.pending = append(b.pending, e)
	b.pendingBytes += entry.HeaderBytes + len(e.Payload)
	if b.pendingBytes < builderBytes {
		return nil
	}
	return b.Flush()
}

// Flush lets Disk show all that has been appended.
func (b *Builder) Flush() error {
	if len(b.pending) == 0 {
		return nil
	}
	log := b.Disk.Log
	w := &Write{Term: 1, Commit: log.last}
	for _, e := range b.pending {
		w.Commit++
		w.Entries = append(w.Entries, &raftpb.Entry{Index: new(w.Commit), Term: new(w.Term), Data: e.Encode()})
	}
	if err := b.save(w); err != nil {
		return err
	}
	for _, e := range b.pending {
		log.Apply(w.Term, &e)
	}
	b.pending = nil
	b.pendingBytes = 0
	return b.Disk.CloseSegment()
}

// Abandon deletes what has been built.
func (b *Builder) Abandon() error {
	return errors.Join(b.Disk.Close(), b.target.FS.RemoveAll(b.Disk.cfg.Dir))
}

// Finish puts the journal in its place. If that is interrupted, Settle brings back the one that was there before.
func (b *Builder) Finish() error {
	files := b.target.FS
	dir := b.target.Dir
	built := b.Disk.cfg.Dir
	if err := errors.Join(b.Flush(), b.Disk.Close(), syncDir(files, built)); err != nil {
		return err
	}
	if Exists(b.target) {
		if err := errors.Join(files.RemoveAll(dir+replaced), files.Rename(dir, dir+replaced)); err != nil {
			return err
		}
	}
	if err := errors.Join(files.Rename(built, dir), syncDir(files, files.PathDir(dir))); err != nil {
		return err
	}
	return files.RemoveAll(dir + replaced)
}

const replaced = ".old"

// Settle clears up after a Builder or a checkpoint that was interrupted.
func Settle(cfg Config) error {
	files := cfg.FS
	if _, err := files.Stat(cfg.Dir + replaced); err == nil && !Exists(cfg) {
		if err := files.Rename(cfg.Dir+replaced, cfg.Dir); err != nil {
			return err
		}
	}
	err := errors.Join(files.RemoveAll(cfg.Dir+replaced), files.RemoveAll(cfg.Dir+unfinished))
	names, _ := files.List(files.PathJoin(cfg.Dir, CheckpointDir)) // Open reports a missing directory.
	for _, name := range names {
		if strings.HasSuffix(name, unfinished) {
			err = errors.Join(err, files.Remove(files.PathJoin(cfg.Dir, CheckpointDir, name)))
		}
	}
	return err
}
