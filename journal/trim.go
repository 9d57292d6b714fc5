package journal

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Trim drops events beyond the store's age and size limits, but none that the older checkpoint
// needs, and by age none after the sequence held. It returns the bytes that the log then holds.
func (l *Log) Trim(ctx context.Context, now time.Time, held uint64) (bytes uint64, _ error) {
	cfg := l.events.store.cfg
	share := uint64(cfg.MaxBytes) / uint64(cfg.Shards)
	cutoff := now.Add(-cfg.MaxAge)
	_, older := l.checkpoints.kept()
	for first := uint64(0); ; {
		ext, err := l.events.extent(ctx)
		if err != nil || ext.FirstSeq <= first {
			return ext.Bytes, err
		}
		first = ext.FirstSeq
		keep := first
		if ext.Bytes > share {
			// Messages vary in size, so this may take more than one round.
			keep += 1 + uint64(float64(ext.Msgs)*float64(ext.Bytes-share)/float64(ext.Bytes))
		}
		firstYoung := first
		if ext.Msgs > 0 && ext.FirstTime.Before(cutoff) {
			young, err := l.Seek(ctx, cutoff)
			if err != nil {
				return ext.Bytes, err
			}
			firstYoung = cmp.Or(young, ext.LastSeq+1)
			keep = max(keep, min(firstYoung-1, held)+1)
		}
		keep = min(keep, older.GetSequence()+1)
		if keep <= first {
			return ext.Bytes, nil
		}
		if keep > firstYoung {
			l.noteTrimBySize(now)
		}
		if err := l.events.dropBefore(ctx, keep); err != nil {
			return ext.Bytes, err
		}
	}
}

// Seek returns the first sequence written at or after a time, or 0 if there is none.
func (l *Log) Seek(ctx context.Context, t time.Time) (uint64, error) {
	found, err := l.events.fetch(ctx, server.JSApiMsgGetRequest{StartTime: &t, Batch: 1})
	if len(found) == 0 {
		return 0, err
	}
	return found[0].sequence, nil
}

// Extent is what a log holds.
type Extent struct {
	Lineage uint64
	// First is beyond Last if it is empty.
	First, Last uint64
	Bytes       uint64
	// FirstTime is when message First was written, if there is one.
	FirstTime time.Time
}

// Extent may be behind in a cluster.
func (l *Log) Extent(ctx context.Context) (Extent, error) {
	ext, err := l.events.extent(ctx)
	return Extent{ext.lineage, max(ext.FirstSeq, 1), ext.LastSeq, ext.Bytes, ext.FirstTime}, err
}

// MaxAge is how long events are kept.
func (s *Store) MaxAge() time.Duration { return s.cfg.MaxAge }
