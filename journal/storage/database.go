package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

// The first byte of a key says what it holds. Numbers in keys are big-endian.
const (
	// entryPrefix and an index lead to an entry: its term as a varint, its Raft type, and its data.
	entryPrefix = 'e'
	// chunkPrefix, a slot (2 bytes) and a sequence lead to the locators of some messages that end with that one.
	chunkPrefix = 'i'
	// segmentPrefix and an index lead to a stored.LogHeads. The first of them is the log's base.
	segmentPrefix = 's'
)

var (
	progressKey = []byte{'p'}
	regionKey   = []byte{'r'}
)

func indexKey(prefix byte, index uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), prefix), index)
}

func chunkKey(slot int, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16([]byte{chunkPrefix}, uint16(slot)), sequence)
}

// numberIn returns the index or sequence that a key ends with.
func numberIn(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// ErrClosed is the answer of a Disk that has been closed.
var ErrClosed = errors.New("this node's copy of the journal is closed")

type openMode int

const (
	readOnly openMode = iota
	readWrite
	create
)

// database guards Pebble, which panics when it is used after it has been closed.
type database struct {
	mu     sync.RWMutex
	pebble *pebble.DB // It is nil once closed.
	// writing is held by whoever changes the database, so that Raft's writes and trimming do not interleave.
	writing sync.Mutex
	flaw    atomic.Pointer[error]
}

func openDatabase(cfg Config, mode openMode) (*database, error) {
	db := new(database)
	entries := pebble.KeyRange{Start: []byte{entryPrefix}, End: []byte{entryPrefix + 1}}
	options := &pebble.Options{
		FS:               cfg.FS,
		ReadOnly:         mode == readOnly,
		ErrorIfNotExists: mode != create,
		// With later formats Pebble refuses to open a damaged write-ahead log, and nothing of it could be salvaged.
		FormatMajorVersion: pebble.FormatVirtualSSTables,
		MemTableSize:       uint64(cfg.MemTableBytes),
		CacheSize:          1 << 20,
		MaxOpenFiles:       128,
		DisableTableStats:  true,
		Cleaner:            cleaner{},
		Logger:             pebbleLogger{cfg.Logger},
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = db.damaged("%s: %v", info.Path, info.Details) },
			BackgroundError: func(err error) { cfg.Logger.Error("the journal's upkeep failed", "err", err) },
		},
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Levels[0].BlockSize = 16 << 10
	options.TargetFileSizes[0] = 2 * cfg.MemTableBytes
	// No table holds both entries and other keys. Tables of entries then never overlap, and are not rewritten.
	options.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(
		bytes.Compare, entries, pebble.SpanPolicy{PreferFastCompression: true})
	var err error
	db.pebble, err = pebble.Open(cfg.FS.PathJoin(cfg.Dir, logDir), options)
	switch {
	case err == nil:
		return db, nil
	case mode == readOnly && !errors.Is(err, fs.ErrPermission):
		// Pebble marks only some of these errors as corruption. A missing or cut file gives others.
		return nil, entry.Damaged(theJournal, "%v", err)
	}
	return nil, fmt.Errorf("open the journal: %w", err)
}

func (db *database) use(do func(*pebble.DB) error) error {
	db.mu.RLock()
	defer db.mu.RUnlock()
	if db.pebble == nil {
		return ErrClosed
	}
	return do(db.pebble)
}

// iterate gives visit an iterator over the keys from lower up to, but not including, upper.
func (db *database) iterate(lower, upper []byte, visit func(*pebble.Iterator) error) error {
	return db.use(func(p *pebble.DB) error {
		keys, err := p.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
		if err != nil {
			return err
		}
		err = visit(keys)
		if readErr := keys.Close(); readErr != nil {
			return db.damaged("%v", readErr)
		}
		return err
	})
}

// get leaves the message as it is if the key is absent.
func (db *database) get(key []byte, into proto.Message) error {
	return db.iterate(key, append(slices.Clone(key), 0), func(keys *pebble.Iterator) error {
		if !keys.First() {
			return nil
		}
		return db.unmarshal(keys.Value(), into)
	})
}

func (db *database) unmarshal(data []byte, into proto.Message) error {
	if err := proto.Unmarshal(data, into); err != nil {
		return db.damaged("%v", err)
	}
	return nil
}

// commit returns once the changes are on disk. The caller must hold the lock writing.
func (db *database) commit(fill func(batch)) error {
	return db.use(func(p *pebble.DB) error {
		changes := p.NewBatch()
		fill(batch{changes})
		return errors.Join(changes.Commit(pebble.Sync), changes.Close())
	})
}

// damaged records a flaw, and returns it.
func (db *database) damaged(format string, args ...any) error {
	err := entry.Damaged(theJournal, format, args...)
	db.flaw.CompareAndSwap(nil, &err)
	return err
}

func (db *database) damage() error {
	if flaw := db.flaw.Load(); flaw != nil {
		return *flaw
	}
	return nil
}

func (db *database) close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	p := db.pebble
	db.pebble = nil
	return p.Close()
}

// batch drops the errors that only an indexed batch of Pebble can return.
type batch struct{ changes *pebble.Batch }

func (b batch) set(key, value []byte)           { _ = b.changes.Set(key, value, nil) }
func (b batch) deleteRange(lower, upper []byte) { _ = b.changes.DeleteRange(lower, upper, nil) }

func (b batch) setMessage(key []byte, message proto.Message) { b.set(key, stored.Marshal(message)) }

func (b batch) setEntry(e *raftpb.Entry) {
	var buffer [binary.MaxVarintLen64 + 1]byte
	header := append(binary.AppendUvarint(buffer[:0], e.GetTerm()), byte(e.GetType()))
	operation := b.changes.SetDeferred(9, len(header)+len(e.Data))
	operation.Key[0] = entryPrefix
	binary.BigEndian.PutUint64(operation.Key[1:], e.GetIndex())
	copy(operation.Value, header)
	copy(operation.Value[len(header):], e.Data)
	_ = operation.Finish()
}

// entryAt copies the entry that an iterator is at.
func entryAt(keys *pebble.Iterator) *raftpb.Entry {
	value := keys.Value()
	term, length := binary.Uvarint(value)
	return &raftpb.Entry{
		Index: new(numberIn(keys.Key())),
		Term:  new(term),
		Type:  raftpb.EntryType(value[length]).Enum(),
		Data:  slices.Clone(value[length+1:]),
	}
}

// cleaner deletes obsolete files, and keeps Pebble from reusing those of its write-ahead log, in which an erased
// member's name would stay. Pebble asks that of an unexported method, which only its ArchiveCleaner has. The methods
// of DeleteCleaner win, as they lie less deep.
type cleaner struct {
	pebble.DeleteCleaner
	needsFileContents
}

type needsFileContents struct{ pebble.ArchiveCleaner }

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) { l.logger.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error(fmt.Sprintf(format, args...))
}

// Fatalf must not return. Pebble calls it when a sync has failed, after which nothing is known of the file.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	panic("the journal's disk has failed: " + fmt.Sprintf(format, args...))
}
