package cluster

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestANodeIsReadyFromLoadingUntilLeaving(t *testing.T) {
	budget, err := memory.NewBudget(memory.GiB, 0)
	must(t, err)
	starting, err := Open(t.Context(), Config{
		Name:    "n1",
		Journal: journal.Config{Dir: t.TempDir(), Shards: 2, CheckpointBytes: memory.GiB},
		Actors:  actors.Config{MaxWaiting: 100, Memory: budget},
		Env:     env.System(), ClockSource: clock.NewSource(env.System()),
		Logger: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	must(t, err)
	defer starting.Close()
	c, err := starting.Join(t.Context())
	must(t, err)
	if c.Ready() == nil || c.ReadyForReads() == nil {
		t.Error("a node that has not loaded is ready")
	}
	ended := make(chan error)
	go func() { ended <- c.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	<-c.Loaded()
	must(t, errors.Join(c.Ready(), c.ReadyForReads()))
	if shards := c.ShardStatuses(); len(shards) != 2 || shards[1].Owner != "n1" {
		t.Errorf("the shards are %+v", shards)
	}
	c.leaving.Store(true)
	if err := c.ReadyForReads(); !errors.Is(err, errLeaving) {
		t.Errorf("a node that is leaving answers %v", err)
	}
}
