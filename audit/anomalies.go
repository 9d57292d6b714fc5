package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/anomaly"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query/reads"
)

const (
	// lookBack is the length of the time that is read, as a multiple of the recent time.
	lookBack = 6
	// maxAnomalyBytes bounds how much of the journal one search reads, over all shards.
	maxAnomalyBytes = 128 << 20
)

// Findings are the anomalies from Recent to To, compared with the time from From to Recent.
type Findings struct {
	From, Recent, To time.Time
	Anomalies        []anomaly.Anomaly
}

// Anomalies finds members whose recent gains stand out. It reads the journal when it is asked, so that writes pay
// nothing for it.
type Anomalies struct {
	cfg      *Config
	searches *searchLimit
}

// Find returns up to limit anomalies on the board of a view, without erased members. It looks back less far if the
// region is too busy, or if the board has not been written for that long.
func (a *Anomalies) Find(ctx context.Context, view *reads.View, recent time.Duration, limit int) (Findings, error) {
	findings, err := a.detect(ctx, view.Def, recent)
	if err != nil {
		return Findings{}, err
	}
	findings.Anomalies = findings.Anomalies[:min(len(findings.Anomalies), limit)]
	var members []string
	for _, found := range findings.Anomalies {
		members = append(members, found.Member)
	}
	erased, err := view.Erased(ctx, members)
	findings.Anomalies = slices.DeleteFunc(findings.Anomalies, func(found anomaly.Anomaly) bool {
		return slices.Contains(erased, found.Member)
	})
	return findings, err
}

func (a *Anomalies) detect(ctx context.Context, def *board.Definition, recent time.Duration) (Findings, error) {
	if err := a.searches.begin(ctx); err != nil {
		return Findings{}, err
	}
	defer a.searches.end()
	now := a.cfg.Clock.Now()
	stretches, from, err := a.stretchesWithinBudget(ctx, now, lookBack*recent)
	if err != nil {
		return Findings{}, err
	}
	// Where the board's first event lies decides what is recent, so that is looked for first.
	first := now.UnixNano()
	for _, s := range stretches {
		err := s.read(ctx, def, func(record *stored.Record) error {
			first = min(first, record.Event.Arrival)
			return journal.ErrEnough
		})
		if err != nil {
			return Findings{}, err
		}
	}
	findings := Findings{From: time.Unix(0, max(first, from.UnixNano())), To: now}
	findings.Recent = now.Add(-min(recent, now.Sub(findings.From)/3))
	detector := anomaly.NewDetector(def, findings.From.UnixNano(), findings.Recent.UnixNano(), now.UnixNano())
	var reservation memory.Reservation
	defer reservation.Release()
	var reserved int64
	for _, s := range stretches {
		err := s.read(ctx, def, func(record *stored.Record) error {
			detector.Take(record)
			if detector.Bytes() <= reserved {
				return nil
			}
			reserved = detector.Bytes()
			return reservation.Resize(a.cfg.Memory, reserved)
		})
		if err != nil {
			return Findings{}, err
		}
		detector.EndShard()
	}
	findings.Anomalies = detector.Anomalies()
	return findings, nil
}

// stretchesWithinBudget halves a time until the journals' messages in it fit maxAnomalyBytes.
func (a *Anomalies) stretchesWithinBudget(
	ctx context.Context, now time.Time, back time.Duration,
) (stretches []stretch, from time.Time, _ error) {
	for ; ; back /= 2 {
		from = now.Add(-back)
		stretches = stretches[:0]
		var bytes float64
		for number := range a.cfg.Directory.Shards() {
			s, err := stretchSince(ctx, a.cfg.Journal.Log(number), from)
			if err != nil {
				return nil, from, unavailable("cannot read the journal: %v", err)
			}
			stretches = append(stretches, s)
			bytes += s.bytes
		}
		if bytes <= maxAnomalyBytes || back < time.Second {
			return stretches, from, nil
		}
	}
}

// stretch is the latest messages of a shard's journal.
type stretch struct {
	log   *journal.Log
	after journal.Position
	last  uint64
	// bytes is an estimate, by the average size of the journal's messages.
	bytes float64
}

func stretchSince(ctx context.Context, log *journal.Log, from time.Time) (stretch, error) {
	extent, err := log.Extent(ctx)
	if err != nil {
		return stretch{}, err
	}
	first, err := log.Seek(ctx, from)
	if first == 0 || first > extent.Last {
		first = extent.Last + 1
	}
	share := float64(extent.Last+1-first) / float64(max(extent.Last+1-extent.First, 1))
	after := journal.Position{Lineage: extent.Lineage, Sequence: first - 1}
	return stretch{log: log, after: after, last: extent.Last, bytes: float64(extent.Bytes) * share}, err
}

// read passes on the records that counted on a board, until take fails or returns journal.ErrEnough.
func (s stretch) read(ctx context.Context, def *board.Definition, take func(*stored.Record) error) error {
	var takeErr error
	_, err := s.log.Read(ctx, s.after, s.last, func(_ uint64, data []byte) error {
		err := stored.CountedRecords(data, def.Incarnation, func(record *stored.Record) error {
			if record.ConvertTo(def) {
				takeErr = take(record)
			}
			return takeErr
		})
		if takeErr != nil {
			return journal.ErrEnough
		}
		return err
	})
	if err != nil {
		return unavailable("cannot read the journal: %v", err)
	}
	if errors.Is(takeErr, journal.ErrEnough) {
		return nil
	}
	return takeErr
}
