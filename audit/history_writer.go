package audit

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/wire"
)

const copyEvery = time.Second

// historyWriter keeps the history database up with the slots that this node owns. One goroutine does both the
// copying and the erasing, so that no event of an erased member is written after their erasure.
type historyWriter struct {
	cfg    *Config
	events *eventDecoder
	eraser *shardEraser

	lag            prometheus.Gauge
	gaps, failures prometheus.Counter
	// bySlot has nil for the slots that this node does not own.
	bySlot []*slotWriter
}

func newHistoryWriter(cfg *Config, events *eventDecoder, eraser *shardEraser) *historyWriter {
	factory := promauto.With(cfg.Metrics)
	return &historyWriter{
		cfg: cfg, events: events, eraser: eraser,
		lag: factory.NewGauge(prometheus.GaugeOpts{
			Name: "rung_history_lag_messages",
			Help: "Journal messages of this node's shards that have yet to be copied.",
		}),
		gaps: factory.NewCounter(prometheus.CounterOpts{
			Name: "rung_history_gaps_total",
			Help: "Times that a journal was trimmed past the copying.",
		}),
		failures: cfg.Failures.WithLabelValues("copy history"),
		bySlot:   make([]*slotWriter, cfg.Directory.Shards()+1),
	}
}

func (h *historyWriter) run(ctx context.Context) {
	failing := false
	h.cfg.Env.Every(ctx, copyEvery, func(time.Time) {
		for more := true; more && ctx.Err() == nil; {
			boards, err := h.cfg.Catalog.Local()
			if err != nil {
				return
			}
			more, err = h.step(ctx, boards)
			if err != nil && ctx.Err() == nil {
				h.failures.Inc()
				if !failing {
					h.cfg.Logger.Warn("history is delayed", "err", err)
				}
			}
			failing = err != nil
		}
	})
}

// step does some of each slot's work, and reports whether more can be done at once.
func (h *historyWriter) step(ctx context.Context, boards *catalog.Catalog) (more bool, err error) {
	var lag uint64
	for slot, w := range h.bySlot {
		held := h.cfg.Replicas.Copy(slot)
		if held.Role != wire.Role_ROLE_OWNER {
			h.bySlot[slot] = nil
			continue
		}
		// What a writer remembers holds only while nobody else has owned the slot, and it has not been restored.
		if w == nil || w.ownedSince != held.Since || w.lastRestore != boards.LastRestore() {
			w = &slotWriter{
				cfg: h.cfg, events: h.events, eraser: h.eraser, gaps: h.gaps,
				slot: slot, ownedSince: held.Since, lastRestore: boards.LastRestore(),
			}
			h.bySlot[slot] = w
		}
		if err == nil {
			var moreHere bool
			moreHere, err = w.step(ctx, boards)
			more = more || moreHere
		}
		if h.cfg.copiesEvents() {
			lag += held.Sequence - min(w.read, held.Sequence)
		}
	}
	h.lag.Set(float64(lag))
	return more && err == nil, err
}
