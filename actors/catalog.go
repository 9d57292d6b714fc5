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
	request *pb.CatalogRequest
	keyName string
	result  *pb.CatalogResult
	done    *sync.WaitGroup
}

// Catalog returns this node's copy of the boards, or nil while it has none.
func (n *Node) Catalog() *board.Catalog { return n.catalog.current.Load() }

// Boards is Catalog for those who would use the boards.
func (n *Node) Boards() (*board.Catalog, error) {
	c, refusal := n.usableCatalog()
	return c, asError(refusal)
}

func (n *Node) usableCatalog() (*board.Catalog, *problem.Error) {
	switch c := n.Catalog(); {
	case c == nil:
		return nil, errCatalogLoading
	case c.Restoring() != 0:
		return nil, board.ErrRestoring
	default:
		return c, nil
	}
}

// Change has the catalog's owner decide some requests, in order. A deleted board can no longer be
// read, and the shards drop it next.
func (n *Node) Change(requests *pb.CatalogRequests) []*pb.CatalogResult {
	var done sync.WaitGroup
	done.Add(len(requests.Requests))
	c, changes, results := n.catalog, make([]*change, len(requests.Requests)), make([]*pb.CatalogResult, len(requests.Requests))
	for i, request := range requests.Requests {
		results[i] = new(pb.CatalogResult)
		changes[i] = &change{request, requests.KeyName, results[i], &done}
	}
	if refusal := c.fault.Load(); refusal != nil {
		answerChanges(changes, refusal)
	} else if refusal := n.Admit(len(changes)); refusal != nil {
		answerChanges(changes, refusal)
	} else {
		defer n.Dismiss(len(changes))
		c.send(enqueue(func() { c.waiting = append(c.waiting, changes...) }))
	}
	done.Wait()
	return results
}

func newIncarnation() board.Incarnation { return rand.Uint64() | 1 }

func answerChanges(changes []*change, failure *problem.Error) {
	for _, ch := range changes {
		if failure != nil {
			ch.result.Definition, ch.result.Refusal = nil, pb.RefusalOf(failure)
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
		name, decided, err := next.Decide(ch.request, newIncarnation())
		ch.result.Created, ch.result.Refusal = next.Get(name) == nil, pb.RefusalOf(err)
		if decided != nil {
			decided.Time, decided.KeyName = now.UnixNano(), ch.keyName
			batch.Changes = append(batch.Changes, decided)
			if def := next.Apply(decided); def != nil {
				deleted = append(deleted, def.Incarnation)
			}
		}
		ch.result.Definition = next.Get(name)
	}
	return &proposal{
		payload: marshal(&batch),
		apply: func() error {
			c.publish(next, deleted, false)
			return nil
		},
		answer: func(failure *problem.Error) { c.answerFirst(n, failure) },
	}
}

// publish shows readers a catalog, and tells the shards which boards to drop, or to look for themselves.
func (c *catalog) publish(next *board.Catalog, deleted []board.Incarnation, sweep bool) {
	c.current.Store(next)
	for _, s := range c.node.shards {
		if sweep {
			s.send(enqueue(s.sweep))
		} else if len(deleted) > 0 {
			s.drop(deleted)
		}
	}
}

func (c *catalog) replay(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	next := c.current.Load().Copy()
	deleted, restored, err := next.Follow(message)
	if err == nil {
		c.publish(next, deleted, restored && next.Restoring() == 0)
	}
	return err
}

func (*catalog) owned() {}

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
		c.publish(data, nil, true)
	}
	return err
}

func (c *catalog) withdraw() { c.current.Store(nil) }

func (c *catalog) snapshot() (journal.SaveFunc, func()) { return c.current.Load().Save, func() {} }
