package journal

import (
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

const markBytes = 16

// marks records how far each stream is known to reach. JetStream takes a cut or corrupted tail
// for a torn write and drops it, which no reader could tell from a shorter journal.
//
// A mark is written after its message is on disk, and is not synced. So it survives the death of
// the process, may lag after a power cut, and is never ahead of a sound stream.
type marks struct {
	file   *os.File
	logger *slog.Logger
}

func openMarks(dir string, streams int, logger *slog.Logger) (*marks, error) {
	file, err := os.OpenFile(filepath.Join(dir, "marks"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// Real zeros rather than a hole, so that a mark needs no new space.
	size, err := file.Seek(0, io.SeekEnd)
	if missing := int64(streams*markBytes) - size; err == nil && missing > 0 {
		_, err = file.Write(make([]byte, missing))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &marks{file, logger}, nil
}

func (m *marks) set(slot int, sequence uint64) {
	var b [markBytes]byte
	binary.LittleEndian.PutUint64(b[:], sequence)
	binary.LittleEndian.PutUint64(b[8:], xxh3.Hash(b[:8]))
	if _, err := m.file.WriteAt(b[:], int64(slot*markBytes)); err != nil {
		m.logger.Warn("cannot record the journal's end", "err", err)
	}
}

func (m *marks) get(slot int) uint64 {
	var b [markBytes]byte
	_, err := m.file.ReadAt(b[:], int64(slot*markBytes))
	if err == nil && binary.LittleEndian.Uint64(b[8:]) == xxh3.Hash(b[:8]) {
		return binary.LittleEndian.Uint64(b[:])
	}
	if err != nil || b != [markBytes]byte{} {
		m.logger.Warn("the record of the journal's end is damaged; it is ignored until the next write", "slot", slot,
			"err", err)
	}
	return 0
}

func (m *marks) close() error { return errors.Join(m.file.Sync(), m.file.Close()) }
