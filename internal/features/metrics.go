package features

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func (r *Region) registerMetrics() {
	gauge := func(name, help string, value func() int) {
		promauto.With(r.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	for _, f := range r.abroad {
		promauto.With(r.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "rung_peer_lag_seconds", Help: "Age of the slowest shard's part of another region.", ConstLabels: prometheus.Labels{"peer": f.Region},
		}, func() float64 {
			peers := r.peerStatus()
			return peers[slices.IndexFunc(peers, func(p PeerStatus) bool { return p.Region == f.Region })].Lag
		})
	}
	gauge("rung_board_conflicts", "Global boards that a peer defines in a way that cannot be merged.", func() int { return len(r.conflicts()) })
	f := promauto.With(r.cfg.Metrics)
	r.dutyFailures = f.NewCounterVec(prometheus.CounterOpts{Name: "rung_duty_failures_total", Help: "Background work that failed, and is tried again."}, []string{"duty"})
	for _, duty := range []string{"finalize", "archive", "announce", "erase", "purge", "copy history"} {
		r.dutyFailures.WithLabelValues(duty)
	}
	r.historyLag = f.NewGauge(prometheus.GaugeOpts{Name: "rung_history_lag_messages", Help: "Journal messages of this node's shards that have yet to be copied."})
	r.historyGaps = f.NewCounter(prometheus.CounterOpts{Name: "rung_history_gaps_total", Help: "Times that a journal was trimmed past the copying."})
}
