package actors

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// stateMachine is the state that a replica journals: a shard or the catalog. Except for size, its methods
// are called only in the replica's actor.
type stateMachine interface {
	// load recovers the state from the journal and shows it to readers. After damage the state stays
	// unloaded, unless salvage is set.
	load(ctx context.Context, salvage bool) error
	// unload takes the state away from readers.
	unload()
	// becameOwner is called when the replica becomes the slot's owner.
	becameOwner()
	// receive handles a message that the replica does not know, and reports whether it was meant for the
	// state machine.
	receive(c actor.Context) bool
	// wantsMoreJobs reports that jobs are waiting, but too few to be worth an append at once.
	wantsMoreJobs() bool
	// propose decides the next batch from the waiting jobs. It returns nil if there is nothing to do.
	propose() *proposal
	// refuseWaiting answers all waiting jobs with a refusal. None of them has been proposed in full.
	refuseWaiting(cause *problem.Error)
	// replay applies a journal message that was decided elsewhere.
	replay(message []byte) error
	// snapshot returns a view of the state that later writes do not change.
	snapshot() snapshot
	// checkRestore returns why the state must not be replaced by a backup, or nil.
	checkRestore() error
	// size returns the memory that the state takes, and how many of its entries are this region's own.
	size() (bytes, ownEntries uint64)
}

// These messages drive a replica's batches. The others are declared beside the code that sends them.
type (
	// flush asks for the next batch. It goes to the back of the mailbox, so that the jobs ahead of it share
	// one append.
	flush struct{}
	// flushInTurn is a flush that has waited for its turn to append. It goes to the back of the mailbox
	// again, behind the jobs that came meanwhile.
	flushInTurn struct{ turn *appendTurn }
	// tick says that replica.nextTick has passed.
	tick struct{}
	// request carries a command whose sender waits for the reply.
	request struct {
		command command
		// ownerOnly has the command refused unless the replica can write.
		ownerOnly bool
		reply     chan<- reply
	}
)

// command is the body of a request. It is executed in the replica's actor, between two batches.
type command interface {
	execute(r *replica) error
}

type reply struct {
	at  journal.Position // This is where the log stood after the command.
	err error
}

var errCommandPanicked = errors.New("the command panicked")

// Values of replica.nextTick that are not times.
const (
	tickAtOnce = 0
	tickNever  = math.MaxInt64
)

// replica is the actor that holds one slot's log and state machine. As the owner it decides a batch,
// appends it, applies it and answers its jobs. It blocks during the append, while its mailbox collects
// the next batch. As a standby it applies what the owner has appended.
type replica struct {
	cfg           *Config
	metrics       *metrics
	appendSeconds prometheus.Observer
	turns         *appendTurns
	log           *journal.Log
	machine       stateMachine

	// These are set when the node starts. The context ends when it stops.
	running context.Context
	root    *actor.RootContext
	pid     *actor.PID

	// fault is why writes are refused, or nil. Senders check it so that they do not queue behind a repair.
	fault atomic.Pointer[problem.Error]
	// nextTick is when the replica next needs a tick, in Unix nanoseconds of the region's settled time.
	nextTick    atomic.Int64
	tickPending atomic.Bool
	ownership   ownership
	progress    progress
	following   following

	// Only the actor uses the remaining fields.
	flushPending bool
	// unanswered is the batch whose jobs are waiting for the append under way.
	unanswered *proposal
	// unknownAppend is a batch whose jobs were told that its outcome is unknown. It is applied if it turns
	// out to be in the journal.
	unknownAppend *proposal
}

func (r *replica) send(message any) { r.root.Send(r.pid, message) }

// ask has the actor execute a command, and waits for it. The command is executed even if ctx ends first.
func (r *replica) ask(ctx context.Context, c command) error {
	return r.roundTrip(ctx, request{command: c}).err
}

// askOwner is like ask, but fails unless the replica can write. It returns the log's position after the command.
func (r *replica) askOwner(ctx context.Context, c command) (journal.Position, error) {
	if fault := r.fault.Load(); fault != nil {
		return journal.Position{}, fault
	}
	answer := r.roundTrip(ctx, request{command: c, ownerOnly: true})
	return answer.at, answer.err
}

func (r *replica) roundTrip(ctx context.Context, req request) reply {
	replies := make(chan reply, 1)
	req.reply = replies
	r.send(req)
	select {
	case answer := <-replies:
		return answer
	case <-ctx.Done():
		return reply{err: problem.New(problem.Unavailable, "%s did not answer in time", r.log.Name())}
	}
}

// Receive implements actor.Actor.
func (r *replica) Receive(c actor.Context) {
	// If it were left to the supervisor, a panic would drop the waiting jobs, and ten would stop the actor.
	defer func() {
		if cause := recover(); cause != nil {
			r.discardState(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	switch message := c.Message().(type) {
	case flush:
		if r.machine.wantsMoreJobs() {
			r.send(flushInTurn{r.turns.take()})
		} else {
			r.flush()
		}
	case flushInTurn:
		defer message.turn.end()
		r.flush()
	case request:
		r.serve(message)
		r.flushSoon()
	case renewLease:
		r.renewLease()
		r.flushSoon()
	case catchUp:
		r.following.catchUpPending.Store(false)
		r.catchUp(r.following.wanted.Load())
		r.flushSoon()
	case journal.Announcement:
		r.followAnnouncement(message)
	case tick:
		defer r.tickPending.Store(false)
		r.repair()
		r.flushSoon()
	case *actor.Stopping:
		r.drain() // A flush that is behind the poison pill is dropped.
		r.following.stopListening()
	default:
		if r.machine.receive(c) {
			r.flushSoon()
		}
	}
}

// serve replies to a request, even if its command panics.
func (r *replica) serve(req request) {
	answer := reply{err: errCommandPanicked}
	defer func() { req.reply <- answer }()
	if fault := r.fault.Load(); fault != nil && req.ownerOnly {
		answer.err = fault
		return
	}
	answer.err = req.command.execute(r)
	if answer.err == nil {
		answer.at = r.log.Point().Position
	}
}

// discardState gives up state that may be half changed, or too far behind. A node that is alone loads it
// again at the next tick. In a larger region, placement has it loaded again.
func (r *replica) discardState(cause error) {
	r.cfg.Logger.Error("rebuilding from the journal", "log", r.log.Name(), "err", cause)
	r.unload("is being rebuilt from the journal")
	r.answerBatch(failedDuringWrite(r.log))
	r.machine.refuseWaiting(r.fault.Load())
	if r.cfg.Alone {
		r.nextTick.Store(tickAtOnce)
	}
}

// repair tries to end whatever keeps the replica from writing. A replica that is neither broken nor the
// owner needs no more ticks.
func (r *replica) repair() {
	switch {
	case r.unknownAppend != nil:
		r.retryUnknownAppend()
	case r.ownership.role() == wire.Role_ROLE_ABSENT && r.cfg.Alone:
		if err := r.load(false); err != nil {
			r.cfg.Logger.Error("cannot rebuild", "log", r.log.Name(), "err", err)
			r.nextTick.Store(r.cfg.Clock.Settled().Add(retryAfterFailure).UnixNano())
		}
	case r.ownership.role() != wire.Role_ROLE_OWNER:
		r.nextTick.Store(tickNever)
	}
}

// notLoaded is the answer to a read of a slot whose state this node does not hold.
func notLoaded(log *journal.Log) error {
	return problem.New(problem.Unavailable,
		"%s is not loaded, and no answer is given from the other shards alone", log.Name())
}

// asError keeps a nil refusal from becoming an error that is not nil.
func asError(refusal *problem.Error) error {
	if refusal == nil {
		return nil
	}
	return refusal
}
