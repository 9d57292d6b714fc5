// Package catalog holds a region's definitions of boards and counters, and the status of their periods.
//
// A Catalog that readers can see never changes. Its owner decides requests in an Edit, which works on a
// copy, journals the edit's batch, and then publishes the copy, so readers need no lock. Every change goes
// through its stored form, so the owner holds exactly what the followers get by replaying the journal.
package catalog

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Limits of the catalog. Beyond MaxDeletedNames the oldest deletion is forgotten, and a first write can
// create that board again.
const (
	MaxBoards       = 1_000_000
	MaxDeletedNames = 1_000_000
)

// ErrRestoring refuses all use of a region that holds only part of a backup.
var ErrRestoring = problem.New(problem.Unavailable, "a restore has not finished; if it was interrupted, run it again")

// Catalog is a region's definitions at one revision.
type Catalog struct {
	revision                     uint64
	restoreUnderWay, lastRestore uint64

	// byName and deletedAt are keyed by stored.NameOf, as checkpoints are written in that order.
	byName        *btree.Map[string, *board.Definition]
	byIncarnation *btree.Map[board.Incarnation, *board.Definition]
	// deletedAt holds the revision at which a name was deleted, and deletions the change at that revision.
	deletedAt *btree.Map[string, uint64]
	deletions *btree.Map[uint64, *stored.CatalogChange]
	// deleted holds enough of each deleted board to describe its events in the audit trail.
	deleted *btree.Map[board.Incarnation, *board.Definition]

	// trash has deleted boards that can be brought back. They are still in byIncarnation, and the shards hold them.
	trash   Trash
	rulings Rulings
	// recomputing has the boards whose last recomputation has not ended.
	recomputing *btree.Map[board.Incarnation, *board.Definition]

	// templates is keyed by prefix.
	templates *btree.Map[string, *board.Definition]
	globals   globalIndex
	periods   Periods
	report    *board.VerifyReport

	// givenEntity has the boards whose Entity.Since is set.
	givenEntity      *btree.Map[board.Incarnation, *board.Definition]
	lastEntityChange int64
	// definitionBytes is the memory of the definitions in byName.
	definitionBytes int
}

// New returns an empty catalog.
func New() *Catalog {
	return &Catalog{
		byName:        new(btree.Map[string, *board.Definition]),
		byIncarnation: new(btree.Map[board.Incarnation, *board.Definition]),
		deletedAt:     new(btree.Map[string, uint64]),
		deletions:     new(btree.Map[uint64, *stored.CatalogChange]),
		deleted:       new(btree.Map[board.Incarnation, *board.Definition]),
		givenEntity:   new(btree.Map[board.Incarnation, *board.Definition]),
		templates:     new(btree.Map[string, *board.Definition]),
		trash:         newTrash(),
		rulings:       newRulings(),
		recomputing:   new(btree.Map[board.Incarnation, *board.Definition]),
		globals:       newGlobalIndex(),
		periods:       newPeriods(),
	}
}

// Copy takes constant time. It may run beside reads, but not beside another Copy.
func (c *Catalog) Copy() *Catalog {
	next := *c
	next.byName = c.byName.Copy()
	next.byIncarnation = c.byIncarnation.Copy()
	next.deletedAt = c.deletedAt.Copy()
	next.deletions = c.deletions.Copy()
	next.deleted = c.deleted.Copy()
	next.givenEntity = c.givenEntity.Copy()
	next.templates = c.templates.Copy()
	next.trash = c.trash.copy()
	next.rulings = c.rulings.copy()
	next.recomputing = c.recomputing.Copy()
	next.globals = c.globals.copy()
	next.periods = c.periods.copy()
	return &next
}

// Revision counts the changes. It can go back only with a restore, which changes LastRestore.
func (c *Catalog) Revision() uint64 { return c.revision }

// LastRestore is the id of the last restore, or 0.
func (c *Catalog) LastRestore() uint64 { return c.lastRestore }

// RestoreUnderWay is the id of a restore that has begun and not ended, or 0.
func (c *Catalog) RestoreUnderWay() uint64 { return c.restoreUnderWay }

// Len is the number of boards and counters.
func (c *Catalog) Len() int { return c.byName.Len() }

// DeletedCount is the number of deleted boards and counters that the catalog remembers.
func (c *Catalog) DeletedCount() int { return c.deleted.Len() }

// LastEntityChange is the latest time at which an existing board was given an entity, or 0.
func (c *Catalog) LastEntityChange() int64 { return c.lastEntityChange }

// GivenEntity yields the boards that were given their entity after their creation.
func (c *Catalog) GivenEntity() iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		c.givenEntity.Scan(func(_ board.Incarnation, def *board.Definition) bool { return yield(def) })
	}
}

// LastReport is the report of the last verification, or nil.
func (c *Catalog) LastReport() *board.VerifyReport { return c.report }

// Get returns the definition of a board or a counter, or nil.
func (c *Catalog) Get(kind board.Kind, name string) *board.Definition {
	def, _ := c.byName.Get(stored.NameOf(kind, name))
	if def == nil || def.Kind != kind {
		return nil
	}
	return def
}

// Find is like Get, but says why there is no such definition.
func (c *Catalog) Find(kind board.Kind, name string) (*board.Definition, error) {
	if def := c.Get(kind, name); def != nil {
		return def, nil
	}
	return nil, c.notFound(kind, name)
}

func (c *Catalog) notFound(kind board.Kind, name string) *problem.Error {
	deletion := c.deletionOf(name)
	switch {
	case kind == board.KindCounter:
		return problem.New(problem.CounterNotFound, "there is no counter %q; define it with PUT", name)
	case deletion.GetRenamedTo() != "":
		// The caller may not be allowed to know the new name.
		return problem.New(problem.BoardNotFound,
			"board %q was renamed; send its events to the new name, or define it with PUT to use this one again", name)
	case c.trash.Latest(name) != nil:
		return problem.New(problem.BoardNotFound,
			"board %q was deleted; bring it back with POST …/undelete, or define it with PUT to use the name again",
			name)
	case deletion != nil:
		return problem.New(problem.BoardNotFound,
			"board %q was deleted; define it with PUT to use the name again", name)
	}
	return problem.New(problem.BoardNotFound, "there is no board %q", name)
}

// deletionOf returns nil unless the name was that of a board which has been deleted or renamed.
func (c *Catalog) deletionOf(boardName string) *stored.CatalogChange {
	revision, _ := c.deletedAt.Get(stored.NameOf(board.KindBoard, boardName))
	deletion, _ := c.deletions.Get(revision)
	return deletion
}

// ByIncarnation returns the definition of a board or a counter, or nil. It finds a board in the trash too.
func (c *Catalog) ByIncarnation(incarnation board.Incarnation) *board.Definition {
	def, _ := c.byIncarnation.Get(incarnation)
	return def
}

// LiveOrDeleted is like ByIncarnation, but for a deleted board it returns enough to describe its events.
func (c *Catalog) LiveOrDeleted(incarnation board.Incarnation) *board.Definition {
	if def := c.ByIncarnation(incarnation); def != nil {
		return def
	}
	def, _ := c.deleted.Get(incarnation)
	return def
}

// AllHeld is like All, with the boards in the trash.
func (c *Catalog) AllHeld() iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		c.byIncarnation.Scan(func(_ board.Incarnation, def *board.Definition) bool { return yield(def) })
	}
}

// All yields every board and counter.
func (c *Catalog) All() iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		c.byName.Scan(func(_ string, def *board.Definition) bool { return yield(def) })
	}
}

// List yields the definitions of one kind whose names have a prefix, in order of name, starting after the given name.
func (c *Catalog) List(kind board.Kind, prefix, after string) iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		c.byName.Ascend(stored.NameOf(kind, max(prefix, after)), func(_ string, def *board.Definition) bool {
			if def.Kind != kind {
				// The counters lie together, and there are boards both before and after them.
				return kind == board.KindBoard
			}
			return strings.HasPrefix(def.Name, prefix) && (def.Name == after || yield(def))
		})
	}
}

// Current returns the newest known version of def, or a refusal if its incarnation is known to be freed.
// A catalog that has not yet seen the creation knows nothing of it. Nil stays nil.
func (c *Catalog) Current(def *board.Definition) (*board.Definition, *problem.Error) {
	if def == nil || c.revision < def.Created {
		return def, nil
	}
	known := c.ByIncarnation(def.Incarnation)
	deleted := known == nil
	switch {
	case deleted && def.Kind == board.KindCounter:
		return nil, c.notFound(def.Kind, def.Name)
	case deleted:
		return nil, problem.New(problem.BoardNotFound, "board %q was deleted", def.Name)
	case known.Version > def.Version:
		return known, nil
	}
	return def, nil
}

// FinalizedOrReplacedSince reports that a period has become final, or a board's scores have been replaced or
// converted, since an older catalog. Each takes for granted that the shards have everything that was written before.
func (c *Catalog) FinalizedOrReplacedSince(old *Catalog) bool {
	for def := range c.AllHeld() {
		status := c.periods.Status(def.Incarnation)
		oldStatus := old.periods.Status(def.Incarnation)
		for _, global := range []bool{false, true} {
			if status.Scope(global).Final != oldStatus.Scope(global).Final {
				return true
			}
		}
		oldDef := old.ByIncarnation(def.Incarnation)
		if def.FromBackup && !def.Partial && (oldDef == nil || oldDef.Partial) {
			return true
		}
		if len(def.Conversions) > 0 && (oldDef == nil || oldDef.LastConversion() != def.LastConversion()) {
			return true
		}
		if def.Replacement != nil && (oldDef == nil || oldDef.ReplacementVersion() != def.Replacement.Version) {
			return true
		}
	}
	return false
}
