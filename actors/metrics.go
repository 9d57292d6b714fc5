package actors

import (
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

// These are the values of the label "how" of rung_takeovers_total.
const (
	takeoverHanded = "handed"
	takeoverForced = "forced"
)

// metrics has no label that names a board or a member, because their number has no bound.
type metrics struct {
	events        [board.Outcomes]prometheus.Counter
	shardEvents   *prometheus.CounterVec
	scoreChange   prometheus.Counter
	appendBytes   prometheus.Counter
	appendSeconds *prometheus.HistogramVec
	topRebuilds   prometheus.Counter
	takeovers     *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counterBy := func(label, name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m := &metrics{
		shardEvents: counterBy("shard", "rung_shard_events_total",
			"Events that this node has decided as a shard's owner."),
		scoreChange: counter("rung_score_change_total",
			"Points by which events have moved scores, up or down, in the shards that this node owns."),
		appendBytes: counter("rung_journal_appended_bytes_total", "Bytes appended to the journal."),
		appendSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "rung_journal_append_seconds",
			Help:    "Time to get one batch on disk.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 16),
		}, []string{"log"}),
		topRebuilds: counter("rung_top_rebuilds_total", "Top snapshots merged."),
		takeovers:   counterBy("how", "rung_takeovers_total", "Shards that moved to this node, handed over or forced."),
	}
	events := counterBy("outcome", "rung_events_total", "Events by outcome.")
	for outcome := range board.Outcome(board.Outcomes) {
		name := outcome.String()
		m.events[outcome] = events.WithLabelValues(name)
	}
	// Both series are shown from the start, at 0.
	m.takeovers.WithLabelValues(takeoverHanded)
	m.takeovers.WithLabelValues(takeoverForced)
	return m
}

// registerGauges registers the metrics that are read from the node when they are scraped.
func registerGauges(n *Node) {
	gauge := func(name, help string, labels prometheus.Labels, value func() int64) {
		opts := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
		promauto.With(n.cfg.Metrics).NewGaugeFunc(opts, func() float64 { return float64(value()) })
	}
	for number, s := range n.Shards.byNumber {
		labels := prometheus.Labels{"shard": strconv.Itoa(number)}
		gauge("rung_shard_entries", "Scores held in a shard, over all boards.", labels, s.entries.Load)
		gauge("rung_shard_bytes", "Memory that they take, by estimate.", labels, s.account.stored.Load)
	}
	gauge("rung_waiting_events", "Events waiting for the journal.", nil, n.Queue.waiting.Load)
	gauge("rung_remembered_ids", "Event ids remembered.", nil, n.Memory.ids.used.Load)
	gauge("rung_oldest_id_age_seconds", "How long ids are remembered, on the shard where that is least.", nil,
		func() int64 { return int64(n.Shards.oldestIDAge().Seconds()) })
	gauge("rung_aggregators", "Boards with a top snapshot.", nil, n.Tops.count.Load)
	gauge("rung_boards", "Boards defined.", nil, func() int64 {
		if boards := n.Catalog.Current(); boards != nil {
			return int64(boards.Len())
		}
		return 0
	})
}

// shardMetrics count what one shard's owner decides.
type shardMetrics struct {
	events      prometheus.Counter
	scoreChange prometheus.Counter
}

func (m *metrics) forShard(number int) shardMetrics {
	return shardMetrics{events: m.shardEvents.WithLabelValues(strconv.Itoa(number)), scoreChange: m.scoreChange}
}

// countBatch counts a batch that the owner has journaled. The catalog may be nil.
func (m shardMetrics) countBatch(boards *catalog.Catalog, batch *stored.Batch) {
	var events, points float64
	// A stored score counts units, such as hundredths of a point on a board with two decimals.
	var pointsPerUnit float64
	var lastBoard board.Incarnation
	for _, record := range batch.Records {
		if !record.Event.Op.Domain().HasOperand() {
			continue
		}
		if record.Event.Board != lastBoard && boards != nil {
			lastBoard = record.Event.Board
			pointsPerUnit = 1
			if def := boards.ByIncarnation(lastBoard); def != nil {
				pointsPerUnit = math.Pow10(-def.Decimals)
			}
		}
		events++
		points += pointsPerUnit * math.Abs(float64(record.After.GetScore())-float64(record.Before.GetScore()))
	}
	m.events.Add(events)
	m.scoreChange.Add(points)
}
