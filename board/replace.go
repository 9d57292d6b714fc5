package board

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

// A replacement happens at one point, in the catalog. Each shard moves the staged table over when it
// journals the new definition, and until then a reader with that definition reads the staged table.

// ErrReplaced tells a reader to take the board's new definition and start again.
var ErrReplaced = problem.New(problem.Busy, "the board's scores are being replaced")

func (e *Edit) replace(r *wire.Replace) error {
	old, err := e.Find(r.Name)
	if err != nil {
		return err
	}
	staged, err := e.Find(r.With)
	if err != nil {
		return err
	}
	if old.Window != nil {
		return problem.New(problem.BoardConflict, "board %q has a window, and its scores cannot be replaced", old.Name)
	}
	plain := &Definition{Ascending: old.Ascending, EarliestFirst: old.EarliestFirst, Decimals: old.Decimals}
	if staged == old || staged.Sharing != nil || staged.Replacement != nil || reinterpreted(plain, staged) != "" {
		return problem.New(problem.BoardConflict, "%q must be another board with the order, ties and decimals of %q, "+
			"with no global, reset or window, and not itself replaced", staged.Name, old.Name)
	}
	if staged.Entity != old.Entity {
		return problem.New(problem.BoardConflict, "%q has the entity %s, and %q has %s; they must be the same",
			staged.Name, EntityOf(staged), old.Name, EntityOf(old))
	}
	d := proto.CloneOf(old)
	if d.Replacement = (&stored.Replacement{Version: d.Version + 1, Staged: staged.Incarnation}); d.Periods != nil {
		c := CalendarOf(d)
		if d.Replacement.Period = c.Current(e.now); c.Deadline(d.Replacement.Period) < e.now+int64(time.Second) {
			return problem.New(problem.PeriodFinal, "period %s is about to become final", c.ID(d.Replacement.Period))
		}
	}
	if err := e.set(d); err != nil {
		return err
	}
	return e.delete(staged.Name)
}

// Unreplaced reports that the shard has yet to make a board's replacement.
func (s *State) Unreplaced(def *Definition) bool {
	r := def.Replacement
	return r != nil && s.board(def.Incarnation).progress().GetReplaced() < r.Version && (s.board(def.Incarnation) != nil || s.board(r.Staged) != nil)
}

// Replaced reports that the shard has made a later replacement than a reader knows of.
func (s *State) Replaced(def *Definition) bool {
	return s.board(def.Incarnation).progress().GetReplaced() > def.Replacement.GetVersion()
}

// Ready reports whether a board's events can be decided in this batch. A replacement changes what
// they would start from, so it gets a batch to itself.
func (d *Draft) Ready(def *Definition) bool {
	if def == nil || !d.state.Unreplaced(def) {
		return true
	}
	if len(d.batch.Records) == 0 {
		d.Use(def)
	}
	d.bytes = draftBytes
	return false
}

func (s *State) replace(board Incarnation, r *stored.Replacement) {
	b, key := s.boards[board], tableKey{period: r.Period}
	b.extras().progress = furthest(b.progress(), &stored.Progress{Board: board, Replaced: r.Version})
	if b.sealed(key) {
		return
	}
	fresh := b.newTable()
	if staged := s.boards[r.Staged]; staged != nil {
		s.conform(staged, b.entity())
		fresh = &staged.table
		staged.clearAllButTable()
		delete(s.boards, r.Staged)
	}
	old := b.tableFor(key)
	if old != &b.table {
		s.meter.Add(-tableBytes)
	}
	b.more.tables[key] = fresh
	s.count(key, -old.len())
	s.reshaped++
	if b.merge() != stored.Merge_MERGE_NONE {
		for _, changed := range [...]ranking.Group{old.whole(), fresh.whole()} {
			for it := range changed.From(0) {
				s.combine(place{board, b, key, string(it.Member)}, nil)
			}
		}
	}
	old.clear()
}
