package storage

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

// locator says where in the log a slot's message is.
type locator struct {
	index uint64
	// time is Heads.Time after the message, so it never falls from one message to the next.
	time int64
}

// index finds a slot's messages in the log.
//
// The log is divided into segments. Closing one stores the heads at its end, and for each slot a chunk with the
// locators of its messages. The log is trimmed to the end of a segment, and a restart applies the entries after the
// last one again.
type index struct {
	db *database

	mu sync.RWMutex
	// base and closed are the heads where the log begins and where its last segment ends. They and region are
	// replaced, and never changed.
	base, closed *entry.Heads
	region       *stored.LogRegion
	applied      *entry.Heads
	// open has, by slot, the locators of the messages after closed.
	open [][]locator
}

func loadIndex(db *database) (*index, error) {
	x := &index{db: db, region: new(stored.LogRegion)}
	first := new(stored.LogHeads)
	last := new(stored.LogHeads)
	err := db.iterate([]byte{segmentPrefix}, []byte{segmentPrefix + 1}, func(keys *pebble.Iterator) error {
		if !keys.First() {
			return nil
		}
		if err := db.unmarshal(keys.Value(), first); err != nil || !keys.Last() {
			return err
		}
		return db.unmarshal(keys.Value(), last)
	})
	x.base = entry.HeadsOf(first)
	x.closed = entry.HeadsOf(last)
	x.applied = x.closed.Clone()
	x.open = make([][]locator, len(x.applied.Slots))
	return x, errors.Join(err, db.get(regionKey, x.region))
}

// storeBase replaces the whole log by one that begins at a base.
func storeBase(b batch, base *stored.LogBase) {
	for _, prefix := range []byte{entryPrefix, chunkPrefix, segmentPrefix} {
		b.deleteRange([]byte{prefix}, []byte{prefix + 1})
	}
	b.setMessage(indexKey(segmentPrefix, base.Heads.Index), base.Heads)
	b.setMessage(regionKey, base.Region)
}

// reset follows storeBase.
func (x *index) reset(base *stored.LogBase) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.base = entry.HeadsOf(base.Heads)
	x.closed = x.base
	x.applied = x.base.Clone()
	x.region = base.Region
	x.open = make([][]locator, len(x.base.Slots))
}

func (x *index) apply(term uint64, e *entry.Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.applied.Term = term
	if x.applied.Apply(e) == entry.Accepted && e.Kind != entry.Copied {
		x.open[e.Slot] = append(x.open[e.Slot], locator{index: x.applied.Index, time: x.applied.Time})
	}
}

func (x *index) appliedIndex() uint64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.applied.Index
}

func (x *index) appliedHeads() *entry.Heads {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.applied.Clone()
}

func (x *index) currentBase() *entry.Heads {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.base
}

func (x *index) currentRegion() *stored.LogRegion {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.region
}

func (x *index) changeRegion(change func(*stored.LogRegion)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.region = proto.CloneOf(x.region)
	change(x.region)
}

// bounds returns a slot's heads at the log's two ends.
func (x *index) bounds(slot int) (base, applied entry.Head, _ error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if slot >= len(x.applied.Slots) {
		return base, applied, ErrBehind
	}
	return x.base.Slots[slot], x.applied.Slots[slot], nil
}

// OpenSegment returns the size of the entries that are in no closed segment.
func (d *Disk) OpenSegment() (bytes uint64) {
	d.index.mu.RLock()
	defer d.index.mu.RUnlock()
	return d.index.applied.Bytes - d.index.closed.Bytes
}

// CloseSegment ends a segment after the last entry that has been applied.
func (d *Disk) CloseSegment() error {
	d.db.writing.Lock()
	defer d.db.writing.Unlock()
	x := d.index
	x.mu.RLock()
	heads := x.applied.Clone()
	region := x.region
	open := slices.Clone(x.open)
	x.mu.RUnlock()
	if len(heads.Slots) == 0 {
		return nil
	}
	err := d.Log.commit(func(b batch) {
		for slot, locators := range open {
			if len(locators) > 0 {
				b.set(chunkKey(slot, heads.Slots[slot].Sequence), encodeChunk(locators))
			}
		}
		b.setMessage(indexKey(segmentPrefix, heads.Index), heads.Stored())
		b.setMessage(regionKey, region)
	})
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closed = heads
	for slot := range open {
		x.open[slot] = slices.Clone(x.open[slot][len(open[slot]):])
	}
	return nil
}

// encodeChunk gives each locator as two varints, which are the differences from the one before.
func encodeChunk(locators []locator) (data []byte) {
	var previous locator
	for _, l := range locators {
		data = binary.AppendUvarint(data, l.index-previous.index)
		data = binary.AppendUvarint(data, uint64(l.time-previous.time))
		previous = l
	}
	return data
}

func decodeChunk(data []byte) (locators []locator) {
	var l locator
	for len(data) > 0 {
		indexStep, indexBytes := binary.Uvarint(data)
		timeStep, timeBytes := binary.Uvarint(data[indexBytes:])
		data = data[indexBytes+timeBytes:]
		l.index += indexStep
		l.time += int64(timeStep)
		locators = append(locators, l)
	}
	return locators
}

// locate returns the locators of a message that has been applied, and of any number of those that follow it.
func (x *index) locate(slot int, sequence uint64) (locators []locator, _ error) {
	x.mu.RLock()
	closed, open := x.closed.Slots[slot].Sequence, x.open[slot]
	x.mu.RUnlock()
	if sequence > closed {
		return open[sequence-closed-1:], nil
	}
	err := x.db.iterate(chunkKey(slot, sequence), chunkKey(slot+1, 0), func(keys *pebble.Iterator) error {
		if !keys.First() {
			return nil
		}
		chunk := decodeChunk(keys.Value())
		if wanted := numberIn(keys.Key()) - sequence + 1; wanted <= uint64(len(chunk)) {
			locators = chunk[uint64(len(chunk))-wanted:]
		}
		return nil
	})
	if err == nil && len(locators) == 0 {
		err = x.missing(slot, sequence)
	}
	return locators, err
}

// missing returns the error for a message that is not there. Unless it has been trimmed, the log is damaged.
func (x *index) missing(slot int, sequence uint64) error {
	base := x.currentBase()
	name := entry.SlotName(slot, len(base.Slots))
	if last := base.Slots[slot].Sequence; sequence <= last {
		return entry.Damaged("the journal of "+name, "messages %d to %d are missing", sequence, last)
	}
	return x.db.damaged("message %d of %s is missing", sequence, name)
}
