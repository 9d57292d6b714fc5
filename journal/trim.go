package journal

import (
	"context"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Trim drops events beyond the store's age and size limits, but none that the older checkpoint
// needs. It returns the bytes that the log then holds.
func (l *Log) Trim(ctx context.Context, now time.Time) (bytes uint64, _ error) {
	cfg := l.events.store.cfg
	share, cutoff := uint64(cfg.MaxBytes)/uint64(cfg.Shards), now.Add(-cfg.MaxAge)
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
		if ext.Msgs > 0 && ext.FirstTime.Before(cutoff) {
			young, err := l.events.fetch(ctx, server.JSApiMsgGetRequest{StartTime: &cutoff, Batch: 1})
			if err != nil {
				return ext.Bytes, err
			}
			if len(young) == 0 {
				keep = ext.LastSeq + 1
			} else {
				keep = max(keep, young[0].sequence)
			}
		}
		if keep = min(keep, older.GetSequence()+1); keep <= first {
			return ext.Bytes, nil
		}
		if err := l.events.dropBefore(ctx, keep); err != nil {
			return ext.Bytes, err
		}
	}
}
