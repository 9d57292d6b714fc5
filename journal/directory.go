package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
)

// FormatVersion covers the directory, the frames and what is in them.
const FormatVersion = 1

const (
	manifestFile = "rung.json"
	singleNode   = "single"
	clustered    = "cluster"
)

// manifest is what must be known of a directory before JetStream may touch it.
type manifest struct {
	Format int `json:"format"`
	// JetStream deletes a standalone server's streams if it is started as a cluster member.
	Mode    string `json:"mode"`
	Shards  int    `json:"shards"`
	Created bool   `json:"created"`
	// In a cluster: the node's place in --join, from 1, and that list's length.
	Seat  int `json:"seat,omitempty"`
	Seats int `json:"seats,omitempty"`
	// Running names the machine's boot while a cluster node runs, and is empty after a clean stop.
	Running string `json:"running,omitempty"`
}

type directory struct {
	path     string
	lock     *flock.Flock
	manifest manifest
	created  atomic.Bool
}

// Inspect refuses a directory that does not fit the configuration, and changes nothing. It returns
// the shard count, or 0 for a new directory, and whether it has been part of a region.
func Inspect(cfg Config) (shards int, established bool, _ error) {
	m, err := readManifest(cfg)
	if err != nil {
		return 0, false, fmt.Errorf("data directory %s: %w", cfg.Dir, err)
	}
	return m.Shards, m.Created, nil
}

func openDirectory(cfg Config) (*directory, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d := &directory{path: cfg.Dir, lock: flock.New(filepath.Join(cfg.Dir, "lock"))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("data directory %s is in use by another rungd", cfg.Dir)
	}
	var err error
	if d.manifest, err = readManifest(cfg); err == nil && d.manifest.Shards == 0 {
		d.manifest = wanted(cfg)
		err = d.save()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), d.lock.Unlock())
	}
	d.created.Store(d.manifest.Created)
	return d, nil
}

func wanted(cfg Config) manifest {
	m := manifest{Format: FormatVersion, Mode: singleNode, Shards: cmp.Or(cfg.Shards, DefaultShards)}
	if c := cfg.Cluster; c != nil {
		m.Mode = clustered
		m.Seat = c.Seat
		m.Seats = len(c.Seats)
	}
	return m
}

// readManifest returns the zero manifest for a new directory.
func readManifest(cfg Config) (m manifest, _ error) {
	data, err := os.ReadFile(filepath.Join(cfg.Dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(cfg.Dir, server.JetStreamStoreDir)); err == nil {
			return m, fmt.Errorf("it has a journal but no %s; restore that file from a backup", manifestFile)
		}
		return m, nil
	}
	if err != nil {
		return m, err
	}
	switch want, err := wanted(cfg), json.Unmarshal(data, &m); {
	case err != nil:
		return m, fmt.Errorf("%s is damaged; restore it from a backup: %w", manifestFile, err)
	case m.Format != FormatVersion:
		return m, fmt.Errorf("it has format %d, and this rungd reads format %d", m.Format, FormatVersion)
	case m.Mode != singleNode && m.Mode != clustered || m.Shards < 1 || m.Shards > MaxShards:
		return m, fmt.Errorf("%s is damaged; restore it from a backup: mode %q, %d shards", manifestFile, m.Mode,
			m.Shards)
	case m.Mode == singleNode && want.Mode == clustered:
		return m, errors.New("it belongs to a one-node region, and --join would destroy it; " +
			"take a rung backup of that node, and rung restore it into a cluster with empty directories")
	case m.Mode != want.Mode:
		return m, errors.New("it belongs to a cluster; start the node with --cluster-listen, --join and --secret-file")
	case m.Seat != want.Seat || m.Seats != want.Seats:
		return m, fmt.Errorf("it belongs to journal node %d of %d, and --join makes this node %d of %d (0 is none)",
			m.Seat, m.Seats, want.Seat, want.Seats)
	case cfg.Shards != 0 && cfg.Shards != m.Shards:
		return m, fmt.Errorf("it was created with %d shards, and --shards is %d; the count cannot change", m.Shards,
			cfg.Shards)
	}
	return m, nil
}

func (d *directory) markCreated() error {
	d.manifest.Created = true
	d.created.Store(true)
	return d.save()
}

func (d *directory) save() error {
	data, err := json.Marshal(d.manifest)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(d.path, manifestFile), append(data, '\n'), 0o600); err != nil {
		return err
	}
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
