package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

const backlogDrill = "kafka-backlog"

// drillBacklog fills a topic of an in-process broker, and kills the node that works it off half way.
// One event in a thousand is refused, and must be in the dead-letter topic.
func (cmd *Command) drillBacklog(ctx context.Context, c *load.Settings) error {
	load.Status(backlogDrill)
	ctx, cancel := context.WithTimeout(ctx, drillLimit)
	defer cancel()
	brokers, err := kfake.NewCluster(
		kfake.NumBrokers(1), kfake.SeedTopics(4, "scores"), kfake.SeedTopics(1, "scores.dead"))
	if err != nil {
		return err
	}
	defer brokers.Close()
	topic, err := kgo.NewClient(
		kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DefaultProduceTopic("scores"), kgo.ConsumeTopics("scores.dead"))
	if err != nil {
		return err
	}
	defer topic.Close()
	t, err := c.StartRungWith(ctx, &client.Board{Guard: client.Guard{MaxDelta: "10"}})
	if err != nil {
		return err
	}
	defer t.Close()
	t.Population = load.Population{Size: batchMembers}
	t.Model = make([]atomic.Int64, batchMembers)
	events := 100_000 * int(cmd.hold()/time.Second)
	random := rand.New(rand.NewPCG(c.Seed, 0))
	produced := kgo.AbortingFirstErrPromise(topic)
	refused := map[string]bool{}
	for n := range events {
		member := n % batchMembers
		amount := 1 + random.Int64N(10)
		if n > batchMembers && random.IntN(1000) == 0 {
			amount = int64(n)
		}
		r := kgo.KeyStringRecord(fmt.Sprint(member),
			fmt.Sprintf(`{"board":"%s","member":"%s","add":%d}`, t.Rung().Board, load.AppendID(nil, member), amount))
		topic.Produce(ctx, r, produced.Promise())
		if amount > 10 {
			refused[string(r.Value)] = true
		} else {
			t.Model[member].Add(amount)
		}
	}
	if err := produced.Err(); err != nil {
		return err
	}
	began := time.Now()
	dead := len(refused)
	for _, toTheEnd := range []bool{false, true} {
		if err := t.Restart(
			ctx, c, "--kafka-brokers", brokers.ListenAddrs()[0], "--kafka-topic", "scores",
		); err != nil {
			return err
		}
		err := load.Await(ctx, "the backlog is worked off", func() bool {
			taken, _ := t.Rung().Metric(ctx, `rung_events_total{outcome="applied"}`)
			lag, err := t.Rung().Metric(ctx, "rung_kafka_lag_messages")
			up, _ := t.Rung().Metric(ctx, "rung_kafka_up")
			return !toTheEnd && taken > float64(events)/3 || err == nil && up == 1 && lag == 0
		})
		if err != nil {
			return err
		}
	}
	took := time.Since(began)
	for len(refused) > 0 && ctx.Err() == nil {
		topic.PollFetches(ctx).EachRecord(func(r *kgo.Record) { delete(refused, string(r.Value)) })
	}
	if len(refused) > 0 {
		return errors.New("refused events are missing from the dead-letter topic")
	}
	fmt.Printf("%s: %s events in %.1f s through a kill -9; all %d that were refused are in the dead-letter topic\n",
		backlogDrill, load.Count(float64(events)), took.Seconds(), dead)
	return t.Check(ctx)
}
