package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

// Position is a place in a log. A log that is started again from saved state gets a new lineage,
// so that nobody takes its sequences for the old ones.
type Position struct {
	Lineage  uint64
	Sequence uint64
}

// frame is a stored message: version (1 byte), lineage, sequence and writer (8 each,
// little-endian), the payload, and an xxh3 of all that (8).
type frame struct {
	Position
	// writer is random. A writer never offers two payloads for one sequence, so the pair tells
	// whether an append of unknown outcome landed.
	writer  uint64
	payload []byte
}

const (
	frameHeaderBytes = 25
	checksumBytes    = 8
)

// encode overwrites room.
func (f frame) encode(room []byte) []byte {
	b := append(slices.Grow(room[:0], frameHeaderBytes+len(f.payload)+checksumBytes), FormatVersion)
	for _, field := range [...]uint64{f.Lineage, f.Sequence, f.writer} {
		b = binary.LittleEndian.AppendUint64(b, field)
	}
	b = append(b, f.payload...)
	return binary.LittleEndian.AppendUint64(b, xxh3.Hash(b))
}

func decodeFrame(b []byte) (frame, error) {
	le := binary.LittleEndian
	end := len(b) - checksumBytes
	if end < frameHeaderBytes || le.Uint64(b[end:]) != xxh3.Hash(b[:end]) {
		return frame{}, errors.New("its checksum is wrong")
	}
	if b[0] != FormatVersion {
		return frame{}, fmt.Errorf("it has format %d, and this rungd reads format %d", b[0], FormatVersion)
	}
	return frame{Position{le.Uint64(b[1:]), le.Uint64(b[9:])}, le.Uint64(b[17:]), b[frameHeaderBytes:end]}, nil
}

// Damage says that stored data is missing or corrupt.
type Damage struct {
	Stream string
	Detail string
}

func (d *Damage) Error() string { return fmt.Sprintf("%s is damaged: %s", d.Stream, d.Detail) }

// IsDamage reports whether err is or wraps a Damage.
func IsDamage(err error) bool {
	var d *Damage
	return errors.As(err, &d)
}
