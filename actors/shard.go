package actors

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/ranking"
)

// recordsPerLock bounds how long a reader waits for a batch that is being applied.
const recordsPerLock = 64

// shardMachine is the stateMachine of one shard.
//
// The replica's actor is the only writer of the state, so it reads without the lock: opening and closing a
// view touch nothing that it reads then. Other readers take the lock and bypass the mailbox, because asking
// every shard's actor would cost more than the answer does.
type shardMachine struct {
	cfg      *Config
	metrics  shardMetrics
	slot     *slotActor
	account  *account
	idBudget *idBudget
	catalog  *Catalog
	tops     *Tops
	teams    *Teams
	number   int
	// profiles counts those of all the node's shards.
	profiles *atomic.Int64
	exports  *Exports

	mu    sync.RWMutex
	state *shard.State // It is nil while it cannot be read.

	// These counts follow the state, and can be read without the lock.
	entries     atomic.Int64
	ownEntries  atomic.Int64
	ids         atomic.Int64
	ownProfiles atomic.Int64

	// Only the actor uses the remaining fields.
	waiting  jobQueue
	aging    agingPacer
	outdated outdatedBoards
	// rebuildPending says that a continueRebuilding is in the mailbox.
	rebuildPending bool
}

// A shard receives a *job from the WriteQueue, and these messages from the Catalog.
type (
	// boardsChanged lists the former definitions of boards that have been redefined or deleted.
	boardsChanged struct{ former []*board.Definition }
	// catalogReplaced says that any board may have changed.
	catalogReplaced struct{}
)

// continueRebuilding goes to the back of the shard's own mailbox, so that writes get their turn between the steps.
type continueRebuilding struct{}

func (s *shardMachine) receive(c actor.Context) bool {
	switch message := c.Message().(type) {
	case *job:
		s.waiting = append(s.waiting, message)
	case boardsChanged:
		if boards := s.catalogIfOwner(); boards != nil {
			s.outdated.addChanged(boards, slices.Values(message.former))
		}
	case catalogReplaced:
		s.findOutdatedBoards()
	case continueRebuilding:
		s.rebuildPending = false
		s.rebuildStep()
		return false
	default:
		return false
	}
	return true
}

// catalogIfOwner returns nil unless the catalog is loaded and it is this node's task to make the shard follow it.
func (s *shardMachine) catalogIfOwner() *catalog.Catalog {
	if s.slot.ownership.role() != wire.Role_ROLE_OWNER {
		return nil
	}
	return s.catalog.Current()
}

// findOutdatedBoards looks for changes to the catalog that the shard may not have been told of.
func (s *shardMachine) findOutdatedBoards() {
	if boards := s.catalogIfOwner(); boards != nil {
		s.outdated.addAll(boards, s.state)
	}
}

func (s *shardMachine) becameOwner() { s.findOutdatedBoards() }

func (s *shardMachine) hasJobs() bool { return len(s.waiting) > 0 }

func (s *shardMachine) refuseWaiting(cause *problem.Error) {
	s.waiting.answerFirst(len(s.waiting), cause)
}

// idLimit is how many event ids the shard may remember now.
func (s *shardMachine) idLimit() int { return s.idBudget.limitFor(s.ids.Load()) }

// propose fills one batch with what has expired, the waiting events, changes of the catalog, and entries
// that have aged out of their windows, in that order.
func (s *shardMachine) propose() *proposal {
	rules := s.catalog.sequence.Load() // It is read first, so the catalog is at least that new.
	boards, refusal := s.catalog.usable()
	if refusal != nil {
		s.refuseWaiting(refusal)
		s.slot.nextTick.Store(tickAtOnce)
		return nil
	}
	if rules < s.slot.batches.awaitedCatalog {
		return nil
	}
	timeIsKnown := s.cfg.Clock.Confirmed() == nil
	draft := s.state.Draft(s.cfg.Clock.Settled(), s.idLimit())
	draft.Room = s.account
	draft.Catalog = boards
	if timeIsKnown {
		draft.Expire()
	}
	s.waiting.promoteSmallJobs()
	jobs, events := s.waiting.decide(draft, boards)
	s.outdated.update(draft, boards)
	if limit := s.aging.allowance(s.cfg.Env.Clock.Now(), events); limit > 0 && timeIsKnown {
		draft.Age(limit)
	}
	batch := draft.Batch()
	if batch == nil && jobs == 0 {
		s.slot.nextTick.Store(s.state.Due(s.idLimit()))
		return nil
	}
	p := s.proposalOf(batch)
	p.answer = func(failure *problem.Error) {
		s.account.cancelReservations()
		s.waiting.answerFirst(jobs, failure)
	}
	if jobs > 0 {
		// The node that took a request went by its own catalog, which may be behind. The log orders the batch against
		// any change of the rules instead, so that no event lands on a board that was deleted before it came.
		p.batch.Flags |= entry.NeedsRules
		p.batch.Catalog = rules
		p.takeBack = func() {
			s.account.cancelReservations()
			s.waiting.takeBack(jobs)
			s.slot.nextTick.Store(tickAtOnce)
		}
	}
	return p
}

// proposalOf returns the proposal for a batch, which is nil if nothing changes.
func (s *shardMachine) proposalOf(batch *stored.Batch) *proposal {
	if batch == nil {
		return &proposal{}
	}
	s.slot.nextTick.Store(tickAtOnce) // If the append fails, a tick tries what is left.
	var flags entry.Flags
	if batch.Scrub != nil {
		flags = entry.Forgets
	}
	return &proposal{
		batch: entry.Entry{Payload: stored.Marshal(batch), Flags: flags},
		apply: func() error {
			s.metrics.countBatch(s.catalog.Current(), batch)
			return s.apply(batch)
		},
	}
}

func (s *shardMachine) replay(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	if batch.Restore != nil {
		defer s.tops.invalidateAll()
		defer s.teams.retireAll()
	}
	return s.apply(&batch)
}

func (s *shardMachine) apply(batch *stored.Batch) error {
	for step := range shard.Steps(batch, recordsPerLock) {
		if err := s.applyStep(step); err != nil {
			return err
		}
	}
	s.updateCounts(s.state)
	s.exports.enforceMemoryLimit()
	s.rebuildSoon()
	return nil
}

func (s *shardMachine) isRebuilding() bool { return s.state != nil && s.state.Boards.Rebuilding() }

func (s *shardMachine) rebuildSoon() {
	if s.isRebuilding() && !s.rebuildPending {
		s.rebuildPending = true
		s.slot.send(continueRebuilding{})
	}
}

// rebuildStep tells no observer, as nobody has been able to read the table since its rebuilding began.
func (s *shardMachine) rebuildStep() {
	if !s.isRebuilding() {
		return
	}
	runtime.Gosched() // All shards rebuild at once, and must not keep the cores from requests.
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	s.state = nil // If the step panics, no reader may see what it leaves.
	state.Boards.ContinueRebuilding()
	s.state = state
	s.countPinned()
	s.account.followStored(state.Bytes())
	s.entries.Store(int64(state.Boards.Entries()))
	s.rebuildSoon()
}

func (s *shardMachine) applyStep(step shard.Step) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	reshapedBefore := state.Boards.Reshaped()
	s.state = nil // If Apply fails or panics, no reader may see what it leaves.
	observers := shard.Observers{Entries: s.tops.observer(), Teams: s.teams.observer(s.number)}
	if err := state.ApplyStep(step, observers); err != nil {
		return err
	}
	s.state = state
	s.countPinned()
	if state.Boards.Reshaped() != reshapedBefore {
		s.tops.invalidateAll()
	}
	return nil
}

// updateCounts brings up to date what is derived from the state. That includes the region's clock, which
// must not fall behind any event's time of arrival.
func (s *shardMachine) updateCounts(state *shard.State) {
	s.cfg.Clock.StampAfter(state.LastArrival())
	s.account.setStored(state.Bytes())
	s.entries.Store(int64(state.Boards.Entries()))
	s.ownEntries.Store(int64(state.Boards.OwnEntries()))
	profiles := int64(state.Profiles.Len())
	if added := profiles - s.ownProfiles.Swap(profiles); added != 0 {
		s.profiles.Add(added)
	}
	ids := int64(state.IDs.Len())
	s.idBudget.used.Add(ids - s.ids.Swap(ids))
}

func (s *shardMachine) size() (bytes, ownEntries uint64) {
	return uint64(s.account.stored.Load() + s.ids.Load()*shard.IDBytes), uint64(s.ownEntries.Load())
}

func (s *shardMachine) recover(ctx context.Context) (install func(), at journal.Position, _ error) {
	state, at, err := journal.Recover(ctx, s.slot.log, shard.New)
	return func() {
		s.updateCounts(state)
		s.publish(state)
		s.rebuildSoon()
	}, at, err
}

func (s *shardMachine) unload() {
	s.publish(nil)
	s.updateCounts(shard.New())
}

// publish replaces the state that readers see.
func (s *shardMachine) publish(state *shard.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	s.account.setPinned(0)
	s.tops.invalidateAll()
	s.teams.retireAll()
}

// checkRestore leaves the check to the catalog, where a restore begins.
func (*shardMachine) checkRestore() error { return nil }

func (s *shardMachine) snapshot() journal.Snapshot {
	opened := s.openSnapshot(s.state)
	return journal.Snapshot{Save: opened.Save, Release: func() { s.closeSnapshot(opened) }}
}

func (s *shardMachine) openSnapshot(state *shard.State) *shard.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return state.Snapshot()
}

func (s *shardMachine) closeSnapshot(opened *shard.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	opened.Close()
	s.countPinned()
}

// openView returns nil if the shard has no part of a table. Unless it fails, it calls also at the same moment.
func (s *shardMachine) openView(table board.Table, also func(*shard.State)) (*ranking.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == nil {
		return nil, notLoaded(s.slot.log)
	}
	if err := s.state.Boards.CheckTable(table); err != nil {
		return nil, err
	}
	also(s.state)
	if index := s.state.Boards.Index(table); index != nil {
		return index.View(), nil
	}
	return nil, nil
}

func (s *shardMachine) closeView(view *ranking.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view.Close()
	s.countPinned()
}

// countPinned reports the memory that open views keep from being freed. The caller must hold the lock.
func (s *shardMachine) countPinned() {
	if s.state != nil {
		s.account.setPinned(s.state.PinnedBytes())
	}
}
