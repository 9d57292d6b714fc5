package board

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
)

// Catalogs share their global boards by a merge that can be repeated and taken in any order, and
// that changes nothing once two agree; so passing on what was adopted cannot loop.

// MergeNames are the ways to combine regions, as users write them.
var MergeNames = []string{stored.Merge_MERGE_NONE: "", stored.Merge_MERGE_SUM: "sum", stored.Merge_MERGE_BEST: "best", stored.Merge_MERGE_LATEST: "latest"}

// Identity is what another region needs to find its counterpart of a global board.
func Identity(d *Definition) *Definition {
	return &Definition{Name: d.Name, Sharing: &stored.Sharing{Families: d.Sharing.Families}}
}

// Related reports that a board has one of some families. Boards pool those only if their rules agree.
func Related(d *Definition, families []uint64) bool {
	return slices.ContainsFunc(d.GetSharing().GetFamilies(), func(family uint64) bool { return slices.Contains(families, family) })
}

// Counterpart returns the board that is one with another region's, or nil.
func (c *Catalog) Counterpart(theirs *Definition) *Definition {
	if d := c.Get(theirs.GetName()); Related(d, theirs.GetSharing().GetFamilies()) {
		return d
	}
	return nil
}

// Globals yields the global boards that have changed after a revision.
func (c *Catalog) Globals(after uint64) iter.Seq[*Definition] {
	return func(yield func(*Definition) bool) {
		c.globals.Ascend(after+1, func(_ uint64, d *Definition) bool { return yield(d) })
	}
}

// Shared returns what other regions need of the changes after a revision, up to about a size, and
// the revision that this reaches.
func (c *Catalog) Shared(after uint64, budget int) (changes []*stored.CatalogChange, through uint64) {
	through = c.revision
	left := budget
	add := func(revision uint64, change *stored.CatalogChange) bool {
		if left <= 0 {
			through = min(through, revision-1)
			return false
		}
		change.Revision, left, changes = revision, left-proto.Size(change), append(changes, change)
		return true
	}
	c.globals.Ascend(after+1, func(revision uint64, d *Definition) bool {
		return add(revision, &stored.CatalogChange{Change: &stored.CatalogChange_Defined{Defined: d}})
	})
	left = budget
	c.tombstones.Ascend(after+1, func(revision uint64, tombstone *stored.CatalogChange) bool {
		return add(revision, &stored.CatalogChange{Change: tombstone.Change})
	})
	slices.SortFunc(changes, func(a, b *stored.CatalogChange) int { return cmp.Compare(a.Revision, b.Revision) })
	return slices.DeleteFunc(changes, func(change *stored.CatalogChange) bool { return change.Revision > through }), through
}

func (c *Catalog) isBuried(family uint64) bool {
	_, ok := c.buried.Get(family)
	return ok
}

// Knows reports that a tombstone would change nothing.
func (c *Catalog) Knows(b *stored.Tombstone) bool {
	return !slices.ContainsFunc(b.Families, func(family uint64) bool { return !c.isBuried(family) })
}

func (c *Catalog) applyTombstone(change *stored.CatalogChange) {
	for _, family := range change.GetBuried().Families {
		c.buried.Set(family, struct{}{})
	}
	if c.tombstones.Set(change.Revision, change); c.tombstones.Len() > MaxDeletedNames {
		_, oldest, _ := c.tombstones.PopMin()
		for _, family := range oldest.GetBuried().Families {
			c.buried.Delete(family)
		}
	}
}

func (e *Edit) bury(b *stored.Tombstone) {
	if Related(e.Get(b.Name), b.Families) {
		_ = e.delete(b.Name) // it is there
	}
	if !e.Knows(b) {
		e.make(&stored.CatalogChange{Change: &stored.CatalogChange_Buried{Buried: b}})
	}
}

// Dispute says why another region's global board cannot be one with the board of its name here,
// if that is so.
func (c *Catalog) Dispute(theirs *Definition, here, there string) string {
	switch mine := c.Get(theirs.Name); {
	case mine == nil || slices.ContainsFunc(theirs.Sharing.Families, c.isBuried):
	case mine.Sharing == nil:
		return Occupied(here, there)
	case reinterpreted(mine, theirs) != "":
		return fmt.Sprintf("%s differs between regions %s and %s; delete the board in one of them", reinterpreted(mine, theirs), here, there)
	case mine.Entity != theirs.Entity && !Related(mine, theirs.Sharing.Families):
		return fmt.Sprintf("its entity is %s in region %s and %s in %s; give both the same, or delete one",
			EntityOf(mine), here, EntityOf(theirs), there)
	}
	return ""
}

// Occupied describes a global board whose name another board has in one region.
func Occupied(in, globalIn string) string {
	return fmt.Sprintf("it is global in region %s and not in %s; there, give it the same definition, or delete it", globalIn, in)
}

// Lacks reports that adopting another region's global board would change something.
func (c *Catalog) Lacks(theirs *Definition) bool { return c.adoption(theirs) != nil }

// adoption returns the definition that takes another region's in, or nil if there is nothing to do.
func (c *Catalog) adoption(theirs *Definition) *Definition {
	if slices.ContainsFunc(theirs.Sharing.Families, c.isBuried) || c.Dispute(theirs, "", "") != "" {
		return nil
	}
	mine, winner := c.Get(theirs.Name), theirs
	if mine != nil && cmp.Or(cmp.Compare(mine.Sharing.Changed, theirs.Sharing.Changed),
		bytes.Compare(encode(withRules(nil, mine)), encode(withRules(nil, theirs)))) >= 0 {
		winner = mine
	}
	next := withRules(mine, winner)
	entity := mergeEntities(EntityOf(mine), EntityOf(theirs))
	next.Entity, next.EntitySince = entity.Name, entity.Since
	if mine == nil {
		next.Sharing = &stored.Sharing{Adopted: true, Key: theirs.Sharing.Key}
	}
	if bytes.Compare(theirs.Sharing.Key, next.Sharing.Key) < 0 {
		next.Sharing.Key = theirs.Sharing.Key
	}
	if next.Periods != nil {
		next.Seasons = cmp.Or(next.Seasons, new(stored.Seasons))
		mergeSeasons(next.Seasons, theirs.Seasons)
	}
	next.Sharing.Changed = winner.Sharing.Changed
	for _, family := range theirs.Sharing.Families {
		next.Sharing.Families = insertSorted(next.Sharing.Families, family)
	}
	if proto.Equal(mine, next) {
		return nil
	}
	return next
}

// AllAdopted reports that every board came from another region.
func (c *Catalog) AllAdopted() bool {
	for d := range c.After("") {
		if !d.Sharing.GetAdopted() {
			return false
		}
	}
	return true
}
