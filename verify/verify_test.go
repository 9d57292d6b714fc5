package verify

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/cluster/clustertest"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startRegion runs a region of one shard, which believes that some journal nodes are down.
func startRegion(t *testing.T, down ...string) (*cluster.Cluster, *Verifier) {
	region := clustertest.New(t, env.System(), 1)
	verifier := NewVerifier(Config{
		Directory:        region.Directory,
		Replicas:         region.Local.Replicas,
		Journal:          region.Journal,
		DownJournalNodes: func() []string { return down },
		Memory:           region.Local.Memory.Budget().Background,
		Services:         region.Services,
		Logger:           slog.New(slog.DiscardHandler),
	})
	clustertest.Run(t, region)
	return region, verifier
}

func TestVerifyCatchesAndRebuildsAPlantedDifference(t *testing.T) {
	region, verifier := startRegion(t)
	ctx := t.Context()
	ensure := catalog.Ensure{Name: "b"}
	results, err := region.Catalog.Change(ctx, "", ensure)
	must(t, err)
	def := results[0].Definition
	admission, err := region.Writer.Admit(1)
	must(t, err)
	defer admission.Release()
	write := &board.Write{Def: def, Event: &board.Event{Member: "ana", Op: board.OpSet}, Operand: 5}
	must(t, admission.Write(ctx, []*board.Write{write}))
	unjournaled := &stored.Record{
		Event:   &stored.Event{Board: def.Incarnation, Member: "ana", Op: stored.Op_OP_SET},
		Outcome: stored.Outcome_OUTCOME_APPLIED,
		After:   &stored.Standing{Score: 6},
	}
	must(t, region.Local.Shards.Hold([]int{0}, func(states []*shard.State) {
		must(t, states[0].Apply(&stored.Batch{Records: []*stored.Record{unjournaled}}, nil))
	}))

	verdict, err := verifier.VerifySlot(ctx, 0)
	must(t, err)
	first := verdict.Copies[0]
	if !first.Rebuilt || first.Found.ScoreSum != "6" || first.Journal.ScoreSum != "5" {
		t.Fatalf("the verdict is %+v", verdict)
	}
	clustertest.Eventually(t, "the shard is rebuilt", func() bool { return region.Ready() == nil })
	verdict, err = verifier.VerifySlot(ctx, 0)
	must(t, err)
	if second := verdict.Copies[0]; second.Rebuilt || second.Found != first.Journal {
		t.Errorf("after the rebuild the verdict is %+v", verdict)
	}
}

func TestAJournalNodeThatIsDownIsAFinding(t *testing.T) {
	_, verifier := startRegion(t, "n2:7000")
	scans := verifier.VerifyFiles(t.Context())
	if len(scans) != 2 || len(scans[0].Damage) != 0 || scans[1].Node != "n2:7000" || len(scans[1].Damage) != 1 {
		t.Errorf("the scans are %+v", scans)
	}
}

// fakeFinals finds the same faults in seven periods each time.
type fakeFinals struct {
	faults []error
	checks atomic.Int32
}

func (f *fakeFinals) CheckFinals(context.Context) (int, []error) {
	f.checks.Add(1)
	return 7, f.faults
}

func newTestReconciler(cfg ReconcilerConfig) *Reconciler {
	cfg.Ready = func() error { return nil }
	cfg.Now = time.Now
	cfg.Requests = new(atomic.Uint64)
	cfg.Env = env.System()
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Metrics = prometheus.NewRegistry()
	return NewReconciler(cfg)
}

func TestAReportIsStoredWithinItsBounds(t *testing.T) {
	region, verifier := startRegion(t)
	unwieldy := errors.New("\xff" + strings.Repeat("x", 5000))
	finals := &fakeFinals{faults: slices.Repeat([]error{unwieldy}, maxFindings+5)}
	reconciler := newTestReconciler(ReconcilerConfig{
		Slots: verifier, Finals: finals, Catalog: region.Catalog, Directory: region.Directory,
	})
	if last := reconciler.LastReport(); last != nil {
		t.Fatalf("a new region has the report %+v", last)
	}
	_, err := reconciler.Reconcile(t.Context())
	must(t, err)
	last := reconciler.LastReport()
	if last == nil || last.Copies != 2 || last.Periods != 7 || last.Faults != maxFindings+5 {
		t.Fatalf("the stored report is %+v", last)
	}
	if len(last.Findings) != maxFindings || len(last.Findings[0]) > 1000 || !utf8.ValidString(last.Findings[0]) {
		t.Errorf("there are %d findings, and the first is %q", len(last.Findings), last.Findings[0])
	}
}

// soundRegion has only a catalog, in which nothing is wrong.
type soundRegion struct {
	Directory
	boards *catalog.Catalog
	owner  bool
}

func (*soundRegion) CatalogSlot() int                                 { return 0 }
func (r *soundRegion) Owns(int) bool                                  { return r.owner }
func (*soundRegion) VerifySlot(context.Context, int) (Verdict, error) { return Verdict{}, nil }
func (*soundRegion) VerifyFiles(context.Context) []Scanned            { return nil }
func (r *soundRegion) LocalEvenIfRestoring() *catalog.Catalog         { return r.boards }

func (r *soundRegion) Change(
	_ context.Context, _ string, requests ...catalog.Request,
) ([]catalog.Result, error) {
	edit := r.boards.Edit(0, nil)
	edit.Decide(requests[0], "")
	r.boards = edit.Catalog
	return nil, nil
}

func TestTheScheduleGoesByTheLastReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		region := &soundRegion{boards: catalog.New()}
		finals := new(fakeFinals)
		// Each step starts the node anew, and lets it run for some hours.
		for i, step := range []struct {
			owner bool
			hours time.Duration
			want  int32
		}{
			{owner: false, hours: 30, want: 0},
			{owner: true, hours: 2, want: 1},
			{owner: true, hours: 20, want: 1},
			{owner: true, hours: 4, want: 2},
		} {
			region.owner = step.owner
			reconciler := newTestReconciler(ReconcilerConfig{
				Every: 24 * time.Hour, Slots: region, Finals: finals, Catalog: region, Directory: region,
			})
			ctx, cancel := context.WithTimeout(t.Context(), step.hours*time.Hour)
			must(t, reconciler.Run(ctx))
			cancel()
			if got := finals.checks.Load(); got != step.want {
				t.Fatalf("after step %d there have been %d reconciliations, want %d", i, got, step.want)
			}
		}
	})
}
