package features

import (
	"context"
	"errors"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

const (
	// spans is how many times the recent time is looked back over.
	spans = 6
	// anomalyBytes bounds the journal that one look reads, over all shards.
	anomalyBytes = 128 << 20
)

// Findings are the anomalies from Recent to To, against the time from From to Recent.
type Findings struct {
	From, Recent, To time.Time
	Anomalies        []board.Anomaly
}

// Anomalies reads the journal when it is asked, so that writes pay nothing for it. It looks back less
// far if the region is too busy for that, or the board has not been written for that long.
func (v *View) Anomalies(ctx context.Context, recent time.Duration) (Findings, error) {
	r := v.region
	done, err := r.searches.admit()
	if err != nil {
		return Findings{}, err
	}
	defer done()
	now := r.Now()
	starts, from, err := r.reach(ctx, now, spans*recent)
	if err != nil {
		return Findings{}, err
	}
	// Where the board's first event lies decides what is recent, so it is looked for first.
	first := now.UnixNano()
	for shard, start := range starts {
		err := v.readArrivals(ctx, shard, start, func(r *stored.Record) error {
			first = min(first, r.Event.Arrival)
			return journal.ErrEnough
		})
		if err != nil {
			return Findings{}, err
		}
	}
	f := Findings{From: time.Unix(0, max(first, from.UnixNano())), To: now}
	f.Recent = now.Add(-min(recent, now.Sub(f.From)/3))
	detector := board.NewDetector(v.Def, f.From.UnixNano(), f.Recent.UnixNano(), now.UnixNano())
	var held memory.Reservation
	defer held.Release()
	var reserved int64
	for shard, start := range starts {
		err := v.readArrivals(ctx, shard, start, func(record *stored.Record) error {
			detector.Take(record)
			if detector.Bytes() <= reserved {
				return nil
			}
			reserved = detector.Bytes()
			return held.Resize(r.node.Memory.Budget().Background, reserved)
		})
		if err != nil {
			return Findings{}, err
		}
		detector.EndShard()
	}
	f.Anomalies = detector.Anomalies()
	return f, nil
}

// readArrivals passes on the board's records in a stretch of a shard's journal, until take fails.
func (v *View) readArrivals(ctx context.Context, shard int, s stretch, take func(*stored.Record) error) error {
	var stopped error
	_, err := v.region.store.Log(shard).Read(ctx, s.Position, s.end, func(_ uint64, message []byte) error {
		err := board.Arrivals(message, v.Def.Incarnation, func(r *stored.Record) error {
			stopped = take(r)
			return stopped
		})
		if stopped != nil {
			return journal.ErrEnough
		}
		return err
	})
	if err != nil {
		return unavailable("cannot read the journal: %v", err)
	}
	if errors.Is(stopped, journal.ErrEnough) {
		return nil
	}
	return stopped
}

type stretch struct {
	journal.Position
	end uint64
}

// reach halves a time until the journals' messages in it fit the budget, by their average size.
func (r *Region) reach(ctx context.Context, now time.Time, back time.Duration) (stretches []stretch, from time.Time, _ error) {
	for ; ; back /= 2 {
		var bytes float64
		stretches, from = stretches[:0], now.Add(-back)
		for shard := range r.Shards() {
			ext, err := r.store.Log(shard).Extent(ctx)
			var first uint64
			if err == nil {
				first, err = r.store.Log(shard).Seek(ctx, from)
			}
			if err != nil {
				return nil, from, unavailable("cannot read the journal: %v", err)
			} else if first == 0 || first > ext.Last {
				first = ext.Last + 1
			}
			stretches = append(stretches, stretch{journal.Position{Lineage: ext.Lineage, Sequence: first - 1}, ext.Last})
			bytes += float64(ext.Bytes) * float64(ext.Last+1-first) / float64(max(ext.Last+1-ext.First, 1))
		}
		if bytes <= anomalyBytes || back < time.Second {
			return stretches, from, nil
		}
	}
}
