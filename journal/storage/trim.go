package storage

import (
	"context"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

// Retention says which entries the log need not keep.
type Retention struct {
	// Now and Cutoff are Unix nanoseconds. Entries from before the cutoff are too old.
	Now, Cutoff int64
	// MaxBytes is the size beyond which younger entries go too.
	MaxBytes uint64
	// UntilCopied keeps old entries until the history database has them. The size still applies.
	UntilCopied bool
}

// Trim drops the segments that are too old or too many, but none that a slot's older checkpoint needs. The slots'
// messages lie in one log, so an idle slot could hold all of it back. Trim therefore asks for those slots' checkpoints.
func (d *Disk) Trim(keep Retention) error {
	d.db.writing.Lock()
	defer d.db.writing.Unlock()
	base, bySize, err := d.findNextBase(keep)
	if err != nil || base == nil {
		return err
	}
	// Readers must know of the new base before they can miss anything.
	d.index.mu.Lock()
	d.index.base = base
	d.index.mu.Unlock()
	if bySize {
		d.index.changeRegion(func(region *stored.LogRegion) { region.TrimmedBySize = keep.Now })
	}
	// The stored membership must stay that of the last closed segment.
	region := new(stored.LogRegion)
	if err := d.db.get(regionKey, region); err != nil {
		return err
	}
	region.TrimmedBySize = d.index.currentRegion().TrimmedBySize
	return d.Log.commit(func(b batch) {
		b.deleteRange([]byte{entryPrefix}, indexKey(entryPrefix, base.Index+1))
		b.deleteRange([]byte{segmentPrefix}, indexKey(segmentPrefix, base.Index))
		for slot, head := range base.Slots {
			b.deleteRange(chunkKey(slot, 0), chunkKey(slot, head.Sequence+1))
		}
		b.setMessage(regionKey, region)
	})
}

// findNextBase returns nil if nothing can be dropped.
func (d *Disk) findNextBase(keep Retention) (base *entry.Heads, bySize bool, _ error) {
	previous := d.index.currentBase()
	end := d.index.appliedHeads()
	lower := indexKey(segmentPrefix, previous.Index+1)
	err := d.db.iterate(lower, []byte{segmentPrefix + 1}, func(keys *pebble.Iterator) error {
		for keys.First(); keys.Valid(); keys.Next() {
			var record stored.LogHeads
			if err := d.db.unmarshal(keys.Value(), &record); err != nil {
				return err
			}
			segment := entry.HeadsOf(&record)
			isOld := segment.Time < keep.Cutoff
			excess := max(end.Bytes-previous.Bytes, keep.MaxBytes) - keep.MaxBytes
			if isOld && (!keep.UntilCopied || isCopied(segment, end)) {
				excess = math.MaxUint64
			}
			if excess == 0 || !d.Checkpoints.allowTrim(segment, excess) {
				return nil
			}
			base, previous = segment, segment
			bySize = bySize || !isOld
		}
		return nil
	})
	return base, bySize, err
}

func isCopied(segment, end *entry.Heads) bool {
	for slot, head := range segment.Slots {
		if head.Sequence > end.Slots[slot].Copied {
			return false
		}
	}
	return true
}

// Bytes is the size of the entries that the log holds.
func (d *Disk) Bytes() uint64 {
	d.index.mu.RLock()
	defer d.index.mu.RUnlock()
	return d.index.applied.Bytes - d.index.base.Bytes
}

// Purge gets what has been trimmed out of the files. Until then it stays in Pebble's tables and write-ahead log.
func (d *Disk) Purge(ctx context.Context) error {
	base := d.index.currentBase()
	if purged := d.purged.Load(); len(base.Slots) == 0 || purged != nil && purged.Index == base.Index {
		return nil
	}
	err := d.db.use(func(p *pebble.DB) error {
		if err := p.Flush(); err != nil {
			return err
		}
		return p.Compact(ctx, []byte{entryPrefix}, indexKey(entryPrefix, base.Index), false)
	})
	if err == nil {
		d.purged.Store(base)
	}
	return err
}

// Forgotten says what a copy of the journal has no trace of.
type Forgotten struct {
	// No file has a message up to the sequence Messages, and no checkpoint is older than the sequence Checkpoints.
	Messages, Checkpoints uint64
}

// Forgotten may understate.
func (d *Disk) Forgotten(_ context.Context, slot int) (Forgotten, error) {
	forgotten := Forgotten{Checkpoints: d.Checkpoints.oldest(slot)}
	purged := d.purged.Load()
	err := d.db.use(func(p *pebble.DB) error {
		// Pebble deletes files in the background, and only once no reader uses them.
		metrics := p.Metrics()
		if purged != nil && metrics.Table.ZombieCount+metrics.Table.ObsoleteCount+metrics.WAL.ObsoleteFiles == 0 {
			forgotten.Messages = purged.Slots[slot].Sequence
		}
		return nil
	})
	return forgotten, err
}
