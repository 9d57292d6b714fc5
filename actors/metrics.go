package actors

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// No label names a board or member: their number has no bound.
type metrics struct {
	events            [len(OutcomeNames)]prometheus.Counter
	appendSeconds     prometheus.Histogram
	appendBytes       prometheus.Counter
	checkpointSeconds prometheus.Histogram
	upkeepFailures    prometheus.Counter
	journalBytes      *prometheus.GaugeVec
	topRebuilds       prometheus.Counter
	takeovers         *prometheus.CounterVec
}

func newMetrics(n *Node, reg prometheus.Registerer) *metrics {
	f := promauto.With(reg)
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	seconds := func(name, help string, least float64) prometheus.Histogram {
		return f.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(least, 2, 16)})
	}
	gauge := func(name, help string, labels prometheus.Labels, value func() int64) {
		f.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) })
	}
	m := &metrics{
		appendSeconds:     seconds("rung_journal_append_seconds", "Time to get one batch on disk.", 0.000125),
		appendBytes:       counter("rung_journal_appended_bytes_total", "Bytes appended to the journal."),
		checkpointSeconds: seconds("rung_checkpoint_seconds", "Time to write one checkpoint.", 0.002),
		upkeepFailures:    counter("rung_upkeep_failures_total", "Checkpoints and trims that failed."),
		topRebuilds:       counter("rung_top_rebuilds_total", "Top snapshots merged."),
		takeovers: f.NewCounterVec(prometheus.CounterOpts{
			Name: "rung_takeovers_total", Help: "Shards that moved to this node, handed over or forced.",
		}, []string{"how"}),
		journalBytes: f.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rung_journal_bytes", Help: "Size of a journal when it was last trimmed.",
		}, []string{"log"}),
	}
	events := f.NewCounterVec(prometheus.CounterOpts{Name: "rung_events_total", Help: "Events by outcome."}, []string{"outcome"})
	for outcome, name := range OutcomeNames {
		m.events[outcome] = events.WithLabelValues(name)
	}
	m.takeovers.WithLabelValues("handed")
	m.takeovers.WithLabelValues("forced")
	for i, s := range n.shards {
		gauge("rung_shard_entries", "Scores held in a shard, over all boards.", prometheus.Labels{"shard": strconv.Itoa(i)}, s.entries.Load)
	}
	gauge("rung_waiting_events", "Events waiting for the journal.", nil, n.waiting.Load)
	gauge("rung_remembered_ids", "Event ids remembered.", nil, n.ids.Load)
	gauge("rung_aggregators", "Boards with a top snapshot.", nil, n.tops.count.Load)
	gauge("rung_disk_free_bytes", "Free space on the data directory's disk.", nil, n.store.FreeBytes)
	gauge("rung_boards", "Boards defined.", nil, func() int64 {
		if c := n.Catalog(); c != nil {
			return int64(c.Len())
		}
		return 0
	})
	gauge("rung_damaged_checkpoints", "Faults found in checkpoints since the node started.", nil, func() (sum int64) {
		for _, k := range n.keepers {
			sum += k.log.DamagedCheckpoints()
		}
		return sum
	})
	return m
}

// Count enters a request's results in the metrics of the node that received it.
func (n *Node) Count(writes []*Write) {
	var counts [len(OutcomeNames)]int
	for _, w := range writes {
		counts[w.Result.Reported()]++
	}
	for outcome, count := range counts {
		if count > 0 {
			n.metrics.events[outcome].Add(float64(count))
		}
	}
}
