package catalog

import (
	"cmp"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// A board that is restored by itself is filled in the trash, where nobody sees it.

func (e *Edit) stage(r Stage) error {
	def := r.Board.Clone()
	if known := e.Catalog.LiveOrDeleted(def.Incarnation); known != nil {
		if known.Partial { // The request has been repeated.
			return nil
		}
		return problem.New(problem.BoardConflict, "this restore has ended; begin another")
	}
	if err := cmp.Or(e.checkNameIsFree(def.Name), e.takeRoom(nil, def)); err != nil {
		return err
	}
	def.Created = e.Catalog.revision + 1
	def.DeletedAt = e.now
	def.Partial = true
	def.FromBackup = true
	if def.Periods != nil {
		def.Seasons.Silent = calendar.Of(def).LastOver(e.now)
	}
	if err := e.put(def); err != nil {
		return err
	}
	e.audit.verb = verbUnlisted
	for _, change := range r.Changes {
		e.record(&stored.CatalogChange{Change: change.Change})
	}
	return nil
}

func (e *Edit) publish(incarnation board.Incarnation) (*board.Definition, error) {
	def := e.Catalog.ByIncarnation(incarnation)
	switch {
	case def == nil:
		return nil, ErrNotStaged
	case !def.Partial:
		return def, nil
	}
	return e.bringBack(def, def.Name)
}

// ErrNotStaged refuses a step in restoring one board.
var ErrNotStaged = problem.New(problem.BoardConflict, "this restore has not begun, or has been given up; begin again")

// ForRestore returns a board as it is restored by itself, with what the catalog knows of its periods.
//
// It is a new board, and a regional one, as the other regions have gone on with theirs. The periods that are in memory
// have yet to be stored, and its rulings to be applied.
func (c *Catalog) ForRestore(old *board.Definition, name string, incarnation board.Incarnation) Stage {
	def := old.Clone()
	def.Name = name
	def.Incarnation = incarnation
	def.Global = board.MergeNone
	def.Sharing = nil
	def.Replacement = nil
	def.Trial = nil
	if running := def.RunningRecomputation(); running != nil {
		running.Ended = true
		running.Fault = "the board was restored from a backup"
	}
	stage := Stage{Board: def}
	status := c.periods.Status(old.Incarnation)
	status.Board = incarnation
	status.Global = nil
	if status.Regional != nil {
		status.Regional = new(*status.Regional)
		status.Regional.Stored = min(status.Regional.Stored, status.Evicted)
	}
	stage.Changes = append(stage.Changes, periodChange(&stored.PeriodUpdate{Status: stored.PeriodStatusOf(status)}))
	for final := range c.periods.Finals(old.Incarnation) {
		if !final.Global {
			record := stored.FinalPeriodOf(final)
			record.Board = incarnation
			stage.Changes = append(
				stage.Changes, periodChange(&stored.PeriodUpdate{Finals: []*stored.FinalPeriod{record}}))
		}
	}
	c.periods.seats.Ascend(seatsKey(old.Incarnation, 0, 0), func(_ string, seats *stored.Seats) bool {
		if seats.Board == old.Incarnation {
			moved := &stored.Seats{Board: incarnation, Period: seats.Period, Tier: seats.Tier, Taken: seats.Taken}
			stage.Changes = append(stage.Changes, seatsChange(moved))
		}
		return seats.Board == old.Incarnation
	})
	for _, ruling := range c.rulings.OnBoard(old.Incarnation) {
		ruling.Board = incarnation
		ruling.BoardName = name
		ruling.GlobalIDs = nil
		stage.Changes = append(stage.Changes, rulingChange(ruling))
	}
	return stage
}
