// Package nodetest runs a whole node inside a test's own process, on a fake clock.
package nodetest

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/cluster/clustertest"
	"github.com/rungdb/rung/cmd/node/wiring"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/ratelimit"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/seasons"
	"github.com/rungdb/rung/service"
)

// Options say how a test's node differs from the usual one.
type Options struct {
	// Shards is 4 by default.
	Shards int
	// KeepFinal is how long a final period stays in memory. The default is a year.
	KeepFinal time.Duration
	// WebhookURL is told of final periods, and PurgeURL of hides and erasures.
	WebhookURL, PurgeURL string
	// At is when the node starts, if not at the fake clock's own start. To move the clock that far afterwards would
	// fire every tick on the way.
	At time.Time
}

// Node is a region of one node. Its clock moves only when the test moves it.
type Node struct {
	*service.Service
	Wiring  *wiring.Node
	Config  wiring.Config
	Metrics *prometheus.Registry
	// Time is the clock of the node's Env.
	Time *clockwork.FakeClock
	t    *testing.T
}

// seeds gives the nodes of a test different random ids.
var seeds atomic.Uint64

// Start returns when the node has loaded, and stops it when the test ends.
func Start(t *testing.T, opts Options) *Node {
	t.Helper()
	e, fakeClock := env.Fake(seeds.Add(1))
	if !opts.At.IsZero() {
		fakeClock.Advance(opts.At.Sub(fakeClock.Now()))
	}
	budget, err := memory.NewBudget(memory.GiB, 0)
	Must(t, err)
	n := &Node{Metrics: prometheus.NewRegistry(), Time: fakeClock, t: t}
	n.Config = wiring.Config{
		Cluster: cluster.Config{
			Name: "n1", Region: "local",
			Journal: journal.Config{
				Dir:             t.TempDir(),
				Shards:          cmp.Or(opts.Shards, 4),
				MaxAge:          7 * 24 * time.Hour,
				CheckpointBytes: memory.GiB,
			},
			Actors:      actors.Config{MaxWaiting: 100_000, Memory: budget},
			ClockSource: clock.NewSource(e), Env: e, Logger: slog.New(slog.DiscardHandler), Metrics: n.Metrics,
		},
		KeepDeleted: time.Hour,
		KeepFinal:   cmp.Or(opts.KeepFinal, 365*24*time.Hour),
		Users:       ratelimit.NewUsers(1000),
		Webhook:     newSender(t, opts.WebhookURL, e),
		Purge:       newSender(t, opts.PurgeURL, e),
	}
	n.Config.History, err = history.OpenFile(e, filepath.Join(t.TempDir(), "history.db"))
	Must(t, err)
	n.Wiring, err = wiring.Open(t.Context(), n.Config)
	Must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- n.Wiring.Run(t.Context()) }()
	select {
	case <-n.Wiring.Loaded():
	case err := <-ended:
		t.Fatalf("the node did not load: %v", err)
	}
	t.Cleanup(func() { Must(t, <-ended) })
	n.Service = n.Wiring.Service()
	return n
}

func newSender(t *testing.T, url string, e env.Env) *webhook.Sender {
	if url == "" {
		return nil
	}
	sender, err := webhook.New(webhook.Config{URL: url, Secret: e.RandomBytes(16), Env: e})
	Must(t, err)
	return sender
}

// Must ends a test that has met an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// PassTimeUntil moves the clock in small steps, so that the node's background work runs, until something holds.
func (n *Node) PassTimeUntil(what string, holds func() bool) {
	n.t.Helper()
	clustertest.Eventually(n.t, what, func() bool {
		n.Time.Advance(100 * time.Millisecond)
		return holds()
	})
}

// Define creates a board, or changes its rules.
func (n *Node) Define(rules *board.Definition) *board.Definition {
	n.t.Helper()
	result, err := n.Boards.Define(n.t.Context(), service.Caller{}, catalog.Define{Rules: rules})
	Must(n.t, err)
	return result.Definition
}

// Submit returns each event's outcome or, if it was refused, the code of that.
func (n *Node) Submit(events ...board.Event) string {
	n.t.Helper()
	results, err := n.Scores.Submit(n.t.Context(), service.Caller{KeyName: "test"}, events, service.Options{})
	Must(n.t, err)
	outcomes := make([]string, len(results))
	for i, result := range results {
		outcomes[i] = result.Outcome.String()
		if result.Refusal != nil {
			outcomes[i] = string(result.Refusal.Code)
		}
	}
	return strings.Join(outcomes, " ")
}

// Set returns an event that sets a member's score.
func Set(name, member string, score int) board.Event {
	return board.Event{Board: name, Member: member, Op: board.OpSet, Amount: strconv.Itoa(score)}
}

// Top returns a board's first entries in a period, as in "ana=5 bo=3", or else the text of the error.
func (n *Node) Top(name, period string) string {
	view, err := n.Reader.Open(n.t.Context(), name, reads.Need{Period: period})
	if err != nil {
		return err.Error()
	}
	page, err := view.Top(n.t.Context(), 0, 100, board.Ordinal)
	if err != nil {
		return err.Error()
	}
	var entries []string
	for _, entry := range page.Entries {
		entries = append(entries, entry.Member+"="+view.Def.FormatScore(entry.Score))
	}
	return strings.Join(entries, " ")
}

// ExpectTop fails the test unless Top gives some text.
func (n *Node) ExpectTop(name, period, want string) {
	n.t.Helper()
	if got := n.Top(name, period); got != want {
		n.t.Errorf("board %s in period %q has %q, want %q", name, period, got, want)
	}
}

// ClosePeriod ends a period by hand.
func (n *Node) ClosePeriod(name, id string) {
	n.t.Helper()
	closed := make(chan error, 1)
	go func() {
		_, err := n.Periods.Close(n.t.Context(), seasons.CloseRequest{Board: name, PeriodID: id})
		closed <- err
	}()
	n.PassTimeUntil("the period was closed", func() bool { return len(closed) > 0 })
	Must(n.t, <-closed)
}

// PeriodStatus says how far a board's periods have come.
func (n *Node) PeriodStatus(def *board.Definition) board.PeriodStatus {
	n.t.Helper()
	boards, _, err := n.Boards.Read()
	Must(n.t, err)
	return boards.Periods().Status(def.Incarnation)
}
