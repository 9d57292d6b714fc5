// Package backupfile reads and writes backup files. A file is a line of text and then records, which
// internal/stored/backup.proto describes: a head, any number of chunks, and the SHA-256 of all that came before.
// A file that was cut short or changed is never read without an error.
package backupfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/rungdb/rung/internal/stored"
)

const magic = "Rung backup, format 1\n"

// Writer writes a backup. After an error it takes nothing more.
type Writer struct {
	to   io.Writer
	hash hash.Hash
	err  error
}

// NewWriter begins a backup.
func NewWriter(to io.Writer, head *stored.BackupHead) *Writer {
	w := &Writer{hash: sha256.New()}
	w.to = io.MultiWriter(to, w.hash)
	_, w.err = io.WriteString(w.to, magic)
	w.put(&stored.BackupRecord{Kind: &stored.BackupRecord_Head{Head: head}})
	return w
}

func (w *Writer) put(record *stored.BackupRecord) {
	if w.err == nil {
		_, w.err = protodelim.MarshalTo(w.to, record)
	}
}

// Write adds a chunk.
func (w *Writer) Write(chunk *stored.BackupChunk) {
	w.put(&stored.BackupRecord{Kind: &stored.BackupRecord_Chunk{Chunk: chunk}})
}

// Err is the first error.
func (w *Writer) Err() error { return w.err }

// End marks the backup as complete.
func (w *Writer) End() error {
	w.put(&stored.BackupRecord{Kind: &stored.BackupRecord_End{End: w.hash.Sum(nil)}})
	return w.err
}

// Read passes each of a backup's chunks on, and returns its head. The checksum comes last, so the chunks are
// known to be whole and complete only when Read has returned without an error.
func Read(from io.Reader, each func(*stored.BackupChunk) error) (*stored.BackupHead, error) {
	r := hashingReader{from: bufio.NewReader(from), hash: sha256.New()}
	if err := readMagic(r); err != nil {
		return nil, err
	}
	var head *stored.BackupHead
	for {
		sumSoFar := r.hash.Sum(nil)
		record := new(stored.BackupRecord)
		if err := protodelim.UnmarshalFrom(r, record); err != nil {
			return nil, fmt.Errorf("the backup is damaged or cut short: %w", err)
		}
		switch kind := record.Kind.(type) {
		case *stored.BackupRecord_Head:
			head = kind.Head
		case *stored.BackupRecord_Chunk:
			if err := each(kind.Chunk); err != nil {
				return nil, err
			}
		default:
			if head == nil || !bytes.Equal(record.GetEnd(), sumSoFar) {
				return nil, errors.New("the backup is damaged: its checksum is wrong")
			}
			return head, nil
		}
	}
}

func readMagic(from io.Reader) error {
	start := make([]byte, len(magic))
	if _, err := io.ReadFull(from, start); err != nil || string(start) != magic {
		return errors.Join(errors.New("this is not a Rung backup of format 1"), err)
	}
	return nil
}

// Shards reads the beginning of a backup, and returns its region's number of shards.
func Shards(from io.Reader) (int, error) {
	r := bufio.NewReader(from)
	if err := readMagic(r); err != nil {
		return 0, err
	}
	var record stored.BackupRecord
	err := protodelim.UnmarshalFrom(r, &record)
	return int(record.GetHead().GetShards()), err
}

// hashingReader hashes only the bytes that its caller has taken, and not those that wait in the buffer.
type hashingReader struct {
	from *bufio.Reader
	hash hash.Hash
}

func (r hashingReader) Read(p []byte) (int, error) { return io.TeeReader(r.from, r.hash).Read(p) }

func (r hashingReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return b[0], err
}
