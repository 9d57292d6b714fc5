package actors

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
)

var errCatalogLoading = problem.New(problem.Unavailable, "the catalog of boards is loading")

// Catalog is this node's replica of the board definitions, and the stateMachine of the catalog's slot.
// Each change publishes a new catalog.Catalog, so readers need no lock.
type Catalog struct {
	cfg     *Config
	slot    *slotActor
	account *account
	shards  *Shards

	current atomic.Pointer[catalog.Catalog] // It is nil until the catalog is first loaded.
	// sequence is that of the last message that current includes. It is stored after current.
	sequence atomic.Uint64
	waiting  []*catalogChange // Only the actor uses it.
}

// catalogChange is one request to the catalog. Its result may be read once done has been told.
type catalogChange struct {
	request catalog.Request
	keyName string
	result  catalog.Result
	done    *sync.WaitGroup
}

// catalogChanges is the message that takes one caller's requests to the catalog's actor.
type catalogChanges []*catalogChange

// answer ends the changes. A failure that is not nil replaces their results.
func (changes catalogChanges) answer(failure *problem.Error) {
	for _, change := range changes {
		if failure != nil {
			change.result = catalog.Result{Err: failure}
		}
		change.done.Done()
	}
}

// Current returns the catalog even during a restore. It returns nil until the catalog is first loaded.
func (c *Catalog) Current() *catalog.Catalog { return c.current.Load() }

// Boards returns the catalog, or an error if its boards cannot be used because it is loading or being restored.
func (c *Catalog) Boards() (*catalog.Catalog, error) {
	boards, refusal := c.usable()
	return boards, asError(refusal)
}

func (c *Catalog) usable() (*catalog.Catalog, *problem.Error) {
	boards := c.Current()
	switch {
	case boards == nil:
		return nil, errCatalogLoading
	case boards.RestoreUnderWay() != 0:
		return nil, catalog.ErrRestoring
	default:
		return boards, nil
	}
}

// checkNotDeleted must follow every read of a board. The shards drop a deleted board one by one, so the
// read may have found only a part of it.
func (c *Catalog) checkNotDeleted(def *board.Definition) error {
	boards, refusal := c.usable()
	if refusal == nil {
		_, refusal = boards.Current(def)
	}
	return asError(refusal)
}

// Change decides some requests in order, or refuses them if this node does not own the catalog. A deleted
// board can no longer be read when Change returns, and the shards drop it afterwards.
func (c *Catalog) Change(keyName string, requests []catalog.Request) []catalog.Result {
	var done sync.WaitGroup
	done.Add(len(requests))
	changes := make(catalogChanges, len(requests))
	for i, request := range requests {
		changes[i] = &catalogChange{request: request, keyName: keyName, done: &done}
	}
	if fault := c.slot.fault.Load(); fault != nil {
		changes.answer(fault)
	} else {
		c.slot.send(changes)
	}
	done.Wait()
	results := make([]catalog.Result, len(changes))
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
	c.slot.nextTick.Store(tickNever) // Nothing in the catalog expires.
	if len(c.waiting) == 0 {
		return nil
	}
	edit := c.Current().Edit(c.cfg.Clock.Now().UnixNano(), c.cfg.Env.Rand)
	edit.Room = c.account
	edit.BoardBytes = c.shards.boardBytes
	decided := 0
	for ; decided < len(c.waiting) && !edit.Full(); decided++ {
		change := c.waiting[decided]
		change.result = edit.Decide(change.request, change.keyName)
	}
	var flags entry.Flags
	if len(edit.Outdated) > 0 {
		flags = entry.ChangesRules
	}
	return &proposal{
		batch: entry.Entry{Payload: stored.Marshal(&edit.Batch), Flags: flags},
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

func (c *Catalog) answerFirst(count int, failure *problem.Error) {
	catalogChanges(c.waiting[:count]).answer(failure)
	c.waiting = slices.Delete(c.waiting, 0, count)
}

func (c *Catalog) refuseWaiting(cause *problem.Error) { c.answerFirst(len(c.waiting), cause) }

// publishChanges shows readers the next catalog, and tells the shards which definitions it has outdated.
func (c *Catalog) publishChanges(next *catalog.Catalog, outdated []*board.Definition) {
	c.current.Store(next)
	c.sequence.Store(c.slot.progress.committed.Load())
	c.account.setStored(next.Bytes())
	if len(outdated) > 0 {
		for _, s := range c.shards.byNumber {
			s.slot.send(boardsChanged{outdated})
		}
	}
}

// publishReplacement shows readers a catalog in which any board may differ, and has the shards compare it
// with what they hold.
func (c *Catalog) publishReplacement(next *catalog.Catalog) {
	c.publishChanges(next, nil)
	for _, s := range c.shards.byNumber {
		s.slot.send(catalogReplaced{})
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
	if restored && next.RestoreUnderWay() == 0 {
		c.publishReplacement(next)
	} else {
		c.publishChanges(next, outdated)
	}
	return nil
}

func (c *Catalog) recover(ctx context.Context) (install func(), at journal.Position, _ error) {
	boards, at, err := journal.Recover(ctx, c.slot.log, catalog.New)
	return func() { c.publishReplacement(boards) }, at, err
}

// unload leaves readers the last catalog until the next has been loaded. A published catalog is never half changed,
// and without one the node could answer no read at all, not even as stale or from other nodes' shards.
func (*Catalog) unload() {}

func (*Catalog) isRebuilding() bool { return false }

func (c *Catalog) checkRestore() error {
	if boards := c.Current(); boards.RestoreUnderWay() == 0 && !boards.Globals().AllAdopted() {
		return problem.New(problem.BoardConflict, "the region has %d boards; restore into an empty one", boards.Len())
	}
	return nil
}

// snapshot has nothing to release, because a published catalog never changes.
func (c *Catalog) snapshot() journal.Snapshot {
	return journal.Snapshot{Save: c.Current().Save, Release: func() {}}
}

func (c *Catalog) size() (bytes, ownEntries uint64) { return uint64(c.account.stored.Load()), 0 }

func (*Catalog) becameOwner() {}

func (c *Catalog) hasJobs() bool { return len(c.waiting) > 0 }
