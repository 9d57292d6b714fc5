package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Redefine returns the definition that a board or a counter would have under some rules, or why it cannot
// have them. It returns the present definition if the rules change nothing. now is in Unix nanoseconds.
func (c *Catalog) Redefine(rules *board.Definition, now int64) (*board.Definition, error) {
	old := c.Get(rules.Kind, rules.Name)
	def := withRules(old, rules)
	if old == nil {
		return def, c.checkBoardCount()
	}
	field := changedFixedField(old, def)
	if field != "" && def.Kind == board.KindCounter {
		return nil, problem.New(problem.BoardConflict, "counter %q cannot change %s; delete it first", def.Name, field)
	}
	if field != "" {
		return nil, problem.New(problem.BoardConflict,
			"changing %s would reinterpret the scores of board %q; repeat its value, or delete the board first",
			field, def.Name)
	}
	if err := changeEntity(old, def, now); err != nil {
		return nil, err
	}
	if equal(withoutIgnoredFields(old), withoutIgnoredFields(def)) {
		return old, nil
	}
	return def, nil
}

func (c *Catalog) checkBoardCount() error {
	if c.Len() >= MaxBoards {
		return problem.New(problem.LimitReached, "the region has its limit of %d boards; delete some", MaxBoards)
	}
	return nil
}

// withRules returns the definition that old, which may be nil, would have under other rules.
func withRules(old, rules *board.Definition) *board.Definition {
	if old == nil {
		old = new(board.Definition)
	}
	def := *rules
	def.Incarnation = old.Incarnation
	def.Version = old.Version
	def.Created = old.Created
	def.Revision = old.Revision
	def.Key = old.Key
	def.Sharing = old.Sharing
	def.Seasons = old.Seasons
	def.Replacement = old.Replacement
	return def.Clone()
}

// equal reports that two definitions would be stored alike. Either may be nil.
func equal(a, b *board.Definition) bool {
	return proto.Equal(stored.DefinitionOf(a), stored.DefinitionOf(b))
}

// withoutIgnoredFields returns a definition as the API shows it and takes it. A stored one may also have
// fields that have no effect, and these must not make two definitions differ.
func withoutIgnoredFields(def *board.Definition) *board.Definition {
	def = def.Clone()
	if def.Periods != nil {
		def.Periods.Timezone = calendar.ZoneName(def.Periods)
	}
	if len(def.Actions) == 0 {
		def.Boosts = nil
	}
	return def
}

// changedFixedField names a field whose change would give stored scores another meaning. It returns "" if
// none of those differs.
func changedFixedField(old, next *board.Definition) string {
	switch {
	case old.Ascending != next.Ascending:
		return "order"
	case old.EarliestFirst != next.EarliestFirst:
		return "ties"
	case old.Decimals != next.Decimals:
		return "decimals"
	case !samePeriods(old, next):
		return "reset"
	case !sameWindow(old.Window, next.Window):
		return "window"
	case !sameValue(old.Counter, next.Counter):
		return "its kind or span"
	case old.Global != next.Global && old.Global != board.MergeNone:
		return "global"
	}
	return ""
}

func samePeriods(a, b *board.Definition) bool {
	// Regions compare their boards often, and the first test spares them the copies.
	return sameValue(a.Periods, b.Periods) ||
		sameValue(withoutIgnoredFields(a).Periods, withoutIgnoredFields(b).Periods)
}

func sameWindow(a, b *board.Window) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Bucket == b.Bucket && slices.Equal(a.Steps, b.Steps)
}

func sameValue[T comparable](a, b *T) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}

// changeEntity sets when next, the new version of old, got its entity. A board can only leave the default one.
func changeEntity(old, next *board.Definition, now int64) error {
	if old.Entity.Name == next.Entity.Name {
		next.Entity.Since = old.Entity.Since
		return nil
	}
	if old.Entity.Name != "" {
		return problem.New(problem.BoardConflict,
			"board %q has the entity %s, which cannot change; repeat it, or delete the board first",
			old.Name, old.Entity)
	}
	next.Entity.Since = now
	return nil
}

// checkReplacement refuses a staged board whose scores would mean something else on the target.
func checkReplacement(target, staged *board.Definition) error {
	if target.Window != nil {
		return problem.New(problem.BoardConflict,
			"board %q has a window, and its scores cannot be replaced", target.Name)
	}
	plain := &board.Definition{
		Ascending: target.Ascending, EarliestFirst: target.EarliestFirst, Decimals: target.Decimals,
	}
	if staged == target || staged.Sharing != nil || staged.Replacement != nil ||
		changedFixedField(plain, staged) != "" {
		return problem.New(problem.BoardConflict, "%q must be another board with the order, ties and decimals of %q, "+
			"with no global, reset or window, and not itself replaced", staged.Name, target.Name)
	}
	if staged.Entity.Name != target.Entity.Name {
		return problem.New(problem.BoardConflict, "%q has the entity %s, and %q has %s; they must be the same",
			staged.Name, staged.Entity, target.Name, target.Entity)
	}
	return nil
}
