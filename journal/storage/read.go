package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rungdb/rung/journal/entry"
)

// One call of Read returns about this much at most.
const (
	readMessages = 4096
	readBytes    = 1 << 20
)

// ErrBehind means that a copy of the journal does not yet reach as far as it was asked to.
var ErrBehind = errors.New("this copy of the journal is behind")

// Extent is what the log holds of a slot.
type Extent struct {
	Lineage uint64
	// First is beyond Last if it holds nothing.
	First, Last uint64
	Bytes       uint64
	// FirstTime is when message First was written, if there is one.
	FirstTime time.Time
	// TrimmedBySize is when the log last dropped entries for their size that were not yet too old, or 0.
	TrimmedBySize int64
}

// Extent returns what has been applied of a slot, and not trimmed.
func (d *Disk) Extent(_ context.Context, slot int) (Extent, error) {
	base, head, err := d.index.bounds(slot)
	if err != nil {
		return Extent{}, err
	}
	extent := Extent{
		Lineage: head.Lineage, First: base.Sequence + 1, Last: head.Sequence, Bytes: head.Bytes - base.Bytes,
		TrimmedBySize: d.index.currentRegion().TrimmedBySize,
	}
	// If the first message is trimmed at this moment, the reader finds out when it asks for it.
	if extent.First <= extent.Last {
		if locators, err := d.index.locate(slot, extent.First); err == nil {
			extent.FirstTime = time.Unix(0, locators[0].time)
		}
	}
	return extent, nil
}

// Seek returns the first sequence that was written at or after a time, or 0 if there is none.
func (d *Disk) Seek(_ context.Context, slot int, at time.Time) (uint64, error) {
	base, head, err := d.index.bounds(slot)
	count := int(head.Sequence - base.Sequence)
	earlier := sort.Search(count, func(offset int) bool {
		locators, locateErr := d.index.locate(slot, base.Sequence+1+uint64(offset))
		err = cmp.Or(err, locateErr)
		return err != nil || locators[0].time >= at.UnixNano()
	})
	if err != nil || earlier == count {
		return 0, err
	}
	return base.Sequence + 1 + uint64(earlier), nil
}

// Read returns the first messages after a position, up to a sequence. With no error there is at least one. Messages
// that have been trimmed are an entry.Damage.
func (d *Disk) Read(_ context.Context, slot int, after entry.Position, through uint64) (messages [][]byte, _ error) {
	_, head, err := d.index.bounds(slot)
	switch {
	case err != nil:
		return nil, err
	case head.Lineage != after.Lineage:
		return nil, entry.Damaged("the journal of "+entry.SlotName(slot, d.cfg.Slots), "it has another lineage now")
	case head.Sequence <= after.Sequence:
		return nil, ErrBehind
	}
	locators, err := d.index.locate(slot, after.Sequence+1)
	if err != nil {
		return nil, err
	}
	locators = locators[:min(uint64(len(locators)), through-after.Sequence, readMessages)]
	err = d.db.iterate([]byte{entryPrefix}, []byte{entryPrefix + 1}, func(keys *pebble.Iterator) error {
		for size := 0; len(messages) < len(locators) && size < readBytes; {
			index := locators[len(messages)].index
			if !keys.SeekGE(indexKey(entryPrefix, index)) || numberIn(keys.Key()) != index {
				return nil
			}
			e, err := entry.Decode(entryAt(keys).Data)
			if err != nil {
				return err
			}
			messages = append(messages, e.Payload)
			size += len(e.Payload)
		}
		return nil
	})
	if len(messages) > 0 { // The next call meets the error again, if there is one.
		return messages, nil
	}
	if err == nil {
		err = d.index.missing(slot, after.Sequence+1)
	}
	return nil, err
}

// ListCheckpoints returns a slot's sound checkpoints, the newest first.
func (d *Disk) ListCheckpoints(_ context.Context, slot int) ([]Checkpoint, error) {
	return d.Checkpoints.List(slot), nil
}

// ReadCheckpoint is Checkpoints.Read.
func (d *Disk) ReadCheckpoint(_ context.Context, slot int, number uint64, take func(section []byte) error) error {
	return d.Checkpoints.Read(slot, number, take)
}

// scanStep is how many keys Scan reads with one iterator, which keeps the files that it began with on disk.
const scanStep = 2000

// Scan reads the whole log and every checkpoint, and returns the damage in them. It calls pause now and then.
func (d *Disk) Scan(ctx context.Context, pause func()) (damage []error) {
	for from := []byte{0}; from != nil && ctx.Err() == nil; pause() {
		err := d.db.iterate(from, nil, func(keys *pebble.Iterator) error {
			keys.First()
			for range scanStep {
				keys.Next()
			}
			from = nil
			if keys.Valid() {
				from = slices.Clone(keys.Key())
			}
			return nil
		})
		if err != nil {
			return []error{err}
		}
	}
	for slot := range d.cfg.Slots {
		for _, checkpoint := range d.Checkpoints.List(slot) {
			err := d.Checkpoints.Read(slot, checkpoint.Number, func([]byte) error {
				pause()
				return ctx.Err()
			})
			if entry.IsDamage(err) {
				damage = append(damage, err)
			}
		}
	}
	return damage
}
