package actors

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// kept is the state that a keeper journals: a shard or the catalog. Only the keeper calls it.
type kept interface {
	// rebuild recovers the state and gives it to readers. Damage leaves it withdrawn, unless it
	// is to be salvaged.
	rebuild(ctx context.Context, salvage bool) error
	// withdraw takes the state away from readers.
	withdraw()
	// replay applies a message that was decided elsewhere.
	replay(message []byte) error
	// owned is called when the keeper becomes the owner.
	owned()
	// gathers reports that jobs are waiting, and that more of them would make the append worth more.
	gathers() bool
	// propose decides the next batch from the waiting jobs, or returns nil if there is nothing to do.
	propose() *proposal
	// refuse answers all waiting jobs, none of which has been proposed in full.
	refuse(cause *problem.Error)
	// snapshot returns a stable view to save, and what ends it.
	snapshot() (save journal.SaveFunc, release func())
}

// proposal is a decided batch.
type proposal struct {
	payload []byte       // empty for a fence
	apply   func() error // may be nil
	// answer, unless nil, tells the jobs; failure is nil once the batch is applied.
	answer  func(failure *problem.Error)
	offered time.Time
}

// Messages to a keeper.
type (
	// enqueue changes what the keeper has to do, such as by adding a job.
	enqueue func()
	// flush goes to the back of the mailbox, so that the jobs before it share one append.
	flush struct{}
	// turn does so too, once the keeper has waited for it. It is called to end it.
	turn func()
	tick struct{}
)

// keeper is the actor that holds one slot's log and state. As the owner it decides, appends,
// applies and answers; it blocks during an append, and its mailbox gathers the next batch. As a
// standby it applies what the owner appended.
type keeper struct {
	account account

	node  *Node
	log   *journal.Log
	state kept
	pid   *actor.PID

	// fault is why writes are refused, if they are. Senders check it so as not to queue behind a repair.
	fault atomic.Pointer[problem.Error]
	// due is when the keeper next needs a tick, in Unix nanoseconds of the settled time.
	due           atomic.Int64
	ticking       atomic.Bool
	appendSeconds prometheus.Observer
	copied        atomic.Uint64
	tenure
	following

	flushing  bool
	proposed  *proposal // not answered yet
	unsettled *proposal // answered as unknown, and to be applied if it turns out to have landed
}

func (k *keeper) init(n *Node, log *journal.Log, state kept) {
	k.node, k.log, k.state = n, log, state
	k.become(wire.Role_ROLE_ABSENT, "is not loaded")
}

func (k *keeper) send(message any) { k.node.system.Root.Send(k.pid, message) }

// do runs a command in the actor and waits for it. The command runs even if ctx ends first.
func (k *keeper) do(ctx context.Context, command func() error) error {
	done := make(chan error, 1)
	k.send(enqueue(func() {
		err := errors.New("the command panicked")
		defer func() { done <- err }()
		err = command()
	}))
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return problem.New(problem.Unavailable, "%s did not answer in time", k.log.Name())
	}
}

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
		if k.state.gathers() {
			k.send(turn(k.node.turns.take()))
		} else {
			k.flush()
		}
	case turn:
		defer m()
		k.flush()
	case journal.Announcement:
		k.hear(m)
	case tick:
		defer k.ticking.Store(false)
		k.mend()
		k.flushSoon()
	case *actor.Stopping:
		k.drain() // a flush behind the poison pill is dropped
		k.stopListening()
	}
}

func (k *keeper) flushSoon() {
	if !k.flushing {
		k.flushing = true
		k.send(flush{})
	}
}

func (k *keeper) flush() {
	if k.flushing = false; k.step() {
		k.flushSoon()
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
	p := k.state.propose()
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

// commit appends even a batch that changes nothing, if there are other nodes: only the journal can
// say that its answers came from the owner.
func (k *keeper) commit(p *proposal) *problem.Error {
	if len(p.payload) == 0 && k.node.cfg.Alone {
		return nil
	}
	p.offered = time.Now()
	// Not the node's context: an append under way is finished even when the node stops.
	switch err := k.log.Append(context.Background(), p.payload); {
	case errors.Is(err, journal.ErrDiskFull):
		return problem.New(problem.DiskFull, "%v", err)
	case errors.Is(err, journal.ErrUnknown):
		k.node.logger.Warn("an append has an unknown outcome", "log", k.log.Name(), "err", err)
		failure := problem.New(problem.OutcomeUnknown, "the journal did not confirm the write; send it again with the same id")
		k.unsettled = p
		k.fault.Store(notTaken(failure))
		k.due.Store(0)
		return failure
	default:
		k.appendSeconds.Observe(time.Since(p.offered).Seconds())
		return k.conclude(p, err)
	}
}

// conclude acts on an append's definite outcome.
func (k *keeper) conclude(p *proposal, err error) *problem.Error {
	if errors.Is(err, journal.ErrFenced) && !k.node.cfg.Alone {
		k.depose()
		return k.fault.Load()
	}
	if err == nil {
		k.node.metrics.appendBytes.Add(float64(len(p.payload)))
		k.committed.Store(k.log.Point().Sequence)
		if p.apply != nil {
			err = p.apply()
		}
	}
	if err != nil {
		k.lose(err)
		return k.failedMidway()
	}
	k.leaseEnds.Store(k.node.ticks(p.offered.Add(Lease)))
	k.advance()
	k.log.Announce()
	return nil
}

func (k *keeper) failedMidway() *problem.Error {
	return problem.New(problem.OutcomeUnknown, "%s failed during the write; send it again with the same id", k.log.Name())
}

// notTaken is the answer to jobs that waited behind a failed batch.
func notTaken(failure *problem.Error) *problem.Error {
	if failure.Code == problem.OutcomeUnknown {
		return problem.New(problem.Unavailable, "the journal is not confirming writes")
	}
	return failure
}

// lose gives up state that may be half changed, or too far behind. It is loaded again.
func (k *keeper) lose(cause error) {
	k.node.logger.Error("rebuilding from the journal", "log", k.log.Name(), "err", cause)
	k.unload("is being rebuilt from the journal")
	k.answer(k.failedMidway())
	k.state.refuse(k.fault.Load())
	if k.node.cfg.Alone {
		k.due.Store(0)
	}
}

func (k *keeper) mend() {
	switch p := k.unsettled; {
	case p != nil:
		if err := k.log.Settle(k.node.ctx); !errors.Is(err, journal.ErrUnknown) {
			k.unsettled = nil
			if k.conclude(p, err) == nil {
				k.node.logger.Info("the journal takes writes again", "log", k.log.Name())
				k.fault.Store(nil)
			}
		}
	case k.Role() == wire.Role_ROLE_ABSENT && k.node.cfg.Alone:
		if err := k.load(false); err != nil {
			k.node.logger.Error("cannot rebuild", "log", k.log.Name(), "err", err)
			k.due.Store(k.node.cfg.Clock.Settled().Add(retryAfterFailure).UnixNano())
		}
	case k.Role() != wire.Role_ROLE_OWNER:
		k.due.Store(math.MaxInt64)
	}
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
