package actors

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
)

// changesPerBatch keeps a catalog batch under the journal's limit: a change is under 500 bytes.
const changesPerBatch = 2000

var errCatalogLoading = problem.New(problem.Unavailable, "the catalog of boards is loading")

// catalog is the actor that owns the board definitions.
type catalog struct {
	keeper
	current atomic.Pointer[board.Catalog] // nil while it cannot be read
	waiting []*change
}

// change is one request to the catalog.
type change struct {
	name, keyName string
	decide        func(*board.Catalog) (*pb.CatalogChange, error)
	done          *sync.WaitGroup

	before, after *board.Definition
	err           error
}

// Catalog returns the boards as they are now, or nil while they are loading.
func (n *Node) Catalog() *board.Catalog { return n.catalog.current.Load() }

// Board returns a board's definition.
func (n *Node) Board(name string) (*board.Definition, error) {
	c := n.Catalog()
	if c == nil {
		return nil, errCatalogLoading
	}
	if def := c.Get(name); def != nil {
		return def, nil
	}
	return nil, c.NotFound(name)
}

// Define creates a board or replaces its rules.
func (n *Node) Define(rules *board.Definition, keyName string) (def *board.Definition, created bool, err error) {
	ch := &change{name: rules.Name, keyName: keyName, decide: func(c *board.Catalog) (*pb.CatalogChange, error) {
		return c.Define(rules, newIncarnation())
	}}
	n.catalog.submit(ch)
	return ch.after, ch.before == nil, ch.err
}

// DeleteBoard removes a board. Its scores can no longer be read, and the shards drop them next.
func (n *Node) DeleteBoard(name, keyName string) error {
	ch := &change{name: name, keyName: keyName, decide: func(c *board.Catalog) (*pb.CatalogChange, error) {
		return c.Delete(name)
	}}
	n.catalog.submit(ch)
	return ch.err
}

// Ensure creates the boards that a first write names. Each gets a definition or an error.
func (n *Node) Ensure(names []string, keyName string) ([]*board.Definition, []error) {
	changes := make([]*change, len(names))
	for i, name := range names {
		changes[i] = &change{name: name, keyName: keyName, decide: func(c *board.Catalog) (*pb.CatalogChange, error) {
			return c.Ensure(name, newIncarnation())
		}}
	}
	n.catalog.submit(changes...)
	defs, errs := make([]*board.Definition, len(names)), make([]error, len(names))
	for i, ch := range changes {
		defs[i], errs[i] = ch.after, ch.err
	}
	return defs, errs
}

func newIncarnation() board.Incarnation { return rand.Uint64() | 1 }

func (c *catalog) submit(changes ...*change) {
	var done sync.WaitGroup
	done.Add(len(changes))
	for _, ch := range changes {
		ch.done = &done
	}
	if refusal := c.fault.Load(); refusal != nil {
		answerChanges(changes, refusal)
	} else if refusal := c.node.admit(len(changes)); refusal != nil {
		answerChanges(changes, refusal)
	} else {
		defer c.node.waiting.Add(-int64(len(changes)))
		c.send(enqueue(func() { c.waiting = append(c.waiting, changes...) }))
	}
	done.Wait()
}

func answerChanges(changes []*change, failure *problem.Error) {
	for _, ch := range changes {
		if failure != nil {
			ch.after, ch.err = nil, failure
		}
		ch.done.Done()
	}
}

func (c *catalog) propose(now time.Time) *proposal {
	c.due.Store(math.MaxInt64)
	n := min(len(c.waiting), changesPerBatch)
	if n == 0 {
		return nil
	}
	next := c.current.Load().Copy()
	var batch pb.CatalogBatch
	var deleted []board.Incarnation
	for _, ch := range c.waiting[:n] {
		var decided *pb.CatalogChange
		ch.before = next.Get(ch.name)
		if decided, ch.err = ch.decide(next); decided != nil {
			decided.Time, decided.KeyName = now.UnixNano(), ch.keyName
			batch.Changes = append(batch.Changes, decided)
			if def := next.Apply(decided); def != nil {
				deleted = append(deleted, def.Incarnation)
			}
		}
		ch.after = next.Get(ch.name)
	}
	p := &proposal{
		apply: func() error {
			c.current.Store(next)
			if len(deleted) > 0 {
				for _, s := range c.node.shards {
					s.drop(deleted)
				}
			}
			return nil
		},
		answer: func(failure *problem.Error) { c.answerFirst(n, failure) },
	}
	if len(batch.Changes) > 0 {
		p.payload = marshal(&batch)
	}
	return p
}

func (c *catalog) answerFirst(n int, failure *problem.Error) {
	answerChanges(c.waiting[:n], failure)
	c.waiting = slices.Delete(c.waiting, 0, n)
}

func (c *catalog) refuse(cause *problem.Error) { c.answerFirst(len(c.waiting), cause) }

func (c *catalog) rebuild(ctx context.Context, salvage bool) error {
	data, err := journal.Recover(ctx, c.log, board.NewCatalog)
	if err != nil && salvage {
		err = c.salvage(ctx, err, func() (journal.SaveFunc, func()) { return data.Save, func() {} })
	}
	if err == nil {
		c.current.Store(data)
	}
	return err
}

func (c *catalog) withdraw() { c.current.Store(nil) }

func (c *catalog) snapshot() (journal.SaveFunc, func()) { return c.current.Load().Save, func() {} }
