package features

import (
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came to that")
		}
	}
}

// startAlone runs a region of one node and one shard. Clusters are tested as real processes.
func startAlone(t *testing.T) *Region { return startWith(t, nil, 0) }

func startWith(t *testing.T, db *history.DB, keepFinal time.Duration) *Region {
	budget, err := memory.NewBudget(memory.GiB, 0)
	must(t, err)
	r, err := Open(t.Context(), Config{
		Name: "n1", Journal: journal.Config{Dir: t.TempDir(), Shards: 1, CheckpointBytes: 1 << 30},
		Node:   actors.Config{MaxWaiting: 100, Memory: budget},
		Logger: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(), History: db, KeepFinal: keepFinal,
	})
	must(t, err)
	ended := make(chan error)
	go func() { ended <- r.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	<-r.Loaded()
	return r
}

func change(t *testing.T, r *Region, request *wire.CatalogRequest) *board.Definition {
	results, err := r.Change("", request)
	must(t, err)
	if refusal := results[0].Refusal; refusal != nil {
		t.Fatal(refusal)
	}
	return results[0].Definition
}

func setAna(t *testing.T, r *Region, def *board.Definition, score int64) {
	must(t, r.Write([]*actors.Write{{Board: def, Event: &stored.Event{Member: "ana", Op: stored.Op_OP_SET, Operand: score}}}))
}

func giveAnaFive(t *testing.T, r *Region) *board.Definition {
	def := change(t, r, &wire.CatalogRequest{Request: &wire.CatalogRequest_Ensure{Ensure: "b"}})
	setAna(t, r, def, 5)
	return def
}

func scoreOfAna(r *Region, period string) (int64, error) {
	v, err := r.Read("b", Need{Period: period})
	if err != nil {
		return 0, err
	}
	page, err := v.Members([]string{"ana"}, board.Ordinal)
	if err != nil || len(page.Entries) == 0 {
		return 0, err
	}
	return page.Entries[0].Score, nil
}
