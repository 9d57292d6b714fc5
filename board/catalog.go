package board

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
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
	revision uint64
	// The ids of the restore under way, and of the last one.
	restoring, restored uint64

	live          *btree.Map[string, *Definition]
	byIncarnation *btree.Map[Incarnation, *Definition]
	deleted       *btree.Map[string, uint64] // name → revision
	deletions     *btree.Map[uint64, *stored.CatalogChange]

	// What other regions are told, by revision: each global board as it is now, and the tombstones.
	globals    *btree.Map[uint64, *Definition]
	tombstones *btree.Map[uint64, *stored.CatalogChange]
	buried     *btree.Map[uint64, struct{}] // by family

	seasonal *btree.Map[uint64, *Definition] // by revision
	ledgers  *btree.Map[Incarnation, *stored.Ledger]
	finals   *btree.Map[string, *stored.Final]    // by finalKey
	former   *btree.Map[Incarnation, *Definition] // names the deleted boards in the audit trail
	report   *stored.Report

	lastEntityChange int64
	definitionBytes  int // of the live ones
}

// NewCatalog returns an empty catalog.
func NewCatalog() *Catalog {
	return &Catalog{
		live: new(btree.Map[string, *Definition]), byIncarnation: new(btree.Map[Incarnation, *Definition]),
		deleted: new(btree.Map[string, uint64]), deletions: new(btree.Map[uint64, *stored.CatalogChange]),
		globals: new(btree.Map[uint64, *Definition]), tombstones: new(btree.Map[uint64, *stored.CatalogChange]), buried: new(btree.Map[uint64, struct{}]),
		seasonal: new(btree.Map[uint64, *Definition]), ledgers: new(btree.Map[Incarnation, *stored.Ledger]), finals: new(btree.Map[string, *stored.Final]),
		former: new(btree.Map[Incarnation, *Definition]),
	}
}

// Copy takes constant time. It may run beside reads, but not beside another Copy.
func (c *Catalog) Copy() *Catalog {
	next := *c
	next.live, next.byIncarnation, next.deleted, next.deletions = c.live.Copy(), c.byIncarnation.Copy(), c.deleted.Copy(), c.deletions.Copy()
	next.globals, next.tombstones, next.buried = c.globals.Copy(), c.tombstones.Copy(), c.buried.Copy()
	next.seasonal, next.ledgers, next.finals, next.former = c.seasonal.Copy(), c.ledgers.Copy(), c.finals.Copy(), c.former.Copy()
	return &next
}

// Revision counts the changes. It can go back only with a restore, which changes Restored.
func (c *Catalog) Revision() uint64 { return c.revision }

// Restored is the id of the last restore, or 0.
func (c *Catalog) Restored() uint64 { return c.restored }

// ByIncarnation returns a board's definition, or nil.
func (c *Catalog) ByIncarnation(incarnation Incarnation) *Definition {
	d, _ := c.byIncarnation.Get(incarnation)
	return d
}

// Named is ByIncarnation, and gives of a deleted board what it takes to describe its events.
func (c *Catalog) Named(incarnation Incarnation) *Definition {
	former, _ := c.former.Get(incarnation)
	return cmp.Or(c.ByIncarnation(incarnation), former)
}

// Deleted counts the boards that have been.
func (c *Catalog) Deleted() int { return c.former.Len() }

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
	case known.GetIncarnation() != d.Incarnation && d.Counter != nil:
		return nil, c.notFound(d.Name)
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
	if counter, ok := strings.CutPrefix(name, CounterPrefix); ok {
		return problem.New(problem.CounterNotFound, "there is no counter %q; define it with PUT", counter)
	}
	if _, ok := c.deleted.Get(name); ok {
		return problem.New(problem.BoardNotFound, "board %q was deleted; define it with PUT to use the name again", name)
	}
	return problem.New(problem.BoardNotFound, "there is no board %q", name)
}

// Apply makes a change, and returns the definition that it replaced or deleted, if any.
func (c *Catalog) Apply(change *stored.CatalogChange) (old *Definition) {
	c.revision = change.Revision
	switch kind := change.Change.(type) {
	case *stored.CatalogChange_Defined:
		d := kind.Defined
		old = c.remove(d.Name)
		c.live.Set(d.Name, d)
		c.definitionBytes += bytesOfDefinition(d)
		c.lastEntityChange = max(c.lastEntityChange, d.EntitySince)
		if c.byIncarnation.Set(d.Incarnation, d); d.Sharing != nil {
			c.globals.Set(d.Revision, d)
		}
		if d.Periods != nil {
			c.seasonal.Set(d.Revision, d)
		}
		if revision, ok := c.deleted.Delete(d.Name); ok {
			c.deletions.Delete(revision)
		}
	case *stored.CatalogChange_Deleted:
		if old = c.remove(kind.Deleted); old != nil {
			c.ledgers.Delete(old.Incarnation)
			c.dropFinals(old.Incarnation, maxPeriod)
			c.former.Set(old.Incarnation, &Definition{
				Name: old.Name, Incarnation: old.Incarnation, Decimals: old.Decimals, Periods: old.Periods,
				Entity: old.Entity, EntitySince: old.EntitySince,
			})
			if c.former.Len() > MaxDeletedNames {
				c.former.PopMin()
			}
		}
		c.deleted.Set(kind.Deleted, change.Revision)
		if c.deletions.Set(change.Revision, change); c.deletions.Len() > MaxDeletedNames {
			_, oldest, _ := c.deletions.PopMin()
			c.deleted.Delete(oldest.GetDeleted())
		}
	case *stored.CatalogChange_Buried:
		c.applyTombstone(change)
	case *stored.CatalogChange_Posted:
		c.applyPosting(kind.Posted)
	case *stored.CatalogChange_Reported:
		c.report = kind.Reported
	}
	return old
}

func (c *Catalog) remove(name string) *Definition {
	old, ok := c.live.Delete(name)
	if ok {
		c.definitionBytes -= bytesOfDefinition(old)
		c.byIncarnation.Delete(old.Incarnation)
		c.globals.Delete(old.Revision)
		c.seasonal.Delete(old.Revision)
	}
	return old
}

// Save writes the catalog as checkpoint sections.
func (c *Catalog) Save(write func(section []byte) error) error {
	w := sectionWriter{write: write}
	add := func(change *stored.CatalogChange) bool {
		return w.add(&stored.Part{Kind: &stored.Part_Change{Change: change}})
	}
	c.live.Scan(func(_ string, d *Definition) bool {
		return add(&stored.CatalogChange{Change: &stored.CatalogChange_Defined{Defined: d}})
	})
	c.deletions.Scan(func(_ uint64, change *stored.CatalogChange) bool { return add(change) })
	c.tombstones.Scan(func(_ uint64, change *stored.CatalogChange) bool { return add(change) })
	post := func(p *stored.Posting) bool {
		return add(&stored.CatalogChange{Change: &stored.CatalogChange_Posted{Posted: p}})
	}
	c.ledgers.Scan(func(_ Incarnation, l *stored.Ledger) bool { return post(&stored.Posting{Ledger: l}) })
	c.finals.Scan(func(_ string, f *stored.Final) bool { return post(&stored.Posting{Finals: []*stored.Final{f}}) })
	c.former.Scan(func(_ Incarnation, d *Definition) bool {
		return w.add(&stored.Part{Kind: &stored.Part_Former{Former: d}})
	})
	if c.report != nil {
		add(&stored.CatalogChange{Change: &stored.CatalogChange_Reported{Reported: c.report}})
	}
	w.add(&stored.Part{Kind: &stored.Part_Revision{Revision: c.revision}})
	if c.restoring != 0 {
		w.add(&stored.Part{Kind: &stored.Part_RestoreUnderWay{RestoreUnderWay: c.restoring}})
	}
	if c.restored != 0 {
		w.add(&stored.Part{Kind: &stored.Part_Restored{Restored: c.restored}})
	}
	return w.flush()
}

// Load takes the next section of a checkpoint.
func (c *Catalog) Load(section []byte) error {
	return eachPart(section, func(part *stored.Part) error {
		switch kind := part.Kind.(type) {
		case *stored.Part_Change:
			c.Apply(kind.Change)
		case *stored.Part_Revision:
			c.revision = kind.Revision
		case *stored.Part_RestoreUnderWay:
			c.restoring = kind.RestoreUnderWay
		case *stored.Part_Former:
			c.former.Set(kind.Former.Incarnation, kind.Former)
			c.lastEntityChange = max(c.lastEntityChange, kind.Former.EntitySince)
		case *stored.Part_Restored:
			c.restored = kind.Restored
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

// Follow is Replay, and tells which definitions were replaced or deleted, or that a restore may
// have changed any.
func (c *Catalog) Follow(message []byte) (outdated []*Definition, restored bool, _ error) {
	var batch stored.CatalogBatch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return nil, false, err
	}
	if batch.Restore != nil {
		id := cmp.Or(batch.Restore.UnderWay, c.restoring)
		err := restore(c, batch.Restore, NewCatalog)
		c.restoring, c.restored = batch.Restore.UnderWay, id
		return nil, true, err
	}
	for _, change := range batch.Changes {
		if def := c.Apply(change); def != nil {
			outdated = append(outdated, def)
		}
	}
	return outdated, false, nil
}
