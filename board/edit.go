package board

import (
	"cmp"
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const keyBytes = 16

// Edit works out one batch of changes on a copy of a catalog.
type Edit struct {
	*Catalog
	Batch stored.CatalogBatch
	// Outdated are the definitions that it has replaced or deleted.
	Outdated []*Definition
	// Room has no limit, and BoardBytes knows of no scores, unless the caller sets them.
	Room       Room
	BoardBytes func(Incarnation) int

	now                   int64
	random                io.Reader
	keyName, origin, verb string // of the request being decided
	bytes                 int
}

// Edit starts a batch at a time, in Unix nanoseconds. random must never fail.
func (c *Catalog) Edit(now int64, random io.Reader) *Edit {
	return &Edit{Catalog: c.Copy(), now: now, random: random, Room: unlimited{}, BoardBytes: func(Incarnation) int { return 0 }}
}

// Full reports that the batch must be appended before anything more is decided.
func (e *Edit) Full() bool { return e.bytes >= draftBytes/2 }

// Decide answers a request.
func (e *Edit) Decide(r *wire.CatalogRequest, keyName string) *wire.CatalogResult {
	if e.restoring != 0 {
		return &wire.CatalogResult{Refusal: stored.RefusalOf(ErrRestoring)}
	}
	e.keyName, e.origin, e.verb = keyName, r.Origin, ""
	var name string
	var err error
	revision := e.revision
	switch kind := r.Request.(type) {
	case *wire.CatalogRequest_Define:
		e.verb = "define"
		name, err = kind.Define.Name, e.define(kind.Define)
	case *wire.CatalogRequest_Ensure:
		e.verb = "define"
		name, err = kind.Ensure, e.ensure(kind.Ensure)
	case *wire.CatalogRequest_Delete:
		e.verb = "delete"
		name, err = kind.Delete, e.delete(kind.Delete)
	case *wire.CatalogRequest_Adopt:
		e.verb = "define"
		if next := e.adoption(kind.Adopt); next != nil {
			err = e.set(next)
		}
	case *wire.CatalogRequest_Bury:
		e.verb = "delete"
		e.bury(kind.Bury)
	case *wire.CatalogRequest_Close:
		e.verb = "close"
		name, err = kind.Close.Name, e.close(kind.Close)
	case *wire.CatalogRequest_Replace:
		e.verb = "replace"
		name, err = kind.Replace.Name, e.replace(kind.Replace)
	case *wire.CatalogRequest_Rewind:
		e.verb = "reopen"
		name, err = e.ByIncarnation(kind.Rewind).GetName(), e.rewind(kind.Rewind)
	case *wire.CatalogRequest_Post:
		e.post(kind.Post)
	case *wire.CatalogRequest_Report:
		e.make(&stored.CatalogChange{Change: &stored.CatalogChange_Reported{Reported: kind.Report}})
	default:
		err = problem.New(problem.Unavailable, "the catalog's owner runs an older release, and does not know this request")
	}
	def := e.Get(name)
	return &wire.CatalogResult{Definition: def, Created: def.GetCreated() > revision, Refusal: stored.RefusalOf(err)}
}

func (e *Edit) make(change *stored.CatalogChange) {
	change.Revision, change.Time, change.KeyName, change.Origin, change.Verb = e.revision+1, e.now, e.keyName, e.origin, e.verb
	e.Batch.Changes, e.bytes = append(e.Batch.Changes, change), e.bytes+proto.Size(change)+4
	if old := e.Apply(change); old != nil {
		e.Outdated = append(e.Outdated, old)
	}
}

func (e *Edit) randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = io.ReadFull(e.random, data)
	return data
}

// randomID is odd, and so never 0.
func (e *Edit) randomID() uint64 { return binary.LittleEndian.Uint64(e.randomBytes(8)) | 1 }

// withRules returns the definition that old, which may be nil, would have under other rules.
func withRules(old, rules *Definition) *Definition {
	d := proto.CloneOf(rules)
	d.Incarnation, d.Created, d.Version, d.Sharing = old.GetIncarnation(), old.GetCreated(), old.GetVersion(), proto.CloneOf(old.GetSharing())
	d.Revision, d.Seasons, d.Key, d.Replacement = old.GetRevision(), proto.CloneOf(old.GetSeasons()), old.GetKey(), old.GetReplacement()
	return d
}

// Redefine returns the definition that a board would have under some rules, or why it cannot have them. It returns
// the present one if they change nothing. now is in Unix nanoseconds.
func (c *Catalog) Redefine(rules *Definition, now int64) (*Definition, error) {
	old := c.Get(rules.Name)
	d := withRules(old, rules)
	if old == nil {
		return d, c.checkBoardCount()
	}
	field := reinterpreted(old, d)
	if field != "" && d.Counter != nil {
		return nil, problem.New(problem.BoardConflict,
			"counter %q cannot change %s; delete it first", d.Name[len(CounterPrefix):], field)
	}
	if field != "" {
		return nil, problem.New(problem.BoardConflict,
			"changing %s would reinterpret the scores of board %q; repeat its value, or delete the board first",
			field, d.Name)
	}
	if err := changeEntity(old, d, now); err != nil {
		return nil, err
	}
	if proto.Equal(withoutIgnoredFields(old), withoutIgnoredFields(d)) {
		return old, nil
	}
	return d, nil
}

func (c *Catalog) checkBoardCount() error {
	if c.Len() >= MaxBoards {
		return problem.New(problem.LimitReached, "the region has its limit of %d boards; delete some", MaxBoards)
	}
	return nil
}

func (e *Edit) define(rules *Definition) error {
	old := e.Get(rules.Name)
	d, err := e.Redefine(rules, e.now)
	if err != nil || d == old {
		return err
	}
	if err := e.takeRoom(old, d); err != nil {
		return err
	}
	if d.Global != stored.Merge_MERGE_NONE {
		if d.Sharing == nil {
			d.Sharing = &stored.Sharing{Families: []uint64{e.randomID()}, Key: e.randomBytes(keyBytes)}
		}
		d.Sharing.Changed = max(e.now, d.Sharing.Changed+1)
	}
	return e.set(d)
}

// set makes d the next version of its board, or else a new board.
func (e *Edit) set(d *Definition) error {
	revision := e.revision + 1
	if d.Incarnation == 0 {
		if err := e.checkBoardCount(); err != nil {
			return err
		}
		d.Incarnation, d.Created, d.Key = e.randomID(), revision, e.randomBytes(keyBytes)
	}
	if d.Version++; d.Sharing != nil {
		d.Sharing.Since, d.Revision = cmp.Or(d.Sharing.Since, revision), revision
	}
	if d.Periods != nil {
		d.Revision, d.Seasons = revision, cmp.Or(d.Seasons, new(stored.Seasons))
		d.Seasons.Began = cmp.Or(d.Seasons.Began, e.now)
	}
	e.make(&stored.CatalogChange{Change: &stored.CatalogChange_Defined{Defined: d}})
	return nil
}

// ensure is what a write to a board does to the catalog.
func (e *Edit) ensure(name string) error {
	if e.Get(name) != nil {
		return nil
	}
	if _, ok := e.deleted.Get(name); ok {
		return e.notFound(name)
	}
	return e.define(Default(name))
}

func (e *Edit) delete(name string) error {
	d := e.Get(name)
	if d == nil {
		return e.notFound(name)
	}
	e.make(&stored.CatalogChange{Change: &stored.CatalogChange_Deleted{Deleted: name}})
	e.bury(&stored.Tombstone{Name: name, Families: d.Sharing.GetFamilies()})
	return nil
}
