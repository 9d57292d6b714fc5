// Package kafka takes events from a topic, in a consumer group.
//
// A partition is an ordered source and an offset its seq, so a message that is delivered again counts
// once. An offset is committed only when each event before it is in the journal or the dead-letter topic.
package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/api"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
)

const (
	keyName        = "kafka"
	eventsPerWrite = 10_000
	lagEvery       = 2 * time.Second
	// cutBytes of a message go to the dead-letter topic if the whole is too large for it.
	cutBytes = 64 << 10
)

// Consumer is one node's member of the group.
type Consumer struct {
	cfg    Config
	server *api.Server
	logger *slog.Logger
	client *kgo.Client

	lag, up    prometheus.Gauge
	dead       prometheus.Counter
	complained time.Time
}

// New starts nothing.
func New(cfg Config, region string, server *api.Server, logger *slog.Logger, metrics prometheus.Registerer) *Consumer {
	cfg.Group, cfg.DeadLetter = cmp.Or(cfg.Group, "rung-"+region), cmp.Or(cfg.DeadLetter, cfg.Topic+".dead")
	f := promauto.With(metrics)
	return &Consumer{
		cfg: cfg, server: server, logger: logger,
		lag:  f.NewGauge(prometheus.GaugeOpts{Name: "rung_kafka_lag_messages", Help: "Messages of the topic that the group has yet to commit."}),
		up:   f.NewGauge(prometheus.GaugeOpts{Name: "rung_kafka_up", Help: "1 while the brokers answer about the topic."}),
		dead: f.NewCounter(prometheus.CounterOpts{Name: "rung_kafka_dead_letters_total", Help: "Events and messages that could not be taken."}),
	}
}

// Run consumes until ctx ends. Brokers that are down are waited for.
func (c *Consumer) Run(ctx context.Context) error {
	opts, err := c.cfg.options()
	if err == nil {
		c.client, err = kgo.NewClient(opts...)
	}
	if err != nil {
		return fmt.Errorf("--kafka-brokers: %w", err)
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer c.client.CloseAllowingRebalance()
	watcher.Go(func() { c.watch(ctx) })
	for ctx.Err() == nil {
		fetches := c.client.PollRecords(ctx, eventsPerWrite)
		fetches.EachError(func(_ string, _ int32, err error) { c.complain(ctx, "read from Kafka", err) })
		if fetches.NumRecords() > 0 && c.take(ctx, fetches) {
			// If this fails, a later commit covers it, or the messages come again.
			c.complain(ctx, "commit offsets", c.client.CommitRecords(ctx, fetches.Records()...))
		}
		c.client.AllowRebalance()
	}
	return nil
}

func (c *Consumer) complain(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil && time.Since(c.complained) > 10*time.Second {
		c.complained = time.Now()
		c.logger.Warn("cannot "+what+"; trying again", "topic", c.cfg.Topic, "err", err)
	}
}

// take reports false if ctx ended before every event was dealt with.
func (c *Consumer) take(ctx context.Context, fetches kgo.Fetches) bool {
	var events []api.Inbound
	var from, dead []*kgo.Record
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			topic.EachRecord(func(r *kgo.Record) {
				// A topic that is made again has another id, and its offsets start afresh.
				list, err := api.Decode(r.Value, fmt.Sprintf("kafka:%.200s:%x:%d", r.Topic, topic.TopicID, r.Partition), uint64(r.Offset))
				if err != nil {
					dead = append(dead, deadLetter(r, -1, problem.From(err)))
				}
				for _, e := range list {
					events, from = append(events, e), append(from, r)
				}
			})
		}
	}
	for c.bury(ctx, dead) && ctx.Err() == nil {
		if len(events) == 0 {
			return true
		}
		n := min(len(events), eventsPerWrite)
		refusals, err := c.server.Take(keyName, events[:n])
		kept := 0
		dead = nil
		for i := range events {
			if i >= n || err != nil || refusals[i] != nil && (refusals[i].Code.Passing() || refusals[i].Code.Status() >= 500) {
				events[kept], from[kept], kept = events[i], from[i], kept+1
			} else if refusals[i] != nil {
				dead = append(dead, deadLetter(from[i], events[i].Index, refusals[i]))
			}
		}
		if kept == len(events) {
			if err == nil {
				err = refusals[0]
			}
			c.complain(ctx, "write events from Kafka", err)
			wait.Pause(ctx, 200*time.Millisecond)
		}
		events, from = events[:kept], from[:kept]
	}
	return false
}

func deadLetter(r *kgo.Record, index int, cause *problem.Error) *kgo.Record {
	letter := &kgo.Record{Key: r.Key, Value: r.Value, Headers: []kgo.RecordHeader{
		{Key: "rung-code", Value: []byte(cause.Code)}, {Key: "rung-detail", Value: []byte(cause.Detail)},
		{Key: "rung-origin", Value: fmt.Appendf(nil, "%s/%d/%d", r.Topic, r.Partition, r.Offset)},
	}}
	if index >= 0 { // the others of its array were taken, and must not be sent again with it
		var array []jsontext.Value
		if json.Unmarshal(bytes.TrimPrefix(r.Value, []byte("\uFEFF")), &array) == nil {
			letter.Value = array[index]
		}
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "rung-index", Value: []byte(strconv.Itoa(index))})
	}
	return letter
}

// bury reports false if ctx ended before the dead-letter topic had them all.
func (c *Consumer) bury(ctx context.Context, letters []*kgo.Record) bool {
	for len(letters) > 0 {
		results := c.client.ProduceSync(ctx, letters...)
		letters = nil
		for _, r := range results {
			if r.Err == nil {
				c.dead.Inc()
				continue
			}
			again := &kgo.Record{Key: r.Record.Key, Value: r.Record.Value, Headers: r.Record.Headers}
			if errors.Is(r.Err, kerr.MessageTooLarge) {
				again.Key, again.Value = again.Key[:min(len(again.Key), cutBytes)], again.Value[:min(len(again.Value), cutBytes)]
			}
			letters = append(letters, again)
		}
		c.complain(ctx, "write to the dead-letter topic "+c.cfg.DeadLetter, results.FirstErr())
		if len(letters) > 0 && !wait.Pause(ctx, time.Second) {
			return false
		}
	}
	return true
}

// watch asks the brokers for the lag, as a consumer that is stuck learns of no new messages.
func (c *Consumer) watch(ctx context.Context) {
	admin, wasUp, made := kadm.NewClient(c.client), true, false
	for first := true; first || wait.Pause(ctx, lagEvery); first = false {
		lag, err := c.measure(ctx, admin)
		if err != nil {
			if c.up.Set(0); wasUp && ctx.Err() == nil {
				c.logger.Warn("Kafka does not answer about the topic", "topic", c.cfg.Topic, "err", err)
			}
		} else {
			c.lag.Set(float64(lag))
			c.up.Set(1)
			if !made {
				_, _ = admin.CreateTopic(ctx, 1, -1, nil, c.cfg.DeadLetter) // it may exist, or be the operator's to make
			}
		}
		wasUp, made = err == nil, made || err == nil
	}
}

func (c *Consumer) measure(ctx context.Context, admin *kadm.Client) (lag int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	starts, startErr := admin.ListStartOffsets(ctx, c.cfg.Topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, c.cfg.Topic)
	committed, err := admin.FetchOffsets(ctx, c.cfg.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	ends.Each(func(end kadm.ListedOffset) {
		start, _ := starts.Lookup(end.Topic, end.Partition)
		at, _ := committed.Lookup(end.Topic, end.Partition)
		lag += max(end.Offset-max(at.At, start.Offset), 0)
	})
	return lag, cmp.Or(startErr, endErr, err, ends.Error())
}
