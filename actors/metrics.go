package actors

import (
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// No label names a board or member: their number has no bound.
type metrics struct {
	events            [len(OutcomeNames)]prometheus.Counter
	shardEvents       []prometheus.Counter
	scoreChange       prometheus.Counter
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
		scoreChange:       counter("rung_score_change_total", "Points by which events have moved scores, up or down, in the shards that this node owns."),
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
	appends := f.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rung_journal_append_seconds", Help: "Time to get one batch on disk.", Buckets: prometheus.ExponentialBuckets(0.000125, 2, 16),
	}, []string{"log"})
	for _, k := range n.keepers {
		k.appendSeconds = appends.WithLabelValues(k.log.Name())
	}
	for i, s := range n.shards {
		labels := prometheus.Labels{"shard": strconv.Itoa(i)}
		gauge("rung_shard_entries", "Scores held in a shard, over all boards.", labels, s.entries.Load)
		gauge("rung_shard_bytes", "Memory that they take, by estimate.", labels, s.account.stored.Load)
		m.shardEvents = append(m.shardEvents, f.NewCounter(prometheus.CounterOpts{
			Name: "rung_shard_events_total", Help: "Events that this node has decided as a shard's owner.", ConstLabels: labels,
		}))
	}
	gauge("rung_waiting_events", "Events waiting for the journal.", nil, n.waiting.Load)
	gauge("rung_remembered_ids", "Event ids remembered.", nil, n.ids.Load)
	gauge("rung_oldest_id_age_seconds", "How long ids are remembered, on the shard where that is least.", nil,
		func() int64 { return int64(n.oldestIDAge().Seconds()) })
	gauge("rung_aggregators", "Boards with a top snapshot.", nil, n.tops.count.Load)
	gauge("rung_disk_free_bytes", "Free space on the data directory's disk.", nil, n.store.FreeBytes)
	gauge("rung_disk_size_bytes", "Its size; 0 on a node without a journal.", nil, n.store.DiskBytes)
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
		if w.Event.Visits == nil {
			counts[w.Result.Reported()]++
		}
	}
	for outcome, count := range counts {
		if count > 0 {
			n.metrics.events[outcome].Add(float64(count))
		}
	}
}

// decided counts a batch that the owner has journaled.
func (m *metrics) decided(shard int, catalog *board.Catalog, batch *stored.Batch) {
	var events, points, unit float64
	var last board.Incarnation
	for _, r := range batch.Records {
		if !board.HasOperand(r.Event.Op) {
			continue
		}
		if r.Event.Board != last && catalog != nil {
			last, unit = r.Event.Board, math.Pow10(-int(catalog.ByIncarnation(r.Event.Board).GetDecimals()))
		}
		events, points = events+1, points+unit*math.Abs(float64(r.After.GetScore())-float64(r.Before.GetScore()))
	}
	m.shardEvents[shard].Add(events)
	m.scoreChange.Add(points)
}
