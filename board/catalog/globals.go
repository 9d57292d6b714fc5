package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// globalIndex holds what other regions are told: each global board as it is now, and the tombstones.
type globalIndex struct {
	byRevision *btree.Map[uint64, *board.Definition]
	// tombstones is keyed by revision, and deletedIDs is the set of the global ids in them.
	tombstones *btree.Map[uint64, *stored.CatalogChange]
	deletedIDs *btree.Map[uint64, struct{}]
}

func newGlobalIndex() globalIndex {
	return globalIndex{
		byRevision: new(btree.Map[uint64, *board.Definition]),
		tombstones: new(btree.Map[uint64, *stored.CatalogChange]),
		deletedIDs: new(btree.Map[uint64, struct{}]),
	}
}

func (x *globalIndex) copy() globalIndex {
	return globalIndex{
		byRevision: x.byRevision.Copy(), tombstones: x.tombstones.Copy(), deletedIDs: x.deletedIDs.Copy(),
	}
}

func (x *globalIndex) isDeleted(globalID uint64) bool {
	_, deleted := x.deletedIDs.Get(globalID)
	return deleted
}

func (x *globalIndex) addTombstone(change *stored.CatalogChange) {
	for _, id := range change.GetTombstone().GlobalIds {
		x.deletedIDs.Set(id, struct{}{})
	}
	x.tombstones.Set(change.Revision, change)
	if x.tombstones.Len() > MaxDeletedNames {
		_, oldest, _ := x.tombstones.PopMin()
		for _, id := range oldest.GetTombstone().GlobalIds {
			x.deletedIDs.Delete(id)
		}
	}
}

// Globals compares a catalog's global boards with those of other regions.
//
// Catalogs share global boards by a merge that can be repeated and done in any order, and that changes
// nothing once two agree. So passing on what was adopted cannot loop.
type Globals struct{ catalog *Catalog }

// Globals returns the part of the catalog that is about global boards.
func (c *Catalog) Globals() Globals { return Globals{catalog: c} }

// Counterpart returns the board here that has been merged with another region's, or nil. theirs may be nil.
func (g Globals) Counterpart(theirs *board.Definition) *board.Definition {
	if theirs == nil {
		return nil
	}
	if mine := g.catalog.Get(board.KindBoard, theirs.Name); mine.HasGlobalID(theirs.GlobalIDs()) {
		return mine
	}
	return nil
}

// ChangedAfter yields the global boards that have changed after a revision.
func (g Globals) ChangedAfter(revision uint64) iter.Seq[*board.Definition] {
	return changedAfter(g.catalog.globals.byRevision, revision)
}

// Changes returns what other regions need of the changes after a revision, up to about a size in bytes, and
// the revision that this reaches.
func (g Globals) Changes(after uint64, budget int) (changes []*stored.CatalogChange, through uint64) {
	through = g.catalog.revision
	left := budget
	add := func(revision uint64, change *stored.CatalogChange) bool {
		if left <= 0 {
			through = min(through, revision-1)
			return false
		}
		left -= proto.Size(change)
		change.Revision = revision
		changes = append(changes, change)
		return true
	}
	g.catalog.globals.byRevision.Ascend(after+1, func(revision uint64, def *board.Definition) bool {
		return add(revision, definitionChange(def))
	})
	left = budget
	g.catalog.globals.tombstones.Ascend(after+1, func(revision uint64, tombstone *stored.CatalogChange) bool {
		return add(revision, &stored.CatalogChange{Change: tombstone.Change})
	})
	left = budget
	g.catalog.rulings.byRevision.Ascend(after+1, func(revision uint64, change *stored.CatalogChange) bool {
		ruling := change.GetRuling()
		isShared := ruling.Board == 0 || len(ruling.GlobalIds) > 0
		return !isShared || add(revision, &stored.CatalogChange{Change: change.Change})
	})
	slices.SortFunc(changes, func(a, b *stored.CatalogChange) int { return cmp.Compare(a.Revision, b.Revision) })
	changes = slices.DeleteFunc(changes, func(change *stored.CatalogChange) bool { return change.Revision > through })
	return changes, through
}

// HasTombstone reports that adopting a tombstone would change nothing.
func (g Globals) HasTombstone(tombstone board.Tombstone) bool {
	for _, id := range tombstone.GlobalIDs {
		if !g.catalog.globals.isDeleted(id) {
			return false
		}
	}
	return true
}

func (g Globals) wasDeleted(theirs *board.Definition) bool {
	return slices.ContainsFunc(theirs.Sharing.GlobalIDs, g.catalog.globals.isDeleted)
}

// Conflict says why the global board of the region there cannot be merged with the board of its name in the
// region here. It returns "" if nothing is in the way.
func (g Globals) Conflict(theirs *board.Definition, here, there string) string {
	mine := g.catalog.Get(board.KindBoard, theirs.Name)
	if mine == nil || g.wasDeleted(theirs) {
		return ""
	}
	if mine.Sharing == nil {
		return NotGlobalConflict(here, there)
	}
	if field := changedFixedField(mine, theirs); field != "" {
		return fmt.Sprintf("%s differs between regions %s and %s; delete the board in one of them", field, here, there)
	}
	if mine.Entity.Name != theirs.Entity.Name && !mine.HasGlobalID(theirs.Sharing.GlobalIDs) {
		return fmt.Sprintf("its entity is %s in region %s and %s in %s; give both the same, or delete one",
			mine.Entity, here, theirs.Entity, there)
	}
	return ""
}

// NotGlobalConflict describes a board that is global in one region, while another has a plain board of its name.
func NotGlobalConflict(plainIn, globalIn string) string {
	return fmt.Sprintf("it is global in region %s and not in %s; there, give it the same definition, or delete it",
		globalIn, plainIn)
}

// NeedsAdoption reports that adopting another region's global board would change something.
func (g Globals) NeedsAdoption(theirs *board.Definition) bool { return g.merge(theirs) != nil }

// AllAdopted reports that everything in the catalog came from other regions.
func (g Globals) AllAdopted() bool {
	for def := range g.catalog.All() {
		if def.Sharing == nil || !def.Sharing.Adopted {
			return false
		}
	}
	return true
}

// merge returns the definition that takes another region's in, or nil if there is nothing to do.
func (g Globals) merge(theirs *board.Definition) *board.Definition {
	if g.wasDeleted(theirs) || g.Conflict(theirs, "", "") != "" {
		return nil
	}
	mine := g.catalog.Get(board.KindBoard, theirs.Name)
	if mine == nil {
		mine = g.catalog.trash.revivedBy(theirs)
	}
	winner := theirs
	if mine != nil && compareRules(mine, theirs) >= 0 {
		winner = mine
	}
	next := withRules(mine, winner)
	next.Entity = mergeEntities(board.EntityOf(mine), theirs.Entity)
	if mine == nil {
		next.Sharing = &board.Sharing{Adopted: true, Key: theirs.Sharing.Key}
	}
	if bytes.Compare(theirs.Sharing.Key, next.Sharing.Key) < 0 {
		next.Sharing.Key = theirs.Sharing.Key
	}
	if next.Periods != nil {
		next.Seasons = cmp.Or(next.Seasons, new(board.Seasons))
		mergeSeasons(next.Seasons, theirs.Seasons)
	}
	next.Sharing.Changed = winner.Sharing.Changed
	next.Name = theirs.Name
	if mine.Deleted() != nil {
		next.Sharing.GlobalIDs = nil
	}
	next.Sharing.GlobalIDs = union(next.Sharing.GlobalIDs, theirs.Sharing.GlobalIDs)
	next.Sharing.FormerIDs = union(next.Sharing.FormerIDs, theirs.Sharing.FormerIDs)
	if equal(mine, next) {
		return nil
	}
	return next
}

func union(a, b []uint64) []uint64 {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// adopt takes in another region's global board. If that has been brought back there, so is its part here.
func (e *Edit) adopt(theirs *board.Definition) error {
	merged := e.Catalog.Globals().merge(theirs)
	if merged == nil {
		return nil
	}
	if e.Catalog.ByIncarnation(merged.Incarnation).Deleted() != nil {
		e.audit.verb = verbUndelete
		e.markRevived(merged)
	}
	return e.put(merged)
}

// compareRules orders the rules of two global boards by when they were set. Rules of the same moment are
// ordered by their encoding, so that all regions pick the same winner.
func compareRules(a, b *board.Definition) int {
	if a.Sharing.Changed != b.Sharing.Changed {
		return cmp.Compare(a.Sharing.Changed, b.Sharing.Changed)
	}
	return bytes.Compare(stored.EncodeDefinition(withRules(nil, a)), stored.EncodeDefinition(withRules(nil, b)))
}

// mergeEntities picks the entity of a global board from two regions' in a way that does not depend on their
// order. It is separate from the other rules, so that a later change of those, from a region that has not
// heard of the entity, cannot take it away.
func mergeEntities(a, b board.Entity) board.Entity {
	if cmp.Or(cmp.Compare(a.Since, b.Since), strings.Compare(a.Name, b.Name)) >= 0 {
		return a
	}
	return b
}

// addTombstone deletes the board that a tombstone is of, if it is here, and keeps the tombstone.
func (e *Edit) addTombstone(tombstone board.Tombstone) {
	if def := e.Catalog.Get(board.KindBoard, tombstone.Name); def.HasGlobalID(tombstone.GlobalIDs) {
		e.delete(def, true)
	}
	if !e.Catalog.Globals().HasTombstone(tombstone) {
		change := &stored.CatalogChange_Tombstone{Tombstone: stored.TombstoneOf(tombstone)}
		e.record(&stored.CatalogChange{Change: change})
	}
}
