package board

import (
	"fmt"
	"iter"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/problem"
)

// Limits of the catalog. Beyond MaxDeletedNames the oldest deletion is forgotten, and a first
// write can create that board again.
const (
	MaxBoards       = 1_000_000
	MaxDeletedNames = 1_000_000
)

// Catalog is a region's board definitions. Its owner changes a Copy and then publishes that, so
// readers need no lock.
type Catalog struct {
	revision  uint64
	restoring uint64
	live      *btree.Map[string, *Definition]
	deleted   *btree.Map[string, uint64] // name → revision
	deletions *btree.Map[uint64, *pb.CatalogChange]
}

// NewCatalog returns an empty catalog.
func NewCatalog() *Catalog {
	return &Catalog{
		live:      new(btree.Map[string, *Definition]),
		deleted:   new(btree.Map[string, uint64]),
		deletions: new(btree.Map[uint64, *pb.CatalogChange]),
	}
}

// Copy takes constant time. It may run beside reads, but not beside another Copy.
func (c *Catalog) Copy() *Catalog {
	return &Catalog{c.revision, c.restoring, c.live.Copy(), c.deleted.Copy(), c.deletions.Copy()}
}

// Len is the number of boards.
func (c *Catalog) Len() int { return c.live.Len() }

// Restoring is the id of a restore that has begun and not ended, or 0.
func (c *Catalog) Restoring() uint64 { return c.restoring }

// Get returns a board's definition, or nil.
func (c *Catalog) Get(name string) *Definition {
	d, _ := c.live.Get(name)
	return d
}

// After yields the definitions in order of name, starting after the given one.
func (c *Catalog) After(name string) iter.Seq[*Definition] {
	return func(yield func(*Definition) bool) {
		c.live.Ascend(name, func(at string, d *Definition) bool { return at == name || yield(d) })
	}
}

// Current returns the newest known version of d, or a refusal if its incarnation is known to be
// deleted. A catalog that has not yet seen the creation knows nothing of it. Nil stays nil.
func (c *Catalog) Current(d *Definition) (*Definition, *problem.Error) {
	if d == nil || c.revision < d.Created {
		return d, nil
	}
	switch known := c.Get(d.Name); {
	case known.GetIncarnation() != d.Incarnation:
		return nil, problem.New(problem.BoardNotFound, "board %q was deleted", d.Name)
	case known.Version > d.Version:
		return known, nil
	}
	return d, nil
}

// Find is Get, with the reason if there is no such board.
func (c *Catalog) Find(name string) (*Definition, error) {
	if d := c.Get(name); d != nil {
		return d, nil
	}
	return nil, c.notFound(name)
}

func (c *Catalog) notFound(name string) *problem.Error {
	if _, ok := c.deleted.Get(name); ok {
		return problem.New(problem.BoardNotFound, "board %q was deleted; define it with PUT to use the name again", name)
	}
	return problem.New(problem.BoardNotFound, "there is no board %q", name)
}

// Define decides how to make rules the board's definition; a new board takes the given
// incarnation. The change is nil if there is nothing to do.
func (c *Catalog) Define(rules *Definition, incarnation Incarnation) (*pb.CatalogChange, error) {
	d := proto.CloneOf(rules)
	if old := c.Get(d.Name); old == nil {
		if c.Len() >= MaxBoards {
			return nil, problem.New(problem.LimitReached, "the region has its limit of %d boards; delete some", MaxBoards)
		}
		d.Incarnation, d.Created, d.Version = incarnation, c.revision+1, 1
	} else {
		if field := reinterpreted(old, d); field != "" {
			return nil, problem.New(problem.BoardConflict,
				"changing %s would reinterpret the scores of board %q; repeat its value, or delete the board first", field, d.Name)
		}
		d.Incarnation, d.Created, d.Version = old.Incarnation, old.Created, old.Version
		if proto.Equal(old, d) {
			return nil, nil
		}
		d.Version++
	}
	return &pb.CatalogChange{Revision: c.revision + 1, Change: &pb.CatalogChange_Defined{Defined: d}}, nil
}

// Ensure decides what a write to a board does to the catalog.
func (c *Catalog) Ensure(name string, incarnation Incarnation) (*pb.CatalogChange, error) {
	if c.Get(name) != nil {
		return nil, nil
	}
	if _, ok := c.deleted.Get(name); ok {
		return nil, c.notFound(name)
	}
	return c.Define(Default(name), incarnation)
}

// Delete decides a board's deletion.
func (c *Catalog) Delete(name string) (*pb.CatalogChange, error) {
	if c.Get(name) == nil {
		return nil, c.notFound(name)
	}
	return &pb.CatalogChange{Revision: c.revision + 1, Change: &pb.CatalogChange_Deleted{Deleted: name}}, nil
}

// Apply makes a change, and returns the definition that it deleted, if any.
func (c *Catalog) Apply(change *pb.CatalogChange) (deleted *Definition) {
	c.revision = change.Revision
	if d := change.GetDefined(); d != nil {
		c.live.Set(d.Name, d)
		if revision, ok := c.deleted.Delete(d.Name); ok {
			c.deletions.Delete(revision)
		}
		return nil
	}
	deleted, _ = c.live.Delete(change.GetDeleted())
	c.deleted.Set(change.GetDeleted(), change.Revision)
	c.deletions.Set(change.Revision, change)
	if c.deletions.Len() > MaxDeletedNames {
		_, oldest, _ := c.deletions.PopMin()
		c.deleted.Delete(oldest.GetDeleted())
	}
	return deleted
}

// Save writes the catalog as checkpoint sections.
func (c *Catalog) Save(write func(section []byte) error) error {
	w := sectionWriter{write: write}
	add := func(change *pb.CatalogChange) bool {
		return w.add(&pb.Part{Kind: &pb.Part_Change{Change: change}})
	}
	c.live.Scan(func(_ string, d *Definition) bool {
		return add(&pb.CatalogChange{Change: &pb.CatalogChange_Defined{Defined: d}})
	})
	c.deletions.Scan(func(_ uint64, change *pb.CatalogChange) bool { return add(change) })
	w.add(&pb.Part{Kind: &pb.Part_Revision{Revision: c.revision}})
	if c.restoring != 0 {
		w.add(&pb.Part{Kind: &pb.Part_RestoreUnderWay{RestoreUnderWay: c.restoring}})
	}
	return w.flush()
}

// Load takes the next section of a checkpoint.
func (c *Catalog) Load(section []byte) error {
	return eachPart(section, func(part *pb.Part) error {
		switch kind := part.Kind.(type) {
		case *pb.Part_Change:
			c.Apply(kind.Change)
		case *pb.Part_Revision:
			c.revision = kind.Revision
		case *pb.Part_RestoreUnderWay:
			c.restoring = kind.RestoreUnderWay
		default:
			return fmt.Errorf("a catalog checkpoint has a part of unknown kind %T", kind)
		}
		return nil
	})
}

// Replay applies one message of the catalog's journal.
func (c *Catalog) Replay(message []byte) error {
	_, _, err := c.Follow(message)
	return err
}

// Follow is Replay, and tells which boards were deleted, or that a restore may have deleted any.
func (c *Catalog) Follow(message []byte) (deleted []Incarnation, restored bool, _ error) {
	var batch pb.CatalogBatch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return nil, false, err
	}
	if batch.Restore != nil {
		err := restore(c, batch.Restore, NewCatalog)
		c.restoring = batch.Restore.UnderWay
		return nil, true, err
	}
	for _, change := range batch.Changes {
		if def := c.Apply(change); def != nil {
			deleted = append(deleted, def.Incarnation)
		}
	}
	return deleted, false, nil
}

// Decide answers a request. The change is nil if there is nothing to do.
func (c *Catalog) Decide(r *pb.CatalogRequest, incarnation Incarnation) (name string, _ *pb.CatalogChange, _ error) {
	var change *pb.CatalogChange
	var err error
	switch kind := r.Request.(type) {
	case *pb.CatalogRequest_Define:
		name = kind.Define.Name
		change, err = c.Define(kind.Define, incarnation)
	case *pb.CatalogRequest_Ensure:
		name = kind.Ensure
		change, err = c.Ensure(name, incarnation)
	default:
		name = r.GetDelete()
		change, err = c.Delete(name)
	}
	if c.restoring != 0 {
		return name, nil, ErrRestoring
	}
	return name, change, err
}
