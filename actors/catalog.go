package actors

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

var errCatalogLoading = problem.New(problem.Unavailable, "the catalog of boards is loading")

// Catalog is this node's replica of the board definitions, and the stateMachine of the catalog's slot.
// Each change publishes a new board.Catalog, so readers need no lock.
type Catalog struct {
	cfg     *Config
	replica *replica
	account *account
	shards  *Shards

	current atomic.Pointer[board.Catalog] // It is nil while the catalog is not loaded.
	waiting []*catalogChange              // Only the actor uses it.
}

// catalogChange is one request to the catalog. Its result may be read once done has been told.
type catalogChange struct {
	request *wire.CatalogRequest
	keyName string
	result  *wire.CatalogResult
	done    *sync.WaitGroup
}

// catalogChanges is the message that takes one caller's requests to the catalog's actor.
type catalogChanges []*catalogChange

// answer ends the changes. A failure that is not nil replaces their results.
func (changes catalogChanges) answer(failure *problem.Error) {
	for _, change := range changes {
		if failure != nil {
			change.result = &wire.CatalogResult{Refusal: stored.RefusalOf(failure)}
		}
		change.done.Done()
	}
}

// Current returns the catalog even during a restore. It returns nil while the catalog is not loaded.
func (c *Catalog) Current() *board.Catalog { return c.current.Load() }

// Boards returns the catalog, or an error if its boards cannot be used because it is loading or being restored.
func (c *Catalog) Boards() (*board.Catalog, error) {
	catalog, refusal := c.usable()
	return catalog, asError(refusal)
}

func (c *Catalog) usable() (*board.Catalog, *problem.Error) {
	catalog := c.Current()
	switch {
	case catalog == nil:
		return nil, errCatalogLoading
	case catalog.Restoring() != 0:
		return nil, board.ErrRestoring
	default:
		return catalog, nil
	}
}

// checkNotDeleted must follow every read of a board. The shards drop a deleted board one by one, so the
// read may have found only a part of it. A definition without an incarnation names no board, and stands for
// a read of what an entity's boards share.
func (c *Catalog) checkNotDeleted(def *board.Definition) error {
	if def.GetIncarnation() == 0 {
		return nil
	}
	catalog, refusal := c.usable()
	if refusal == nil {
		_, refusal = catalog.Current(def)
	}
	return asError(refusal)
}

// Change decides some requests in order, or refuses them if this node does not own the catalog. A deleted
// board can no longer be read when Change returns, and the shards drop it afterwards.
func (c *Catalog) Change(requests *wire.CatalogRequests) []*wire.CatalogResult {
	var done sync.WaitGroup
	done.Add(len(requests.Requests))
	changes := make(catalogChanges, len(requests.Requests))
	for i, request := range requests.Requests {
		changes[i] = &catalogChange{request: request, keyName: requests.KeyName, done: &done}
	}
	if fault := c.replica.fault.Load(); fault != nil {
		changes.answer(fault)
	} else {
		c.replica.send(changes)
	}
	done.Wait()
	results := make([]*wire.CatalogResult, len(changes))
	for i, change := range changes {
		results[i] = change.result
	}
	return results
}

func (c *Catalog) receive(delivery actor.Context) bool {
	changes, ok := delivery.Message().(catalogChanges)
	c.waiting = append(c.waiting, changes...)
	return ok
}

func (c *Catalog) propose() *proposal {
	c.replica.nextTick.Store(tickNever) // Nothing in the catalog expires.
	if len(c.waiting) == 0 {
		return nil
	}
	edit := c.Current().Edit(c.cfg.Clock.Now().UnixNano(), randomReader{c.cfg.Env})
	edit.Room = c.account
	edit.BoardBytes = c.shards.boardBytes
	decided := 0
	for ; decided < len(c.waiting) && !edit.Full(); decided++ {
		change := c.waiting[decided]
		change.result = edit.Decide(change.request, change.keyName)
	}
	return &proposal{
		payload: marshal(&edit.Batch),
		apply: func() error {
			c.publishChanges(edit.Catalog, edit.Outdated)
			return nil
		},
		answer: func(failure *problem.Error) {
			c.account.cancelReservations()
			c.answerFirst(decided, failure)
		},
	}
}

// randomReader is an Env's random numbers as an io.Reader.
type randomReader struct{ env env.Env }

func (r randomReader) Read(p []byte) (int, error) { return copy(p, r.env.RandomBytes(len(p))), nil }

func (c *Catalog) answerFirst(count int, failure *problem.Error) {
	catalogChanges(c.waiting[:count]).answer(failure)
	c.waiting = slices.Delete(c.waiting, 0, count)
}

func (c *Catalog) refuseWaiting(cause *problem.Error) { c.answerFirst(len(c.waiting), cause) }

// publishChanges shows readers the next catalog, and tells the shards which definitions it has outdated.
func (c *Catalog) publishChanges(next *board.Catalog, outdated []*board.Definition) {
	c.current.Store(next)
	c.account.setStored(next.Bytes())
	if len(outdated) > 0 {
		for _, s := range c.shards.byNumber {
			s.replica.send(boardsChanged{outdated})
		}
	}
}

// publishReplacement shows readers a catalog in which any board may differ, and has the shards compare it
// with what they hold.
func (c *Catalog) publishReplacement(next *board.Catalog) {
	c.publishChanges(next, nil)
	for _, s := range c.shards.byNumber {
		s.replica.send(catalogReplaced{})
	}
}

func (c *Catalog) replay(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	next := c.Current().Copy()
	outdated, restored, err := next.Follow(message)
	if err != nil {
		return err
	}
	if restored && next.Restoring() == 0 {
		c.publishReplacement(next)
	} else {
		c.publishChanges(next, outdated)
	}
	return nil
}

func (c *Catalog) load(ctx context.Context, salvage bool) error {
	catalog, err := journal.Recover(ctx, c.replica.log, board.NewCatalog)
	if salvage && journal.IsDamage(err) {
		err = salvageLog(ctx, c.replica, err, catalogSnapshot(catalog))
	}
	if err != nil {
		return err
	}
	c.publishReplacement(catalog)
	return nil
}

func (c *Catalog) unload() {
	c.current.Store(nil)
	c.account.setStored(0)
}

func (c *Catalog) checkRestore() error {
	if catalog := c.Current(); catalog.Restoring() == 0 && !catalog.AllAdopted() {
		return problem.New(problem.BoardConflict, "the region has %d boards; restore into an empty one", catalog.Len())
	}
	return nil
}

func (c *Catalog) snapshot() snapshot { return catalogSnapshot(c.Current()) }

// catalogSnapshot has nothing to release, because a published catalog never changes.
func catalogSnapshot(catalog *board.Catalog) snapshot {
	return snapshot{save: catalog.Save, release: func() {}}
}

func (c *Catalog) size() (bytes, ownEntries uint64) { return uint64(c.account.stored.Load()), 0 }

func (*Catalog) becameOwner() {}

func (*Catalog) wantsMoreJobs() bool { return false }
