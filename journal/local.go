package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/journal/consensus"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
	"github.com/rungdb/rung/journal/upgrade"
)

// localCopy is a journal node's data directory, and the copy of the journal in it.
type localCopy struct {
	cfg   *Config
	dir   *directory
	space *storage.Space
	// disk is nil while the copy is damaged.
	disk atomic.Pointer[storage.Disk]
	// damageAtStart is why a cluster's node could not open its copy, or nil.
	damageAtStart error
	startedEmpty  bool
}

// current may be called on nil.
func (l *localCopy) current() *storage.Disk {
	if l == nil {
		return nil
	}
	return l.disk.Load()
}

func (l *localCopy) storageConfig() storage.Config {
	return storage.Config{
		FS:            l.space.FS(),
		Dir:           filepath.Join(l.cfg.Dir, journalDir),
		Slots:         l.cfg.Shards + 1,
		MemTableBytes: l.space.MemTableBytes(),
		Logger:        l.cfg.Logger,
	}
}

// newID returns a Raft id for this node's seat.
func (l *localCopy) newID() uint64 {
	seat := 1
	if l.cfg.Cluster != nil {
		seat = l.cfg.Cluster.Seat
	}
	return consensus.NewID(seat, l.cfg.Env.Rand)
}

func (l *localCopy) newFounding() storage.Founding {
	return storage.Founding{Node: l.newID(), RegionID: l.cfg.Env.Rand.Uint64() | 1}
}

// open fills in the configuration's defaults. peers is nil for a node that is alone.
func (l *localCopy) open(ctx context.Context, peers *network) (err error) {
	cfg := l.cfg
	if l.dir, err = openDirectory(*cfg); err != nil {
		return err
	}
	cfg.Shards = l.dir.current().Shards
	if l.space, err = storage.NewSpace(vfs.Default, cfg.Dir, cfg.Env, cfg.Logger); err != nil {
		return fmt.Errorf("data directory: %w", err)
	}
	cfg.MaxBytes = cmp.Or(cfg.MaxBytes, min(l.space.Size()/4, 16<<30))
	if err := errors.Join(l.space.MakeRoomToStart(), storage.Settle(l.storageConfig())); err != nil {
		return err
	}
	if err := l.space.KeepBallast(); err != nil {
		return err
	}
	if !l.dir.established() {
		err = l.create(ctx, peers)
	} else if cfg.Salvage != nil {
		err = l.salvage(ctx)
	}
	if err != nil {
		return err
	}
	if cfg.Cluster != nil && l.dir.current().Mode == singleNode {
		if err := l.makeSoleVoter(0); err != nil {
			return err
		}
	}
	disk, err := storage.Open(l.storageConfig())
	if IsDamage(err) && cfg.Cluster != nil {
		l.damageAtStart = err
		return nil
	}
	l.disk.Store(disk)
	return err
}

// create makes a journal where there is none of the present format: a new region's, one converted from format 1, or an
// empty one that a leader will fill.
func (l *localCopy) create(ctx context.Context, peers *network) error {
	m := l.dir.current()
	cluster := l.cfg.Cluster
	var err error
	switch {
	case m.Mode == singleNode && m.Created:
		if err := l.convert(ctx, []upgrade.Files{upgrade.LocalFiles(l.cfg.Dir)}); err != nil {
			return err
		}
		alone := *l.cfg
		alone.Cluster = nil
		return l.dir.markCreated(alone)
	case cluster != nil && (!cluster.Founding || cluster.Seat != 1):
		return l.createEmpty(ctx)
	case cluster != nil && len(cluster.OldSeats) > 0:
		err = l.convertCluster(ctx, peers)
	default:
		err = l.found()
	}
	if err != nil {
		return err
	}
	return l.dir.markCreated(*l.cfg)
}

func (l *localCopy) found() error {
	founding := l.newFounding()
	founding.Heads = entry.NewHeads(l.cfg.Shards+1, l.cfg.Env.Rand)
	builder, err := storage.Found(l.storageConfig(), founding)
	if err != nil {
		return err
	}
	return builder.Finish()
}

func (l *localCopy) createEmpty(ctx context.Context) error {
	if upgrade.HasOldFiles(l.cfg.Dir) {
		if err := upgrade.CheckRoom(ctx, upgrade.LocalFiles(l.cfg.Dir), l.space); err != nil {
			return err
		}
	}
	l.startedEmpty = true
	return storage.Create(l.storageConfig(), l.newID())
}

func (l *localCopy) convertCluster(ctx context.Context, peers *network) error {
	cluster := l.cfg.Cluster
	// Each slot was on three nodes, and a write was acknowledged when two had it.
	if lacking := len(cluster.Seats) - len(cluster.OldSeats); lacking > 1 {
		return fmt.Errorf("%d of the journal nodes have none of the region's format 1 data; "+
			"with more than one, acknowledged writes may be missing", lacking)
	}
	var sources []upgrade.Files
	for _, seat := range cluster.OldSeats {
		if seat == cluster.Seat {
			sources = append(sources, upgrade.LocalFiles(l.cfg.Dir))
		} else {
			sources = append(sources, upgrade.RemoteFiles(peers.conn(cluster.Seats[seat-1])))
		}
	}
	return l.convert(ctx, sources)
}

func (l *localCopy) convert(ctx context.Context, sources []upgrade.Files) error {
	return upgrade.Convert(ctx, upgrade.Config{
		Sources: sources, Target: l.storageConfig(), Founding: l.newFounding(), Space: l.space,
	})
}

// makeSoleVoter takes a sound journal from one node into a cluster, or back.
func (l *localCopy) makeSoleVoter(regionID uint64) error {
	disk, err := storage.Open(l.storageConfig())
	if err != nil {
		return err
	}
	if err := errors.Join(disk.Log.MakeSoleVoter(l.newID(), regionID), disk.Close()); err != nil {
		return err
	}
	return l.dir.markCreated(*l.cfg)
}

func (l *localCopy) closeDisk() error {
	if disk := l.disk.Swap(nil); disk != nil {
		return disk.Close()
	}
	return nil
}

func (l *localCopy) close() error {
	if l.dir == nil {
		return nil
	}
	return errors.Join(l.closeDisk(), l.dir.lock.Unlock())
}
