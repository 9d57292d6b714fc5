package features

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func (r *Region) registerMetrics() {
	f := promauto.With(r.cfg.Metrics)
	r.dutyFailures = f.NewCounterVec(prometheus.CounterOpts{Name: "rung_duty_failures_total", Help: "Background work that failed, and is tried again."}, []string{"duty"})
	for _, duty := range []string{"finalize", "archive", "announce", "erase", "purge", "copy history"} {
		r.dutyFailures.WithLabelValues(duty)
	}
	r.historyLag = f.NewGauge(prometheus.GaugeOpts{Name: "rung_history_lag_messages", Help: "Journal messages of this node's shards that have yet to be copied."})
	r.historyGaps = f.NewCounter(prometheus.CounterOpts{Name: "rung_history_gaps_total", Help: "Times that a journal was trimmed past the copying."})
}
