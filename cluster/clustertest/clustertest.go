// Package clustertest runs a region of one node inside a test's own process.
package clustertest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

// New returns a region with a journal in a temporary directory. The test registers its services, and then calls Run.
// The region's time follows the clock of e, which may be a fake one.
func New(t *testing.T, e env.Env, shards int) *cluster.Cluster {
	t.Helper()
	budget, err := memory.NewBudget(memory.GiB, 0)
	if err != nil {
		t.Fatal(err)
	}
	starting, err := cluster.Open(t.Context(), cluster.Config{
		Name:        "n1",
		Region:      "local",
		Journal:     journal.Config{Dir: t.TempDir(), Shards: shards, CheckpointBytes: memory.GiB},
		Actors:      actors.Config{MaxWaiting: 100_000, Memory: budget},
		ClockSource: clock.NewSource(e),
		Env:         e,
		Logger:      slog.New(slog.DiscardHandler),
		Metrics:     prometheus.NewRegistry(),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(starting.Close)
	region, err := starting.Join(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return region
}

// Run returns when the region has loaded, and stops it when the test ends.
func Run(t *testing.T, region *cluster.Cluster) {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- region.Run(t.Context()) }()
	select {
	case <-region.Loaded():
	case err := <-ended:
		t.Fatalf("the region did not load: %v", err)
	}
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}

// Eventually waits for work that a region does in the background, on a real disk.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for !holds() {
		if !env.System().Sleep(ctx, 2*time.Millisecond) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
