package actors

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
)

// kept is the state that a keeper journals: a shard or the catalog. Only the keeper calls it.
type kept interface {
	// rebuild recovers the state and gives it to readers. Damage leaves it withdrawn, unless it
	// is to be salvaged.
	rebuild(ctx context.Context, salvage bool) error
	// withdraw takes the state away from readers.
	withdraw()
	// propose decides the next batch from the waiting jobs, or returns nil if there is nothing to do.
	propose(now time.Time) *proposal
	// refuse answers all waiting jobs, none of which has been proposed in full.
	refuse(cause *problem.Error)
	// snapshot returns a stable view to save, and what ends it.
	snapshot() (save journal.SaveFunc, release func())
}

// proposal is a decided batch.
type proposal struct {
	payload []byte // nil if nothing needs journaling
	apply   func() error
	// answer tells the jobs; failure is nil once the batch is applied.
	answer func(failure *problem.Error)
}

// Messages to a keeper.
type (
	// enqueue adds a job to the kept state's waiting list.
	enqueue func()
	// flush goes to the back of the mailbox, so that the jobs before it share one append.
	flush struct{}
	tick  struct{}
	load  struct {
		salvage bool
		done    chan<- error
	}
	takeSnapshot chan<- *snapshot
)

type snapshot struct {
	at      journal.Point
	save    journal.SaveFunc
	release func()
}

// keeper is the actor that owns one log and its state: decide, append, apply, answer. It blocks
// during an append, and its mailbox gathers the next batch meanwhile.
type keeper struct {
	node  *Node
	log   *journal.Log
	state kept
	pid   *actor.PID

	// fault is why writes are refused, if they are. Senders check it so as not to queue behind a repair.
	fault atomic.Pointer[problem.Error]
	// due is when the state next needs a tick, in Unix nanoseconds.
	due     atomic.Int64
	ticking atomic.Bool

	flushing  bool
	proposed  *proposal // not answered yet
	unsettled *proposal // answered as unknown, and to be applied if it turns out to have landed
	lost      bool      // the state must be rebuilt
}

func (k *keeper) init(n *Node, log *journal.Log, state kept) {
	k.node, k.log, k.state = n, log, state
	k.fault.Store(problem.New(problem.Unavailable, "%s is loading", log.Name()))
}

func (k *keeper) send(message any) { k.node.system.Root.Send(k.pid, message) }

// Receive implements actor.Actor.
func (k *keeper) Receive(c actor.Context) {
	// Left to the supervisor, a panic would drop the waiting jobs, and ten would stop the actor.
	defer func() {
		if r := recover(); r != nil {
			k.lose(fmt.Errorf("panic: %v\n%s", r, debug.Stack()))
		}
	}()
	switch m := c.Message().(type) {
	case enqueue:
		m()
		k.flushSoon()
	case flush:
		k.flushing = false
		if k.step() {
			k.flushSoon()
		}
	case tick:
		defer k.ticking.Store(false)
		k.mend()
		k.flushSoon()
	case load:
		err := errors.New("loading panicked")
		defer func() { m.done <- err }()
		err = k.rebuild(m.salvage)
	case takeSnapshot:
		defer close(m)
		if !k.lost {
			save, release := k.state.snapshot()
			m <- &snapshot{k.log.Point(), save, release}
		}
	case *actor.Stopping:
		k.drain() // a flush behind the poison pill is dropped
	}
}

func (k *keeper) flushSoon() {
	if !k.flushing {
		k.flushing = true
		k.send(flush{})
	}
}

func (k *keeper) drain() {
	for more := true; more; {
		more = k.step()
	}
}

// step handles one batch, and reports whether another may follow.
func (k *keeper) step() bool {
	if fault := k.fault.Load(); fault != nil {
		k.state.refuse(fault)
		return false
	}
	p := k.state.propose(time.Now())
	if p == nil {
		return false
	}
	k.proposed = p
	failure := k.commit(p)
	k.answer(failure)
	if failure != nil {
		k.state.refuse(notTaken(failure))
	}
	return failure == nil
}

func (k *keeper) answer(failure *problem.Error) {
	if p := k.proposed; p != nil {
		k.proposed = nil
		p.answer(failure)
	}
}

func (k *keeper) commit(p *proposal) *problem.Error {
	if p.payload == nil {
		return nil
	}
	began := time.Now()
	// Not the node's context: an append under way is finished even when the node stops.
	err := k.log.Append(context.Background(), p.payload)
	switch {
	case err == nil:
		k.node.metrics.appendSeconds.Observe(time.Since(began).Seconds())
		k.node.metrics.appendBytes.Add(float64(len(p.payload)))
		if err = p.apply(); err == nil {
			return nil
		}
	case errors.Is(err, journal.ErrDiskFull):
		return problem.New(problem.DiskFull, "%v", err)
	case errors.Is(err, journal.ErrUnknown):
		k.node.logger.Error("an append has an unknown outcome", "log", k.log.Name(), "err", err)
		failure := problem.New(problem.OutcomeUnknown, "the journal did not confirm the write; send it again with the same id")
		k.unsettled = p
		k.fault.Store(notTaken(failure))
		k.due.Store(0)
		return failure
	}
	k.lose(err)
	return k.fault.Load()
}

// notTaken is the answer to jobs that waited behind a failed batch.
func notTaken(failure *problem.Error) *problem.Error {
	if failure.Code == problem.OutcomeUnknown {
		return problem.New(problem.Unavailable, "the journal is not confirming writes")
	}
	return failure
}

// lose gives up state that may be half changed. The next tick rebuilds it from the journal.
func (k *keeper) lose(cause error) {
	k.node.logger.Error("rebuilding from the journal", "log", k.log.Name(), "err", cause)
	fault := problem.New(problem.Unavailable, "%s is being rebuilt from the journal", k.log.Name())
	k.fault.Store(fault)
	k.due.Store(0)
	k.lost, k.unsettled = true, nil
	k.state.withdraw()
	k.answer(problem.New(problem.OutcomeUnknown, "%s failed during the write; send it again with the same id", k.log.Name()))
	k.state.refuse(fault)
}

func (k *keeper) mend() {
	switch {
	case k.lost:
		if err := k.rebuild(false); err != nil {
			k.node.logger.Error("cannot rebuild", "log", k.log.Name(), "err", err)
			k.fault.Store(problem.New(problem.Unavailable, "%v", err))
			k.due.Store(time.Now().Add(retryAfterFailure).UnixNano())
		}
	case k.unsettled != nil:
		err := k.log.Settle(k.node.ctx)
		if errors.Is(err, journal.ErrUnknown) {
			return
		}
		if err == nil {
			err = k.unsettled.apply()
		}
		if err != nil {
			k.lose(err)
			return
		}
		k.node.logger.Info("the journal takes writes again", "log", k.log.Name())
		k.unsettled = nil
		k.fault.Store(nil)
	}
}

func (k *keeper) rebuild(salvage bool) error {
	if err := k.state.rebuild(k.node.ctx, salvage); err != nil {
		return err
	}
	k.lost = false
	k.fault.Store(nil)
	k.drain() // journals what expired while the node was down
	return nil
}

// salvage starts the log again from the state that came before its damage. It returns any other
// error as it is.
func (k *keeper) salvage(ctx context.Context, damage error, view func() (journal.SaveFunc, func())) error {
	if !journal.IsDamage(damage) {
		return damage
	}
	k.node.logger.Warn("salvaging: whatever followed the damage is lost",
		"log", k.log.Name(), "keptThroughMessage", k.log.Point().Sequence, "damage", damage)
	save, release := view()
	defer release()
	return k.log.Restart(ctx, save)
}

// tickIfDue sends no second tick while the keeper is busy with one.
func (k *keeper) tickIfDue(now time.Time) {
	if now.UnixNano() >= k.due.Load() && k.ticking.CompareAndSwap(false, true) {
		k.send(tick{})
	}
}
