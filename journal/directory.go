package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
)

// FormatVersion covers the directory, the frames and what is in them.
const FormatVersion = 1

const (
	manifestFile = "rung.json"
	singleNode   = "single"
)

// manifest is what must be known of a directory before JetStream may touch it.
type manifest struct {
	Format int `json:"format"`
	// JetStream deletes a standalone server's streams if it is started as a cluster member.
	Mode    string `json:"mode"`
	Shards  int    `json:"shards"`
	Created bool   `json:"created"`
}

type directory struct {
	path     string
	lock     *flock.Flock
	manifest manifest
}

func openDirectory(path string, shards int) (*directory, error) {
	if shards < 0 || shards > MaxShards {
		return nil, fmt.Errorf("the shard count must be 1 to %d, found %d", MaxShards, shards)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d := &directory{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("data directory %s is in use by another rungd", path)
	}
	if err := d.load(shards); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.lock.Unlock())
	}
	return d, nil
}

func (d *directory) load(shards int) error {
	data, err := os.ReadFile(filepath.Join(d.path, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(d.path, server.JetStreamStoreDir)); err == nil {
			return fmt.Errorf("it has a journal but no %s; restore that file from a backup", manifestFile)
		}
		d.manifest = manifest{Format: FormatVersion, Mode: singleNode, Shards: cmp.Or(shards, DefaultShards)}
		return d.save()
	}
	if err != nil {
		return err
	}
	m := &d.manifest
	switch err := json.Unmarshal(data, m); {
	case err != nil:
		return fmt.Errorf("%s is damaged; restore it from a backup: %w", manifestFile, err)
	case m.Format != FormatVersion:
		return fmt.Errorf("it has format %d, and this rungd reads format %d", m.Format, FormatVersion)
	case m.Mode != singleNode || m.Shards < 1 || m.Shards > MaxShards:
		return fmt.Errorf("%s is damaged; restore it from a backup: mode %q, %d shards", manifestFile, m.Mode, m.Shards)
	case shards != 0 && shards != m.Shards:
		return fmt.Errorf("it was created with %d shards, and --shards is %d; the count cannot change", m.Shards, shards)
	}
	return nil
}

func (d *directory) markCreated() error {
	d.manifest.Created = true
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
