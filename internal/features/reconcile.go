package features

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
)

// maxFindings bounds a stored report.
const maxFindings = 100

// Report is the outcome of a reconciliation.
type Report struct {
	Time     time.Time `json:"time"`
	Copies   int       `json:"copies" doc:"Copies in memory that were compared with the journal."`
	Periods  int       `json:"periods" doc:"Final standings that were compared with their record and the history database."`
	Faults   int       `json:"faults" doc:"Differences, and whatever could not be checked."`
	Findings []string  `json:"findings" doc:"The first 100."`
	// Only in the answer to the run itself.
	Files  []Scanned `json:"files,omitempty"`
	Shards []Verdict `json:"shards,omitempty"`
}

func (r *Report) find(format string, args ...any) {
	if r.Faults++; len(r.Findings) < maxFindings {
		r.Findings = append(r.Findings, strings.ToValidUTF8(fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...)), "?"))
	}
}

// LastReport is nil until there has been a reconciliation.
func (r *Region) LastReport() *Report {
	if c := r.node.Catalog(); c != nil && c.Report() != nil {
		p := c.Report()
		return &Report{Time: time.Unix(0, p.Time).UTC(), Copies: int(p.Copies), Periods: int(p.Periods), Faults: int(p.Faults), Findings: p.Findings}
	}
	return nil
}

// Reconcile checks the journal's files, memory against the journal, and final standings against
// the database. It mends what has a better copy, and stores its report.
func (r *Region) Reconcile(ctx context.Context) (*Report, error) {
	if !r.reconciling.TryLock() {
		return nil, problem.New(problem.Busy, "a verification is under way on this node")
	}
	defer r.reconciling.Unlock()
	ctx = throttle.Background(ctx, r.env, &r.node.Requests)
	// Files come first: damage there explains a journal that cannot be replayed.
	report := &Report{Time: r.Now().UTC(), Files: r.Scan(ctx)}
	for _, scan := range report.Files {
		for _, damage := range scan.Damage {
			report.find("%s: %s", scan.Node, damage)
		}
	}
	r.reconcilePeriods(ctx, report)
	for i := range r.slots {
		slot := (i + r.catalogSlot()) % len(r.slots)
		v, err := r.Verify(ctx, slot)
		if err != nil {
			report.find("%s was not checked: %v", r.slotName(slot), err)
			continue
		}
		report.Shards, report.Copies = append(report.Shards, v), report.Copies+len(v.Copies)
		for _, c := range v.Copies {
			if c.Rebuilt {
				report.find("%s on %s has %s, and the journal %s; it is being rebuilt", v.Name, c.Node, c.Found, c.Journal)
			}
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, finding := range report.Findings {
		r.logger.Error("reconciliation found a fault", "finding", finding)
	}
	_, err := r.Change("", &wire.CatalogRequest{Request: &wire.CatalogRequest_Report{Report: &stored.Report{
		Time: report.Time.UnixNano(), Copies: uint32(report.Copies), Periods: uint32(report.Periods), Faults: uint32(report.Faults), Findings: report.Findings,
	}}})
	if err != nil {
		report.find("the report was not stored: %v", err)
	}
	return report, nil
}

func (s Sums) String() string {
	return fmt.Sprintf("count %d, score sum %s, checksum %s", s.Count, s.ScoreSum, s.Checksum)
}

func (r *Region) reconcilePeriods(ctx context.Context, report *Report) {
	catalog, err := r.node.Boards()
	if err != nil {
		report.find("the periods were not checked: %v", err)
		return
	}
	note := func(def *board.Definition, err error) {
		// A board may be deleted meanwhile.
		if now := r.node.Catalog(); err == nil || now != nil && now.ByIncarnation(def.Incarnation) == nil {
			return
		} else if !errors.As(err, new(differs)) {
			err = fmt.Errorf("a period of board %q was not checked: %w", def.Name, err)
		}
		report.find("%v", err)
	}
	for def := range catalog.Seasonal(0) {
		ledger := catalog.Ledger(def.Incarnation)
		if ledger.GetArchived() > 0 {
			finals, err := r.archivedFinals(def, 0, ledger.Evicted)
			note(def, err)
			for _, f := range finals {
				report.Periods++
				note(def, r.checkStored(ctx, tableOf(def, f), f, nil))
			}
		}
		for f := range catalog.Finals(def.Incarnation) {
			report.Periods++
			t := tableOf(def, f)
			now, err := r.sumUp(ctx, t)
			if err == nil && !bytes.Equal(now.Checksum, f.Checksum) {
				err = difference(t, "memory has %d entries with checksum %x, and the record %d with %x", now.Total, now.Checksum, f.Total, f.Checksum)
			}
			if err == nil && r.history != nil && f.Period <= board.Stage(ledger, f.Global).GetStored() {
				var found error
				if found, err = r.mend(ctx, def, f); found != nil && err == nil {
					found = differs{found.Error() + "; they have been stored again"}
				}
				note(def, found)
			}
			note(def, err)
		}
	}
}

// reconcileOnSchedule goes by the last report's time, so that restarts do not put it off.
func (r *Region) reconcileOnSchedule(ctx context.Context) {
	every := r.cfg.VerifyEvery
	notBefore := time.Now().Add(min(every, time.Hour))
	actors.Every(ctx, min(every/2, time.Minute), func(now time.Time) {
		last := cmp.Or(r.LastReport(), new(Report))
		if r.node.Role(r.catalogSlot()) == wire.Role_ROLE_OWNER && now.After(notBefore) && r.Now().Sub(last.Time).Abs() >= every && r.Ready() == nil {
			_, _ = r.Reconcile(ctx) // it fails only if another is under way
			notBefore = time.Now().Add(every / 2)
		}
	})
}
