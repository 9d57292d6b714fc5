package actors

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

var errCatalogLoading = problem.New(problem.Unavailable, "the catalog of boards is loading")

// catalog is the actor that owns the board definitions.
type catalog struct {
	keeper
	current atomic.Pointer[board.Catalog] // nil while it cannot be read
	waiting []*change
}

// change is one request to the catalog.
type change struct {
	request *wire.CatalogRequest
	keyName string
	result  **wire.CatalogResult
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
func (n *Node) Change(requests *wire.CatalogRequests) []*wire.CatalogResult {
	var done sync.WaitGroup
	done.Add(len(requests.Requests))
	c, changes, results := n.catalog, make([]*change, len(requests.Requests)), make([]*wire.CatalogResult, len(requests.Requests))
	for i, request := range requests.Requests {
		changes[i] = &change{request, requests.KeyName, &results[i], &done}
	}
	if refusal := c.fault.Load(); refusal != nil {
		answerChanges(changes, refusal)
	} else {
		c.send(enqueue(func() { c.waiting = append(c.waiting, changes...) }))
	}
	done.Wait()
	return results
}

func answerChanges(changes []*change, failure *problem.Error) {
	for _, ch := range changes {
		if failure != nil {
			*ch.result = &wire.CatalogResult{Refusal: stored.RefusalOf(failure)}
		}
		ch.done.Done()
	}
}

func (c *catalog) propose() *proposal {
	c.due.Store(math.MaxInt64)
	if len(c.waiting) == 0 {
		return nil
	}
	edit, n := c.current.Load().Edit(c.node.cfg.Clock.Now().UnixNano(), rand.Reader), 0
	edit.Room, edit.BoardBytes = &c.account, c.node.boardBytes
	for ; n < len(c.waiting) && !edit.Full(); n++ {
		*c.waiting[n].result = edit.Decide(c.waiting[n].request, c.waiting[n].keyName)
	}
	return &proposal{
		payload: marshal(&edit.Batch),
		apply: func() error {
			c.publish(edit.Catalog, edit.Outdated, false)
			return nil
		},
		answer: func(failure *problem.Error) {
			c.account.cancel()
			c.answerFirst(n, failure)
		},
	}
}

// publish shows readers a catalog, and tells the shards which boards have changed, or to look for themselves.
func (c *catalog) publish(next *board.Catalog, outdated []*board.Definition, sweep bool) {
	c.current.Store(next)
	c.account.settle(next.Bytes())
	for _, s := range c.node.shards {
		if sweep {
			s.send(enqueue(s.sweep))
		} else if len(outdated) > 0 {
			s.send(enqueue(func() { s.review(slices.Values(outdated)) }))
		}
	}
}

func (c *catalog) replay(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	next := c.current.Load().Copy()
	outdated, restored, err := next.Follow(message)
	if err == nil {
		c.publish(next, outdated, restored && next.Restoring() == 0)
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

func (c *catalog) gathers() bool { return false }

func (c *catalog) withdraw() {
	c.current.Store(nil)
	c.account.settle(0)
}

func (c *catalog) snapshot() (journal.SaveFunc, func()) { return c.current.Load().Save, func() {} }
