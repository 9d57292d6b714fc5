package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
)

// cutBytes of a message go to the dead-letter topic if the whole is too large for it.
const cutBytes = 64 << 10

// deadLetters writes to the dead-letter topic. It has a client of its own, because a client that may
// create topics would also create a mistyped input topic.
type deadLetters struct {
	env     env.Env
	topic   string
	client  *kgo.Client
	health  *health
	written prometheus.Counter
}

func openDeadLetters(cfg Config, health *health, written prometheus.Counter) (*deadLetters, error) {
	client, err := cfg.connect(
		kgo.DefaultProduceTopic(cfg.DeadLetter), kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0),
		// Letters are written at least once anyway, and an idempotent write in flight cannot time out.
		kgo.DisableIdempotentWrite(), kgo.RecordDeliveryTimeout(requestTimeout), kgo.UnknownTopicRetries(1),
	)
	if err != nil {
		return nil, err
	}
	return &deadLetters{env: cfg.Env, topic: cfg.DeadLetter, client: client, health: health, written: written}, nil
}

func (d *deadLetters) close() { d.client.Close() }

// createTopic ignores a failure: the topic may exist, or be the operator's to create.
func (d *deadLetters) createTopic(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, _ = kadm.NewClient(d.client).CreateTopic(ctx, 1, -1, nil, d.topic)
}

// write returns once the topic has all the letters, or ctx has ended.
func (d *deadLetters) write(ctx context.Context, letters []*kgo.Record) error {
	for len(letters) > 0 {
		results := d.client.ProduceSync(ctx, letters...)
		letters = nil
		for _, result := range results {
			if result.Err == nil {
				d.written.Inc()
				continue
			}
			again := &kgo.Record{Key: result.Record.Key, Value: result.Record.Value, Headers: result.Record.Headers}
			if errors.Is(result.Err, kerr.MessageTooLarge) {
				again.Key = again.Key[:min(len(again.Key), cutBytes)]
				again.Value = again.Value[:min(len(again.Value), cutBytes)]
			}
			letters = append(letters, again)
		}
		if len(letters) == 0 {
			d.health.report(ctx, refusing, nil)
			break
		}
		d.health.report(ctx, refusing, fmt.Errorf("%s: %w", d.topic, results.FirstErr()))
		// franz-go refuses a topic that was re-created until it is purged.
		d.client.PurgeTopicsFromClient(d.topic)
		d.createTopic(ctx)
		if !d.env.Sleep(ctx, retryAfter) {
			return ctx.Err()
		}
	}
	return nil
}

// deadLetter is for the event at index in r's array or, if index is -1, for the whole message.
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
