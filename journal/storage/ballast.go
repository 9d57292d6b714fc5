package storage

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ballast is a file that holds disk space back. It must be given up only when that space is needed, or whatever is
// filling the disk takes it.
type ballast struct {
	files vfs.FS
	path  string
	held  atomic.Bool
}

func findBallast(files vfs.FS, path string) *ballast {
	b := &ballast{files: files, path: path}
	_, err := files.Stat(path)
	b.held.Store(err == nil)
	return b
}

func (b *ballast) take(bytes int64) error {
	if b.held.Swap(true) {
		return nil
	}
	file, err := b.files.Create(b.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		b.held.Store(false)
		return err
	}
	_ = file.Preallocate(0, bytes) // Not every file system can.
	return file.Close()
}

func (b *ballast) giveUp() error {
	if !b.held.Swap(false) {
		return nil
	}
	return b.files.RemoveAll(b.path)
}
