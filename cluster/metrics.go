package cluster

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/internal/wire"
)

func (r *Region) registerMetrics() {
	gauge := func(name, help string, value func() int) {
		promauto.With(r.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	shards := func(name, help string, counts func(shard int) bool) {
		gauge(name, help, func() int {
			return len(slices.DeleteFunc(slices.Clone(r.node.AllShards()), func(i int) bool { return !counts(i) }))
		})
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
	gauge("rung_reconcile_faults", "Faults in the region's last reconciliation.", func() int { return cmp.Or(r.LastReport(), new(Report)).Faults })
	gauge("rung_reconcile_timestamp_seconds", "When that began; 0 if there has been none.", func() int {
		return max(int(cmp.Or(r.LastReport(), new(Report)).Time.Unix()), 0)
	})
	f.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rung_clock_offset_seconds", Help: "How far this node's clock is ahead of the time that its region goes by.",
	}, func() float64 { return r.clock.Check().Seconds() })
	gauge("rung_ready", "1 while every shard can be read and written.", func() int {
		if r.Ready() != nil {
			return 0
		}
		return 1
	})
	gauge("rung_nodes", "Nodes that answer, this one included.", func() int {
		return len(slices.DeleteFunc(r.nodes(), func(p *peer) bool { return p != here && p.copies.Load() == nil }))
	})
	shards("rung_shards_owned", "Shards that this node owns.", func(i int) bool { return r.node.Role(i) == wire.Role_ROLE_OWNER })
	shards("rung_shards_standby", "Shards that it stands by for.", func(i int) bool { return r.node.Role(i) == wire.Role_ROLE_STANDBY })
	shards("rung_shards_moving", "Shards that are not with their planned owner.", func(i int) bool { return r.shardStatus(i).MovingTo != "" })
	shards("rung_shards_stale", "Copies here that cannot be confirmed as current.", func(i int) bool { return r.slots[i].failing.Load() })
	gauge("rung_standby_lag_messages", "Journal messages by which this node's slowest copy is behind its owner.", func() (lag int) {
		for slot := range r.slots {
			if c := r.node.Copy(slot); c.Role == wire.Role_ROLE_STANDBY {
				_, claim := r.ownerOf(slot)
				lag = max(lag, int(behind(c, claim)))
			}
		}
		return lag
	})
}
