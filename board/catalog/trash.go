package catalog

import (
	"cmp"
	"encoding/binary"
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Trash holds the deleted boards that can be brought back.
//
// Such a board has lost only its name. The shards keep its tables, so hides and erasures still reach it, and its
// periods go on becoming final.
type Trash struct {
	// byAge is keyed by ageKey, and byName by the name, a zero byte and that.
	byAge, byName *btree.Map[string, *board.Definition]
}

// Trash returns the part of the catalog that has the deleted boards.
func (c *Catalog) Trash() Trash { return c.trash }

func newTrash() Trash {
	return Trash{byAge: new(btree.Map[string, *board.Definition]), byName: new(btree.Map[string, *board.Definition])}
}

func (t Trash) copy() Trash { return Trash{byAge: t.byAge.Copy(), byName: t.byName.Copy()} }

func ageKey(deletedAt int64, incarnation board.Incarnation) string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(deletedAt)), incarnation))
}

// PlaceInTrash is what a list of deleted boards can go on after.
func PlaceInTrash(def *board.Definition) string {
	return def.Name + "\x00" + ageKey(def.DeletedAt, def.Incarnation)
}

func (t Trash) add(def *board.Definition) {
	t.byAge.Set(ageKey(def.DeletedAt, def.Incarnation), def)
	t.byName.Set(PlaceInTrash(def), def)
}

func (t Trash) remove(def *board.Definition) {
	t.byAge.Delete(ageKey(def.DeletedAt, def.Incarnation))
	t.byName.Delete(PlaceInTrash(def))
}

// Len counts the boards, also those that are being filled from a backup.
func (t Trash) Len() int { return t.byAge.Len() }

// ByAge yields all the boards, the one that was deleted first at the front.
func (t Trash) ByAge() iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		t.byAge.Scan(func(_ string, def *board.Definition) bool { return yield(def) })
	}
}

// List yields the boards that can be brought back and whose names have a prefix, by name and then by age. It begins
// after a place that PlaceInTrash has given, unless that is empty.
func (t Trash) List(prefix, after string) iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		t.byName.Ascend(max(prefix, after), func(place string, def *board.Definition) bool {
			return strings.HasPrefix(place, prefix) && (place == after || def.Partial || yield(def))
		})
	}
}

// Named yields the boards that had a name, oldest first.
func (t Trash) Named(name string) iter.Seq[*board.Definition] { return t.List(name+"\x00", "") }

// Latest returns the board of a name that was deleted last, or nil.
func (t Trash) Latest(name string) (latest *board.Definition) {
	for def := range t.Named(name) {
		latest = def
	}
	return latest
}

// revivedBy returns this region's part of a global board that another region has brought back, or nil.
func (t Trash) revivedBy(theirs *board.Definition) *board.Definition {
	if len(theirs.Sharing.FormerIDs) == 0 {
		return nil
	}
	for def := range t.ByAge() {
		if def.HasGlobalID(theirs.Sharing.FormerIDs) {
			return def
		}
	}
	return nil
}

func checkUnprotected(def *board.Definition) error {
	if def.Protected {
		return problem.New(problem.BoardConflict, "board %q is protected; define it without that first", def.Name)
	}
	return nil
}

func (e *Edit) deleteUnlessProtected(r Delete) error {
	def, err := e.Catalog.Find(r.Kind, r.Name)
	if err != nil {
		return err
	}
	if err := checkUnprotected(def); err != nil {
		return err
	}
	e.delete(def, r.Keep && r.Kind == board.KindBoard)
	return nil
}

func (e *Edit) delete(def *board.Definition, keep bool) {
	if keep {
		kept := def.Clone()
		kept.DeletedAt = e.now
		if earlier := e.Catalog.trash.Latest(def.Name); earlier != nil { // The clock may have been set back.
			kept.DeletedAt = max(e.now, earlier.DeletedAt+1)
		}
		kept.Trial = nil
		_ = e.put(kept) // Only a new board can be refused.
	}
	e.record(&stored.CatalogChange{Change: &stored.CatalogChange_Deleted{Deleted: stored.NameOf(def.Kind, def.Name)}})
	e.addTombstone(board.Tombstone{Name: def.Name, GlobalIDs: def.GlobalIDs()})
}

func (e *Edit) undelete(r Undelete) (*board.Definition, error) {
	old := e.Catalog.trash.Latest(r.Name)
	if old == nil {
		return nil, problem.New(problem.BoardNotFound, "no deleted board %q is kept", r.Name)
	}
	return e.bringBack(old, cmp.Or(r.As, r.Name))
}

func (e *Edit) bringBack(old *board.Definition, name string) (*board.Definition, error) {
	if err := cmp.Or(e.checkNameIsFree(name), e.Catalog.checkBoardCount()); err != nil {
		return nil, err
	}
	def := old.Clone()
	def.Name = name
	def.DeletedAt = 0
	def.Partial = false
	if def.Sharing != nil { // Its ids have tombstones.
		def.Sharing.FormerIDs = union(def.Sharing.FormerIDs, def.Sharing.GlobalIDs)
		def.Sharing.GlobalIDs = []uint64{e.randomID()}
		e.markRevived(def)
	}
	err := e.put(def)
	return e.Catalog.ByIncarnation(def.Incarnation), err
}

func (e *Edit) checkNameIsFree(name string) error {
	if e.Catalog.Get(board.KindBoard, name) != nil {
		return problem.New(problem.BoardConflict, "there is a board %q already; give another name with as", name)
	}
	return nil
}

// markRevived has the other regions' scores taken again in full, as their changes were passed over meanwhile.
func (e *Edit) markRevived(def *board.Definition) {
	def.Sharing.Revived = e.Catalog.revision + 1
	def.Sharing.Since = def.Sharing.Revived
}

func (e *Edit) purge(incarnation board.Incarnation) {
	if def := e.Catalog.ByIncarnation(incarnation); def.Deleted() != nil {
		purged := &stored.Definition{Name: def.Name, Incarnation: incarnation}
		e.record(&stored.CatalogChange{Change: &stored.CatalogChange_Purged{Purged: purged}})
	}
}
