package verify

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/throttle"
)

// maxFindings bounds a stored report.
const maxFindings = 100

// Report is the outcome of a reconciliation.
type Report struct {
	Time     time.Time `json:"time"`
	Copies   int       `json:"copies" doc:"Copies in memory that were compared with the journal."`
	Periods  int       `json:"periods" doc:"Final standings compared with their record and the history database."`
	Faults   int       `json:"faults" doc:"Differences, and whatever could not be checked."`
	Findings []string  `json:"findings" doc:"The first 100."`
	// Files and Shards are not stored, so only Reconcile returns them.
	Files  []Scanned `json:"files,omitempty"`
	Shards []Verdict `json:"shards,omitempty"`
}

// addFault keeps a finding short and valid UTF-8, as the catalog could not store it otherwise.
func (r *Report) addFault(format string, args ...any) {
	r.Faults++
	if len(r.Findings) < maxFindings {
		finding := fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))
		r.Findings = append(r.Findings, strings.ToValidUTF8(finding, "?"))
	}
}

func (r *Report) toCatalog() *board.VerifyReport {
	return &board.VerifyReport{
		Time:     r.Time.UnixNano(),
		Copies:   uint32(r.Copies),
		Periods:  uint32(r.Periods),
		Faults:   uint32(r.Faults),
		Findings: r.Findings,
	}
}

func reportFromCatalog(report *board.VerifyReport) *Report {
	return &Report{
		Time:     time.Unix(0, report.Time).UTC(),
		Copies:   int(report.Copies),
		Periods:  int(report.Periods),
		Faults:   int(report.Faults),
		Findings: report.Findings,
	}
}

// SlotChecker checks copies and files. Verifier implements it.
type SlotChecker interface {
	VerifySlot(ctx context.Context, slot int) (Verdict, error)
	VerifyFiles(ctx context.Context) []Scanned
}

// FinalsChecker checks the standings of final periods.
type FinalsChecker interface {
	// CheckFinals returns how many standings it looked at, and each difference or failure to compare.
	CheckFinals(ctx context.Context) (checked int, faults []error)
}

// Catalog holds the last report.
type Catalog interface {
	// LocalEvenIfRestoring is nil while this node has no copy.
	LocalEvenIfRestoring() *catalog.Catalog
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// ReconcilerConfig is what a Reconciler needs.
type ReconcilerConfig struct {
	// Every is the time between scheduled reconciliations, or 0 for none.
	Every time.Duration

	Slots     SlotChecker
	Finals    FinalsChecker
	Catalog   Catalog
	Directory Directory
	// Ready returns nil if this node can read and write every shard.
	Ready func() error
	// Now is the region's time.
	Now func() time.Time
	// Requests counts callers' requests. A reconciliation slows down as they become more frequent.
	Requests *atomic.Uint64

	Env     env.Env
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Reconciler runs every check of a region, on request or on a schedule.
type Reconciler struct {
	cfg     ReconcilerConfig
	running sync.Mutex
}

// NewReconciler registers the metrics of the last report.
func NewReconciler(cfg ReconcilerConfig) *Reconciler {
	r := &Reconciler{cfg: cfg}
	gauge := func(name, help string, value func(*Report) int64) {
		promauto.With(cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if last := r.LastReport(); last != nil {
				return float64(value(last))
			}
			return 0
		})
	}
	gauge("rung_reconcile_faults", "Faults in the region's last reconciliation.",
		func(last *Report) int64 { return int64(last.Faults) })
	gauge("rung_reconcile_timestamp_seconds", "When that began; 0 if there has been none.",
		func(last *Report) int64 { return last.Time.Unix() })
	return r
}

// LastReport is nil until there has been a reconciliation.
func (r *Reconciler) LastReport() *Report {
	boards := r.cfg.Catalog.LocalEvenIfRestoring()
	if boards == nil || boards.LastReport() == nil {
		return nil
	}
	return reportFromCatalog(boards.LastReport())
}

// Reconcile checks the journal's files, memory against the journal, and final standings against the history
// database. It repairs whatever has a better copy, and stores its report. It fails only if ctx ends, or if
// another reconciliation is under way on this node.
func (r *Reconciler) Reconcile(ctx context.Context) (*Report, error) {
	if !r.running.TryLock() {
		return nil, errBusy
	}
	defer r.running.Unlock()
	ctx = throttle.Background(ctx, r.cfg.Env, r.cfg.Requests)

	report := &Report{Time: r.cfg.Now().UTC()}
	// Files come first, because damage there explains a journal that cannot be replayed.
	r.checkFiles(ctx, report)
	r.checkFinals(ctx, report)
	catalogSlot := r.cfg.Directory.CatalogSlot()
	r.checkSlot(ctx, catalogSlot, report)
	for shard := range catalogSlot {
		r.checkSlot(ctx, shard, report)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, finding := range report.Findings {
		r.cfg.Logger.Error("reconciliation found a fault", "finding", finding)
	}
	request := catalog.SaveReport{Report: report.toCatalog()}
	if _, err := r.cfg.Catalog.Change(ctx, "", request); err != nil {
		report.addFault("the report was not stored: %v", err)
	}
	return report, nil
}

func (r *Reconciler) checkFiles(ctx context.Context, report *Report) {
	report.Files = r.cfg.Slots.VerifyFiles(ctx)
	for _, scan := range report.Files {
		for _, damage := range scan.Damage {
			report.addFault("%s: %s", scan.Node, damage)
		}
	}
}

func (r *Reconciler) checkFinals(ctx context.Context, report *Report) {
	checked, faults := r.cfg.Finals.CheckFinals(ctx)
	report.Periods = checked
	for _, fault := range faults {
		report.addFault("%v", fault)
	}
}

func (r *Reconciler) checkSlot(ctx context.Context, slot int, report *Report) {
	verdict, err := r.cfg.Slots.VerifySlot(ctx, slot)
	if err != nil {
		report.addFault("%s was not checked: %v", r.cfg.Directory.SlotName(slot), err)
		return
	}
	report.Shards = append(report.Shards, verdict)
	report.Copies += len(verdict.Copies)
	for _, compared := range verdict.Copies {
		if compared.Rebuilt {
			report.addFault("%s on %s has %s, and the journal %s; it is being rebuilt",
				verdict.Name, compared.Node, compared.Found, compared.Journal)
		}
	}
}

// Run reconciles on the schedule while this node owns the catalog, until ctx ends. It goes by the time of the
// last report, so that restarts do not put a reconciliation off.
func (r *Reconciler) Run(ctx context.Context) error {
	every := r.cfg.Every
	if every <= 0 {
		return nil
	}
	notBefore := r.cfg.Env.Clock.Now().Add(min(every, time.Hour))
	r.cfg.Env.Every(ctx, min(every/2, time.Minute), func(now time.Time) {
		if now.After(notBefore) && r.isDue() {
			_, _ = r.Reconcile(ctx) // Faults are in the report, and another run that is under way will store one.
			notBefore = r.cfg.Env.Clock.Now().Add(every / 2)
		}
	})
	return nil
}

func (r *Reconciler) isDue() bool {
	if !r.cfg.Directory.Owns(r.cfg.Directory.CatalogSlot()) {
		return false
	}
	// A report that is dated far ahead comes from a wrong clock, and must not stop the schedule.
	if last := r.LastReport(); last != nil && r.cfg.Now().Sub(last.Time).Abs() < r.cfg.Every {
		return false
	}
	return r.cfg.Ready() == nil
}
