package journal

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/journal/storage"
)

type metrics struct {
	checkpointSeconds       prometheus.Histogram
	upkeepFailures, repairs prometheus.Counter
}

func newMetrics(s *Store) *metrics {
	factory := promauto.With(s.cfg.Metrics)
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	flag := func(name, help string, holds func(status) bool) {
		gauge(name, help, func() float64 {
			if holds(s.driver.currentStatus()) {
				return 1
			}
			return 0
		})
	}
	ofDisk := func(name, help string, value func(*storage.Disk) int64) {
		gauge(name, help, func() float64 {
			if disk := s.local.current(); disk != nil {
				return float64(value(disk))
			}
			return 0
		})
	}
	flag("rung_journal_leader", "1 on the journal node that leads.", func(now status) bool { return now.Leader })
	flag("rung_journal_damaged", "1 while this node's copy of the journal is damaged, and awaits repair.",
		func(now status) bool { return now.damage != nil })
	gauge("rung_journal_term", "The Raft term, which each election raises. It is 0 on a node that does not vote.",
		func() float64 { return float64(s.driver.currentStatus().Term) })
	ofDisk("rung_journal_bytes", "Size of the entries in this node's copy of the journal.",
		func(disk *storage.Disk) int64 { return int64(disk.Bytes()) })
	ofDisk("rung_damaged_checkpoints", "Faults found in checkpoints since the node started.",
		func(disk *storage.Disk) int64 { return disk.Checkpoints.Damaged() })
	ofDisk("rung_disk_free_bytes", "Free space on the data directory's disk.",
		func(*storage.Disk) int64 { return s.local.space.Free() })
	ofDisk("rung_disk_size_bytes", "Its size; 0 on a node without a journal.",
		func(*storage.Disk) int64 { return s.local.space.Size() })
	return &metrics{
		checkpointSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "rung_checkpoint_seconds",
			Help:    "Time to write one checkpoint.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 16),
		}),
		upkeepFailures: factory.NewCounter(prometheus.CounterOpts{
			Name: "rung_upkeep_failures_total", Help: "Checkpoints and trims that failed.",
		}),
		repairs: factory.NewCounter(prometheus.CounterOpts{
			Name: "rung_journal_repairs_total",
			Help: "Times that this node has replaced its damaged copy of the journal.",
		}),
	}
}
