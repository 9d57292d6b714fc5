package actors

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

// shard is one shard's actor and state. The actor is the only writer, and reads without the lock:
// opening and closing a view touch nothing that it reads then.
// Readers take the lock and skip the mailbox, as asking every actor would cost more than the answer.
type shard struct {
	keeper

	mu   sync.RWMutex
	data *board.State // nil while it cannot be read

	number                   int
	entries, ownEntries, ids atomic.Int64

	waiting  []*job
	aged     time.Time
	outdated map[board.Incarnation]*board.Definition // boards that may have to be dropped or redefined
}

// job is one request's writes to one shard, in order.
type job struct {
	writes  []*Write // those not yet answered
	decided int      // how many of them the batch in flight holds
	// halt refuses the rest. After a refusal that a retry may overcome no later write is taken, or
	// a source's mark would pass the refused one.
	halt *problem.Error
	// stopAfterRefusal follows the refusal of a wary event, whose sender wants to deal with it before a mark passes it.
	stopAfterRefusal bool
	done             *sync.WaitGroup
}

var errHeld = problem.New(problem.Busy, "an earlier event was refused; send this one again")

func (j *job) fail(cause *problem.Error) {
	for _, w := range j.writes {
		w.Result = Result{Refusal: cause}
	}
	j.done.Done()
}

func (s *shard) submit(j *job) {
	if fault := s.fault.Load(); fault != nil {
		j.fail(fault)
		return
	}
	s.send(enqueue(func() { s.waiting = append(s.waiting, j) }))
}

// review notes the boards that the shard may hold under a definition that is no longer the catalog's.
func (s *shard) review(defs iter.Seq[*board.Definition]) {
	catalog := s.node.Catalog()
	if catalog == nil || s.Role() != wire.Role_ROLE_OWNER {
		return
	}
	for def := range defs {
		if current, _ := catalog.Current(def); current != def {
			s.outdated[def.Incarnation] = def
		}
	}
}

// sweep looks for changes to the catalog that the shard may not have heard of.
func (s *shard) sweep() {
	catalog := s.node.Catalog()
	if catalog == nil || s.Role() != wire.Role_ROLE_OWNER {
		return
	}
	if s.review(s.data.Definitions()); len(s.outdated) > 0 {
		for def := range catalog.After("") { // a deleted board may have been staged for one that the shard lacks
			if s.data.Unreplaced(def) {
				s.outdated[def.Incarnation] = def
			}
		}
	}
}

// update journals boards' new definitions, and then drops the deleted ones, as a replacement needs one of those.
func (s *shard) update(draft *board.Draft, catalog *board.Catalog) {
	for incarnation, old := range s.outdated {
		switch def, gone := catalog.Current(old); {
		case gone != nil && !s.data.Holds(incarnation) || gone == nil && !s.data.Outdated(def):
			delete(s.outdated, incarnation)
		case gone == nil && !draft.Full() && draft.Ready(def):
			draft.Use(def)
		}
	}
	for incarnation, old := range s.outdated {
		if _, gone := catalog.Current(old); gone != nil && !draft.Full() {
			draft.Drop(incarnation)
		}
	}
}

func (s *shard) owned() { s.sweep() }

// idLimit lets a shard keep its share of the id budget, and more while others leave theirs unused.
func (s *shard) idLimit() int {
	n := s.node
	return int(max(n.idBudget/int64(len(n.shards)), s.ids.Load()+n.idBudget-n.ids.Load()))
}

func (s *shard) gathers() bool {
	const worthAnAppend = 32
	return len(s.waiting) > 0 && len(s.waiting)*len(s.waiting[0].writes) < worthAnAppend
}

func (s *shard) propose() *proposal {
	catalog, refusal := s.node.usableCatalog()
	if refusal != nil {
		s.refuse(refusal)
		s.due.Store(0)
		return nil
	}
	timeIsKnown := s.node.cfg.Clock.Confirmed() == nil
	draft := s.data.Draft(s.node.cfg.Clock.Settled(), s.idLimit())
	draft.Room = &s.account
	if timeIsKnown {
		draft.Expire()
	}
	overtake(s.waiting)
	var taken, events int
	for ; taken < len(s.waiting) && !draft.Full(); taken++ {
		decide(draft, catalog, s.waiting[taken])
		events += s.waiting[taken].decided
	}
	s.update(draft, catalog)
	if most := s.ageable(time.Now(), events); most > 0 && timeIsKnown {
		draft.Age(most)
	}
	batch := draft.Batch()
	if batch == nil && taken == 0 {
		s.due.Store(s.data.Due(s.idLimit()))
		return nil
	}
	p := s.proposalOf(batch)
	p.answer = func(failure *problem.Error) {
		s.account.cancel()
		s.answerJobs(taken, failure)
	}
	return p
}

func (s *shard) proposalOf(batch *stored.Batch) *proposal {
	p := new(proposal)
	if batch != nil {
		p.payload, p.apply = marshal(batch), func() error {
			s.node.metrics.decided(s.number, s.node.Catalog(), batch)
			return s.apply(batch)
		}
		s.due.Store(0) // should the append fail, a tick tries what is left
	}
	return p
}

func marshal(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic("actors: text was not checked to be UTF-8: " + err.Error())
	}
	return data
}

func decide(draft *board.Draft, catalog *board.Catalog, j *job) {
	var asked, def *board.Definition
	var gone *problem.Error
	for ; j.decided < len(j.writes) && !draft.Full(); j.decided++ {
		w := j.writes[j.decided]
		if w.Board != asked {
			asked = w.Board
			if def, gone = catalog.Current(asked); !draft.Ready(def) {
				return
			}
		}
		var r *stored.Record
		if refusal := cmp.Or(j.halt, gone); refusal != nil {
			r = draft.TurnAway(def, w.Event, refusal)
		} else {
			r = j.decideOne(draft, def, w.Event)
		}
		w.Result = Result{Outcome: r.Outcome, Standing: r.After}
		if r.Refusal != nil {
			w.Result = Result{Refusal: r.Refusal.Problem()}
			if j.halt == nil && holdsUpOthers(w.Result.Refusal, w.Event) {
				j.halt = w.Result.Refusal
			}
		}
	}
}

func (j *job) decideOne(draft *board.Draft, def *board.Definition, e *stored.Event) *stored.Record {
	draft.StopAfterRefusal = j.stopAfterRefusal
	r := draft.Decide(def, e)
	draft.StopAfterRefusal = false
	if r == nil {
		return &stored.Record{Refusal: stored.RefusalOf(errHeld)}
	}
	j.stopAfterRefusal = j.stopAfterRefusal || r.Refusal != nil && e.StopAfterRefusal
	return r
}

// holdsUpOthers reports that a refusal must also be that of its job's later events.
func holdsUpOthers(refusal *problem.Error, e *stored.Event) bool {
	switch refusal.Code {
	case problem.RateLimited: // the node that took the request has marked the events that must follow suit
		return false
	case problem.MemoryFull:
		return e.Source != ""
	}
	return refusal.Code.Retryable()
}

// answerJobs ends the first n waiting jobs, but for the rest of one that the batch was cut in.
func (s *shard) answerJobs(n int, failure *problem.Error) {
	for _, j := range s.waiting[:n] {
		if failure != nil {
			j.fail(failure)
		} else if j.writes, j.decided = j.writes[j.decided:], 0; len(j.writes) == 0 {
			j.done.Done()
		} else {
			n--
		}
	}
	s.waiting = slices.Delete(s.waiting, 0, n)
}

func (s *shard) refuse(cause *problem.Error) { s.answerJobs(len(s.waiting), cause) }

func (s *shard) replay(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	if batch.Restore != nil {
		defer s.node.tops.outdateAll()
	}
	return s.apply(&batch)
}

func (s *shard) apply(batch *stored.Batch) error {
	for step := range board.Steps(batch, recordsPerLock) {
		if err := s.applyStep(step); err != nil {
			return err
		}
	}
	s.count(s.data)
	s.node.exports.shed()
	return nil
}

func (s *shard) applyStep(step *stored.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Should Apply fail or panic, no reader may see what it left.
	data := s.data
	shape := data.Reshaped()
	s.data = nil
	if err := data.Apply(step, s.node.tops.observer()); err != nil {
		return err
	}
	s.data = data
	s.countPinned()
	if data.Reshaped() != shape {
		s.node.tops.outdateAll()
	}
	return nil
}

func (s *shard) count(data *board.State) {
	s.node.cfg.Clock.StampAfter(data.LastArrival())
	s.account.settle(data.Bytes())
	s.entries.Store(int64(data.Entries()))
	s.ownEntries.Store(int64(data.OwnEntries()))
	ids := int64(data.IDs())
	s.node.ids.Add(ids - s.ids.Swap(ids))
}

func (s *shard) rebuild(ctx context.Context, salvage bool) error {
	data, err := journal.Recover(ctx, s.log, board.NewState)
	if err != nil && salvage {
		err = s.salvage(ctx, err, func() (journal.SaveFunc, func()) { return s.view(data) })
	}
	if err != nil {
		return err
	}
	s.count(data)
	s.publish(data)
	return nil
}

func (s *shard) withdraw() {
	s.publish(nil)
	s.count(board.NewState())
}

func (s *shard) publish(data *board.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = data
	s.account.setPinned(0)
	s.node.tops.outdateAll()
}

func (s *shard) snapshot() (journal.SaveFunc, func()) { return s.view(s.data) }

func (s *shard) view(data *board.State) (journal.SaveFunc, func()) {
	snap := s.openSnapshot(data)
	return snap.Save, func() { s.closeSnapshot(snap) }
}

func (s *shard) openSnapshot(data *board.State) *board.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return data.Snapshot()
}

func (s *shard) closeSnapshot(snap *board.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snap.Close()
	s.countPinned()
}

func (s *shard) closeView(view *ranking.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view.Close()
	s.countPinned()
}

// countPinned needs the lock.
func (s *shard) countPinned() {
	if s.data != nil {
		s.account.setPinned(s.data.PinnedBytes())
	}
}
