package storage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

// A checkpoint's file is a run of records: a stored.CheckpointHeader, the sections, and an end. A record is a length
// (4 bytes, little-endian), the data, and an xxh3 of the data (8), seeded with the record's number. The end has no
// data, and the length endOfCheckpoint.
const (
	endOfCheckpoint = math.MaxUint32
	// syncEvery bounds the dirty pages that a sync of the log may have to wait behind.
	syncEvery = 4 << 20
)

func writeCheckpointFile(
	files vfs.FS, path string, header *stored.CheckpointHeader, save SaveFunc,
) (size uint64, err error) {
	created, err := files.Create(path, checkpointWrites)
	if err != nil {
		return 0, err
	}
	file := vfs.NewSyncingFile(created, vfs.SyncingFileOptions{BytesPerSync: syncEvery})
	defer func() { err = errors.Join(err, file.Close()) }()
	var records uint64
	var record []byte
	put := func(length uint32, data []byte) error {
		record = append(binary.LittleEndian.AppendUint32(record[:0], length), data...)
		record = binary.LittleEndian.AppendUint64(record, xxh3.HashSeed(data, records))
		records++
		size += uint64(len(record))
		_, err := file.Write(record)
		return err
	}
	putSection := func(section []byte) error { return put(uint32(len(section)), section) }
	if err := putSection(stored.Marshal(header)); err != nil {
		return 0, err
	}
	if err := save(putSection); err != nil {
		return 0, err
	}
	if err := put(endOfCheckpoint, nil); err != nil {
		return 0, err
	}
	return size, file.Sync()
}

// readCheckpointFile reads only the header if take is nil. Every error but those of take is an entry.Damage.
func readCheckpointFile(
	files vfs.FS, path string, take func(section []byte) error,
) (_ *stored.CheckpointHeader, size uint64, _ error) {
	damaged := func(err error) error { return entry.Damaged("the checkpoint "+files.PathBase(path), "%v", err) }
	file, err := files.Open(path)
	if err != nil {
		return nil, 0, damaged(err)
	}
	defer file.Close()
	records := recordReader{file: file}
	header := new(stored.CheckpointHeader)
	data, _, err := records.next()
	info, statErr := file.Stat()
	if err := cmp.Or(err, statErr, proto.Unmarshal(data, header)); err != nil {
		return nil, 0, damaged(err)
	}
	for take != nil {
		section, isEnd, err := records.next()
		if err != nil {
			return nil, 0, damaged(err)
		}
		if isEnd {
			break
		}
		if err := take(section); err != nil {
			return nil, 0, err
		}
	}
	return header, uint64(info.Size()), nil
}

type recordReader struct {
	file   io.Reader
	number uint64
	buffer []byte
}

func (r *recordReader) next() (data []byte, isEnd bool, _ error) {
	var length uint32
	if err := binary.Read(r.file, binary.LittleEndian, &length); err != nil {
		return nil, false, fmt.Errorf("it breaks off before record %d: %w", r.number, err)
	}
	isEnd = length == endOfCheckpoint
	if isEnd {
		length = 0
	}
	if length > entry.MaxPayloadBytes {
		return nil, false, fmt.Errorf("record %d has a wrong length", r.number)
	}
	r.buffer = slices.Grow(r.buffer[:0], int(length)+8)[:length+8]
	if _, err := io.ReadFull(r.file, r.buffer); err != nil {
		return nil, false, fmt.Errorf("it breaks off in record %d: %w", r.number, err)
	}
	data = r.buffer[:length]
	if binary.LittleEndian.Uint64(r.buffer[length:]) != xxh3.HashSeed(data, r.number) {
		return nil, false, fmt.Errorf("record %d has a wrong checksum", r.number)
	}
	r.number++
	return data, isEnd, nil
}
