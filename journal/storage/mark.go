package storage

import (
	"encoding/binary"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
)

const (
	markFile  = "mark"
	markBytes = 16
)

// mark counts the log's writes in a file of its own. Pebble takes a cut or corrupted end of its write-ahead log for
// a torn write and drops it, which no reader could tell from a shorter log.
//
// The count is written after its write is on disk, and is synced only now and then. So it survives the death of the
// process, may lag after a power cut, and is never ahead of a sound log.
type mark struct{ file vfs.File }

func openMark(cfg Config) (*mark, error) {
	file, err := cfg.FS.OpenReadWrite(cfg.FS.PathJoin(cfg.Dir, markFile), vfs.WriteCategoryUnspecified)
	return &mark{file}, err
}

func (m *mark) set(writes uint64) error {
	var data [markBytes]byte
	binary.LittleEndian.PutUint64(data[:], writes)
	binary.LittleEndian.PutUint64(data[8:], xxh3.Hash(data[:8]))
	_, err := m.file.WriteAt(data[:], 0)
	return err
}

// readMark returns 0 for a mark that is missing or damaged. The next write replaces that.
func readMark(cfg Config) uint64 {
	var data [markBytes]byte
	file, err := cfg.FS.Open(cfg.FS.PathJoin(cfg.Dir, markFile))
	if err == nil {
		defer file.Close()
		_, err = io.ReadFull(file, data[:])
	}
	if err != nil || binary.LittleEndian.Uint64(data[8:]) != xxh3.Hash(data[:8]) {
		cfg.Logger.Warn("the record of the journal's end is damaged; it is ignored until the next write", "err", err)
		return 0
	}
	return binary.LittleEndian.Uint64(data[:])
}
