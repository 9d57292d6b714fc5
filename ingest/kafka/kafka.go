// Package kafka takes events from a topic, in a consumer group.
//
// A partition is an ordered source and an offset its seq, so a message that is delivered again counts
// once. An offset is committed only when each event before it is in the journal or the dead-letter topic.
//
// Two things can break that agreement between offsets and the shards' marks. Rung can go back in time, by
// a restore, while the group's offsets do not: see resume.go. And Kafka can use an offset again, after a
// topic was re-created or truncated: see generation.go.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/service"
)

const (
	keyName        = "kafka"
	eventsPerWrite = 10_000
	// checkEvery is how often the lag is measured and the topic is checked for re-creation.
	checkEvery = time.Second
	retryAfter = 500 * time.Millisecond
	// requestTimeout bounds one exchange with the brokers.
	requestTimeout = 10 * time.Second
	// commitTimeout is shorter, because a node that stops waits for it.
	commitTimeout = 3 * time.Second
)

// Submitter writes events. service.Scores describes the method.
type Submitter interface {
	Submit(context.Context, service.Caller, []board.Event, service.Options) ([]board.Result, error)
}

// Consumer is one node's member of the group.
type Consumer struct {
	cfg    Config
	logger *slog.Logger
	health *health
	// history is the region's, as the last session found it.
	history atomic.Pointer[string]

	lag  prometheus.Gauge
	dead prometheus.Counter
}

// New starts nothing.
func New(cfg Config, region string, logger *slog.Logger, metrics prometheus.Registerer) *Consumer {
	cfg.Group = cmp.Or(cfg.Group, "rung-"+region)
	cfg.DeadLetter = cmp.Or(cfg.DeadLetter, cfg.Topic+".dead")
	c := &Consumer{cfg: cfg, logger: logger.With("topic", cfg.Topic)}
	c.health = newHealth(c.logger, cfg.Env)
	factory := promauto.With(metrics)
	c.lag = factory.NewGauge(prometheus.GaugeOpts{
		Name: "rung_kafka_lag_messages", Help: "Messages of the topic that the group has yet to commit.",
	})
	c.dead = factory.NewCounter(prometheus.CounterOpts{
		Name: "rung_kafka_dead_letters_total", Help: "Events and messages that could not be taken.",
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rung_kafka_up", Help: "1 while the brokers answer and nothing keeps this node from taking messages.",
	}, c.health.up)
	return c
}

// Run consumes until ctx ends. Brokers that are down are waited for.
func (c *Consumer) Run(ctx context.Context, scores Submitter, tracker *queues.Tracker) error {
	topic, err := openTopic(c.cfg)
	if err != nil {
		return fmt.Errorf("--kafka-brokers: %w", err)
	}
	defer topic.close()
	letters, err := openDeadLetters(c.cfg, c.health, c.dead)
	if err != nil {
		return fmt.Errorf("--kafka-brokers: %w", err)
	}
	defer letters.close()

	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { c.watch(ctx, topic, tracker) })
	for {
		s := &session{
			cfg: c.cfg, scores: scores, queues: tracker, logger: c.logger, health: c.health, history: &c.history,
			topic: topic, letters: letters, cursors: map[int32]*cursor{},
		}
		c.health.report(ctx, consuming, s.run(ctx))
		if !c.cfg.Env.Sleep(ctx, retryAfter) {
			return nil
		}
	}
}

// watch asks the brokers for the lag, as a consumer that is stuck learns of no new messages.
func (c *Consumer) watch(ctx context.Context, topic *topic, tracker *queues.Tracker) {
	for {
		c.health.report(ctx, measuring, c.measure(ctx, topic, tracker))
		if !c.cfg.Env.Sleep(ctx, checkEvery) {
			return
		}
	}
}

// measure sets the lag, and tells the region which offsets its backups may record.
func (c *Consumer) measure(ctx context.Context, topic *topic, tracker *queues.Tracker) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	logs, err := topic.logs(ctx, topic.admin.ListCommittedOffsets)
	if err != nil {
		return err
	}
	commits, err := topic.commits(ctx)
	if err != nil {
		return err
	}
	var lag int64
	for partition, log := range logs {
		lag += max(log.end-max(commits[partition].offset, log.start), 0)
	}
	c.lag.Set(float64(lag))

	history := c.history.Load()
	if history == nil {
		return nil
	}
	completed := map[string]int64{}
	for partition, commit := range commits {
		if commit.note.History == *history && commit.note.Generation != "" {
			completed[sourceName(c.cfg.Topic, commit.note.Generation, partition)] = commit.offset
		}
	}
	tracker.SetCompleted(completed)
	return nil
}
