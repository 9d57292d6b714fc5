package actors

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/ranking"
)

// recordsPerLock bounds how long a reader waits for a batch that is being applied.
const recordsPerLock = 64

// shard is the stateMachine of one shard.
//
// The replica's actor is the only writer of the state, so it reads without the lock: opening and closing a
// view touch nothing that it reads then. Other readers take the lock and bypass the mailbox, because asking
// every shard's actor would cost more than the answer does.
type shard struct {
	cfg      *Config
	metrics  shardMetrics
	replica  *replica
	account  *account
	idBudget *idBudget
	catalog  *Catalog
	tops     *Tops
	exports  *Exports

	mu    sync.RWMutex
	state *board.State // It is nil while it cannot be read.

	// These counts follow the state, and can be read without the lock.
	entries    atomic.Int64
	ownEntries atomic.Int64
	ids        atomic.Int64

	// Only the actor uses the remaining fields.
	waiting  jobQueue
	aging    agingPacer
	outdated outdatedBoards
}

// A shard receives a *job from the WriteQueue, and these messages from the Catalog.
type (
	// boardsChanged lists the former definitions of boards that have been redefined or deleted.
	boardsChanged struct{ former []*board.Definition }
	// catalogReplaced says that any board may have changed.
	catalogReplaced struct{}
)

func (s *shard) receive(c actor.Context) bool {
	switch message := c.Message().(type) {
	case *job:
		s.waiting = append(s.waiting, message)
	case boardsChanged:
		if catalog := s.catalogIfOwner(); catalog != nil {
			s.outdated.addChanged(catalog, slices.Values(message.former))
		}
	case catalogReplaced:
		s.findOutdatedBoards()
	default:
		return false
	}
	return true
}

// catalogIfOwner returns nil unless the catalog is loaded and it is this node's task to make the shard follow it.
func (s *shard) catalogIfOwner() *board.Catalog {
	if s.replica.ownership.role() != wire.Role_ROLE_OWNER {
		return nil
	}
	return s.catalog.Current()
}

// findOutdatedBoards looks for changes to the catalog that the shard may not have been told of.
func (s *shard) findOutdatedBoards() {
	if catalog := s.catalogIfOwner(); catalog != nil {
		s.outdated.addAll(catalog, s.state)
	}
}

func (s *shard) becameOwner() { s.findOutdatedBoards() }

func (s *shard) wantsMoreJobs() bool { return s.waiting.isShort() }

func (s *shard) refuseWaiting(cause *problem.Error) { s.waiting.answerFirst(len(s.waiting), cause) }

// idLimit is how many event ids the shard may remember now.
func (s *shard) idLimit() int { return s.idBudget.limitFor(s.ids.Load()) }

// propose fills one batch with what has expired, the waiting events, changes of the catalog, and entries
// that have aged out of their windows, in that order.
func (s *shard) propose() *proposal {
	catalog, refusal := s.catalog.usable()
	if refusal != nil {
		s.refuseWaiting(refusal)
		s.replica.nextTick.Store(tickAtOnce)
		return nil
	}
	timeIsKnown := s.cfg.Clock.Confirmed() == nil
	draft := s.state.Draft(s.cfg.Clock.Settled(), s.idLimit())
	draft.Room = s.account
	if timeIsKnown {
		draft.Expire()
	}
	s.waiting.promoteSmallJobs()
	jobs, events := s.waiting.decide(draft, catalog)
	s.outdated.update(draft, catalog)
	if limit := s.aging.allowance(s.cfg.Env.Clock.Now(), events); limit > 0 && timeIsKnown {
		draft.Age(limit)
	}
	batch := draft.Batch()
	if batch == nil && jobs == 0 {
		s.replica.nextTick.Store(s.state.Due(s.idLimit()))
		return nil
	}
	p := s.proposalOf(batch)
	p.answer = func(failure *problem.Error) {
		s.account.cancelReservations()
		s.waiting.answerFirst(jobs, failure)
	}
	return p
}

// proposalOf returns the proposal for a batch, which is nil if nothing changes.
func (s *shard) proposalOf(batch *stored.Batch) *proposal {
	if batch == nil {
		return &proposal{}
	}
	s.replica.nextTick.Store(tickAtOnce) // If the append fails, a tick tries what is left.
	return &proposal{
		payload: marshal(batch),
		apply: func() error {
			s.metrics.countBatch(s.catalog.Current(), batch)
			return s.apply(batch)
		},
	}
}

func (s *shard) replay(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	if batch.Restore != nil {
		defer s.tops.invalidateAll()
	}
	return s.apply(&batch)
}

func (s *shard) apply(batch *stored.Batch) error {
	for step := range board.Steps(batch, recordsPerLock) {
		if err := s.applyStep(step); err != nil {
			return err
		}
	}
	s.updateCounts(s.state)
	s.exports.enforceMemoryLimit()
	return nil
}

func (s *shard) applyStep(step *stored.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	reshapedBefore := state.Reshaped()
	s.state = nil // If Apply fails or panics, no reader may see what it leaves.
	if err := state.Apply(step, s.tops.observer()); err != nil {
		return err
	}
	s.state = state
	s.countPinned()
	if state.Reshaped() != reshapedBefore {
		s.tops.invalidateAll()
	}
	return nil
}

// updateCounts brings up to date what is derived from the state. That includes the region's clock, which
// must not fall behind any event's time of arrival.
func (s *shard) updateCounts(state *board.State) {
	s.cfg.Clock.StampAfter(state.LastArrival())
	s.account.setStored(state.Bytes())
	s.entries.Store(int64(state.Entries()))
	s.ownEntries.Store(int64(state.OwnEntries()))
	ids := int64(state.IDs())
	s.idBudget.used.Add(ids - s.ids.Swap(ids))
}

func (s *shard) size() (bytes, ownEntries uint64) {
	return uint64(s.account.stored.Load() + s.ids.Load()*board.IDBytes), uint64(s.ownEntries.Load())
}

func (s *shard) load(ctx context.Context, salvage bool) error {
	state, err := journal.Recover(ctx, s.replica.log, board.NewState)
	if salvage && journal.IsDamage(err) {
		err = salvageLog(ctx, s.replica, err, s.snapshotOf(state))
	}
	if err != nil {
		return err
	}
	s.updateCounts(state)
	s.publish(state)
	return nil
}

func (s *shard) unload() {
	s.publish(nil)
	s.updateCounts(board.NewState())
}

// publish replaces the state that readers see.
func (s *shard) publish(state *board.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	s.account.setPinned(0)
	s.tops.invalidateAll()
}

// checkRestore leaves the check to the catalog, where a restore begins.
func (*shard) checkRestore() error { return nil }

func (s *shard) snapshot() snapshot { return s.snapshotOf(s.state) }

func (s *shard) snapshotOf(state *board.State) snapshot {
	opened := s.openSnapshot(state)
	return snapshot{save: opened.Save, release: func() { s.closeSnapshot(opened) }}
}

func (s *shard) openSnapshot(state *board.State) *board.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return state.Snapshot()
}

func (s *shard) closeSnapshot(opened *board.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	opened.Close()
	s.countPinned()
}

func (s *shard) closeView(view *ranking.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view.Close()
	s.countPinned()
}

// countPinned reports the memory that open views keep from being freed. The caller must hold the lock.
func (s *shard) countPinned() {
	if s.state != nil {
		s.account.setPinned(s.state.PinnedBytes())
	}
}
