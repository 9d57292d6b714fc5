package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/rungdb/rung/journal/upgrade"
)

// FormatVersion covers the directory, the entries and what is in them.
const FormatVersion = 2

const (
	manifestFile = "rung.json"
	journalDir   = "journal"
	singleNode   = "single"
	clustered    = "cluster"
)

// manifest says what a directory belongs to.
type manifest struct {
	Format int    `json:"format"`
	Mode   string `json:"mode"`
	Shards int    `json:"shards"`
	// Created says that the directory has held the region's journal. From then on a missing one is damage.
	Created bool `json:"created"`
	// In a cluster: the node's place in --join, from 1, and that list's length.
	Seat  int `json:"seat,omitempty"`
	Seats int `json:"seats,omitempty"`
}

// Contents is what a data directory holds.
type Contents struct {
	// Shards is 0 for a new directory.
	Shards int
	// Established says that it has a region's journal, and OldFormat that it has a part of a cluster's in format 1.
	Established, OldFormat bool
	// Growing says that it belongs to a region of one node, which --join is to make a cluster.
	Growing bool
}

// Inspect refuses a directory that does not fit the configuration, and changes nothing.
func Inspect(cfg Config) (Contents, error) {
	if cfg.Cluster != nil && cfg.Cluster.Seat == 0 {
		return Contents{}, checkUnused(cfg)
	}
	m, err := readManifest(cfg)
	if err != nil {
		return Contents{}, fmt.Errorf("data directory %s: %w", cfg.Dir, err)
	}
	oldFormat := m.Created && m.Format == upgrade.Format && m.Mode == clustered
	return Contents{
		Shards:      m.Shards,
		Established: m.Created && !oldFormat,
		OldFormat:   oldFormat,
		Growing:     m.Created && m.Mode == singleNode && cfg.Cluster != nil,
	}, nil
}

// checkUnused keeps a node that is not in --join from passing over a directory with data.
func checkUnused(cfg Config) error {
	if _, err := os.Stat(filepath.Join(cfg.Dir, manifestFile)); err == nil {
		return fmt.Errorf("data directory %s: it belongs to a journal node, and --join does not name this node",
			cfg.Dir)
	}
	return nil
}

// directory is a data directory that this process has to itself.
type directory struct {
	path string
	lock *flock.Flock

	mu       sync.Mutex
	manifest manifest
}

func openDirectory(cfg Config) (*directory, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d := &directory{path: cfg.Dir, lock: flock.New(filepath.Join(cfg.Dir, "lock"))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("data directory %s is in use by another rungd", cfg.Dir)
	}
	d.manifest, err = readManifest(cfg)
	if err == nil && !d.manifest.Created {
		cfg.Shards = cmp.Or(d.manifest.Shards, cfg.Shards)
		err = d.save(wanted(cfg))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), d.lock.Unlock())
	}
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
		if _, err := os.Stat(filepath.Join(cfg.Dir, journalDir)); err == nil || upgrade.HasOldFiles(cfg.Dir) {
			return m, fmt.Errorf("it has a journal but no %s; restore that file from a backup", manifestFile)
		}
		return m, nil
	}
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("%s is damaged; restore it from a backup: %w", manifestFile, err)
	}
	return m, m.checkFit(cfg)
}

func (m manifest) checkFit(cfg Config) error {
	switch want := wanted(cfg); {
	case m.Format != FormatVersion && m.Format != upgrade.Format:
		return fmt.Errorf("it has format %d, and this rungd reads up to format %d", m.Format, FormatVersion)
	case m.Mode != singleNode && m.Mode != clustered || m.Shards < 1 || m.Shards > MaxShards:
		return fmt.Errorf("%s is damaged; restore it from a backup: mode %q, %d shards", manifestFile, m.Mode, m.Shards)
	case cfg.Shards != 0 && cfg.Shards != m.Shards:
		return fmt.Errorf("it was created with %d shards, and --shards is %d; the count cannot change", m.Shards,
			cfg.Shards)
	case m.Mode == singleNode || cfg.Salvage != nil && m.Format == FormatVersion:
		return nil
	case want.Mode == singleNode:
		return errors.New("it belongs to a cluster; start the node with --cluster-listen, --join and --secret-file")
	case m.Seat != want.Seat || m.Seats != want.Seats:
		return fmt.Errorf("it belongs to journal node %d of %d, and --join makes this node %d of %d",
			m.Seat, m.Seats, want.Seat, want.Seats)
	}
	return nil
}

func (d *directory) current() manifest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.manifest
}

func (d *directory) established() bool {
	m := d.current()
	return m.Created && m.Format == FormatVersion
}

// markCreated records that the directory has a journal of the present format, for the node that cfg describes.
func (d *directory) markCreated(cfg Config) error {
	m := wanted(cfg)
	m.Created = true
	if m == d.current() {
		return nil
	}
	err := d.save(m)
	if err == nil && cfg.OnEstablished != nil {
		cfg.OnEstablished()
	}
	return err
}

func (d *directory) save(m manifest) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(d.path, manifestFile), append(data, '\n'), 0o600); err != nil {
		return err
	}
	d.mu.Lock()
	d.manifest = m
	d.mu.Unlock()
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
