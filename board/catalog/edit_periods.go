package catalog

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// closeLead lets other regions hear of a global period's end before it comes. A region's own shards need no lead,
	// as the log orders their batches against the change.
	closeLead = 250 * time.Millisecond
	// maxCuts bounds the size of a definition. Earlier cuts live on in their FinalPeriods.
	maxCuts = 256
)

// updatePeriods only moves a status forward. A period becomes final once, so a second summary is ignored.
func (e *Edit) updatePeriods(r UpdatePeriods) {
	incarnation := r.Status.Board
	if e.Catalog.ByIncarnation(incarnation) == nil {
		return
	}
	periods := e.Catalog.Periods()
	old := periods.Status(incarnation)
	next := board.PeriodStatus{
		Board:    incarnation,
		Regional: furthest(old.Regional, r.Status.Regional),
		Global:   furthest(old.Global, r.Status.Global),
		Evicted:  max(old.Evicted, r.Status.Evicted),
		Archived: old.Archived + uint64(len(periods.finalsThrough(incarnation, r.Status.Evicted))),
		Snapshot: max(old.Snapshot, r.Status.Snapshot),
	}
	if sameStatus(old, next) {
		return
	}
	finals := slices.DeleteFunc(slices.Clone(r.Finals), func(final *board.FinalPeriod) bool {
		return final.Period <= old.Scope(final.Global).Final
	})
	e.record(periodChange(&stored.PeriodUpdate{
		Status: stored.PeriodStatusOf(next), Finals: stored.FinalPeriodsOf(finals),
	}))
}

func sameStatus(a, b board.PeriodStatus) bool {
	return a.Board == b.Board && a.Evicted == b.Evicted && a.Archived == b.Archived && a.Snapshot == b.Snapshot &&
		sameValue(a.Regional, b.Regional) && sameValue(a.Global, b.Global)
}

func furthest(old, update *board.ScopeStatus) *board.ScopeStatus {
	if old == nil || update == nil {
		return cmp.Or(old, update)
	}
	// An update about a period that has since been opened again may still be on its way, so the later
	// steps are capped at the final period.
	final := max(old.Final, update.Final)
	return &board.ScopeStatus{
		First:     min(old.First, cmp.Or(update.First, old.First)),
		Final:     final,
		Announced: min(max(old.Announced, update.Announced), final),
		Stored:    min(max(old.Stored, update.Stored), final),
	}
}

// closePeriod ends a period, unless it has ended. The next period begins there.
func (e *Edit) closePeriod(r ClosePeriod) error {
	old, err := e.findWithPeriods(r.Name)
	if err != nil {
		return err
	}
	periods := calendar.Of(old)
	// A period that was over when its board came is never made final, so a close must come later than that.
	end := max(e.now, old.Seasons.Began+1)
	if old.Sharing != nil {
		end += int64(closeLead)
	}
	current := periods.At(end)
	if r.Period > current {
		return problem.New(problem.PeriodNotFound, "period %s has not begun", periods.ID(r.Period))
	}
	var added board.Seasons
	if r.Period == current {
		cuts := old.Seasons.Cuts
		lastFinal := e.Catalog.periods.Status(old.Incarnation).Scope(old.Sharing != nil).Final
		if len(cuts) == maxCuts && cuts[1].Period > lastFinal {
			return problem.New(problem.LimitReached,
				"the limit of %d periods have been closed and are not yet final", maxCuts-1)
		}
		added.Cuts = []board.Cut{{Period: r.Period, End: end}}
	}
	for _, region := range r.Without {
		added.Waivers = append(added.Waivers, board.Waiver{Region: region, Through: r.Period})
	}
	def := old.Clone()
	mergeSeasons(def.Seasons, &added)
	if equal(old, def) {
		return nil
	}
	return e.put(def)
}

// endReview changes nothing if the period's review is over.
func (e *Edit) findWithPeriods(name string) (*board.Definition, error) {
	def, err := e.Catalog.Find(board.KindBoard, name)
	if err == nil && def.Periods == nil {
		return nil, board.NoPeriods(def)
	}
	return def, err
}

func (e *Edit) endReview(r EndReview) error {
	old, err := e.findWithPeriods(r.Name)
	if err != nil {
		return err
	}
	periods := calendar.Of(old)
	switch {
	case r.Period <= periods.LastOver(e.now):
		return nil
	case r.Period > periods.LastPastGrace(e.now):
		return problem.New(problem.PeriodNotFinal,
			"period %s is not in review: it still takes scores; close it, and wait for its grace", periods.ID(r.Period))
	}
	def := old.Clone()
	def.Seasons.Reviewed = r.Period
	return e.put(def)
}

// mergeSeasons keeps each period's earliest end, and each region's furthest waiver. from may be nil.
func mergeSeasons(into, from *board.Seasons) {
	if from == nil {
		return
	}
	for _, cut := range from.Cuts {
		if at, found := calendar.FindCut(into.Cuts, cut.Period); found {
			into.Cuts[at].End = min(into.Cuts[at].End, cut.End)
		} else {
			into.Cuts = slices.Insert(into.Cuts, at, cut)
		}
	}
	into.Reviewed = max(into.Reviewed, from.Reviewed)
	into.Cuts = into.Cuts[max(len(into.Cuts)-maxCuts, 0):]
	for _, waiver := range from.Waivers {
		at, found := slices.BinarySearchFunc(into.Waivers, waiver.Region, func(w board.Waiver, region string) int {
			return strings.Compare(w.Region, region)
		})
		if !found {
			into.Waivers = slices.Insert(into.Waivers, at, board.Waiver{Region: waiver.Region})
		}
		into.Waivers[at].Through = max(into.Waivers[at].Through, waiver.Through)
	}
}

// reopenPeriods brings a board's periods back to the time of the edit. A clock that ran fast leaves periods
// final whose time has not come. Once it is set back, those are opened again with the scores that they had:
// first here, and then in each shard.
func (e *Edit) reopenPeriods(incarnation board.Incarnation) error {
	old := e.Catalog.ByIncarnation(incarnation)
	if old == nil || old.Periods == nil {
		return nil
	}
	def := old.Clone()
	if calendar.Of(def).DatedInFuture(e.now) {
		redate(def, e.now)
	}
	periods := calendar.Of(def)
	status := e.Catalog.periods.Status(incarnation)
	reopens := periods.EndsInFuture(status.Scope(false).Final, e.now)
	if reopens {
		status = statusAt(status, periods, e.now)
		e.record(periodChange(&stored.PeriodUpdate{Status: stored.PeriodStatusOf(status), Reopens: true}))
	}
	if !reopens && equal(old, def) {
		return nil
	}
	// A new version is made even if only the status changed, as the audit trail lists only definitions.
	return e.put(def)
}

// redate moves what was done in the future to now. It undoes the closing of periods that have yet to begin.
func redate(def *board.Definition, now int64) {
	seasons := def.Seasons
	seasons.Began = min(seasons.Began, now)
	for i := range seasons.Cuts {
		seasons.Cuts[i].End = min(seasons.Cuts[i].End, now)
	}
	current := calendar.Of(def).Current(now)
	seasons.Cuts = slices.DeleteFunc(seasons.Cuts, func(cut board.Cut) bool { return cut.Period > current })
}

// statusAt takes back what a status says of periods whose grace has not ended by now.
func statusAt(status board.PeriodStatus, periods calendar.Calendar, now int64) board.PeriodStatus {
	lastOver := max(periods.LastPastGrace(now), 0)
	takeBack := func(scope *board.ScopeStatus) *board.ScopeStatus {
		if scope == nil {
			return nil
		}
		return &board.ScopeStatus{
			First:     min(scope.First, periods.Current(now)),
			Final:     min(scope.Final, lastOver),
			Announced: min(scope.Announced, lastOver),
			Stored:    min(scope.Stored, lastOver),
		}
	}
	status.Regional = takeBack(status.Regional)
	status.Global = takeBack(status.Global)
	status.Evicted = min(status.Evicted, lastOver)
	return status
}
