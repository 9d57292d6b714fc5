package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/replica"
)

// stateMachine is the state that a slot journals: a shard or the catalog. Except for recover and size, its methods are
// called only in the slot's actor.
type stateMachine interface {
	// recover reads the state from the journal. It returns the function that shows it to readers.
	recover(ctx context.Context) (install func(), at journal.Position, _ error)
	// unload says that the state is no longer kept up to date.
	unload()
	// becameOwner is called when this node becomes the slot's owner.
	becameOwner()
	// receive handles a message that the actor does not know, and reports whether there may be a batch to propose.
	receive(c actor.Context) bool
	// hasJobs reports that somebody waits for a batch.
	hasJobs() bool
	// propose decides the next batch from the waiting jobs. It returns nil if there is nothing to do.
	propose() *proposal
	// refuseWaiting answers all waiting jobs with a refusal. None of them has been proposed in full.
	refuseWaiting(cause *problem.Error)
	// replay applies a journal message that was decided elsewhere.
	replay(message []byte) error
	// snapshot returns a view of the state that later writes do not change. It has no position.
	snapshot() journal.Snapshot
	// isRebuilding reports that the state has work of its own under way, which a snapshot would have to finish.
	isRebuilding() bool
	// checkRestore returns why the state must not be replaced by a backup, or nil.
	checkRestore() error
	// size returns the memory that the state takes, and how many of its entries are this region's own.
	size() (bytes, ownEntries uint64)
}

// These messages drive a slot's actor. The others are declared beside the code that sends them.
type (
	// flush asks for the next batch. It goes to the back of the mailbox, so that the jobs ahead of it share one append.
	flush struct{}
	// tick says that slotActor.nextTick has passed, or that the replica is waiting.
	tick struct{}
	// request carries a command whose sender waits for the reply.
	request struct {
		command command
		reply   chan<- error
	}
)

// command is the body of a request. It is executed in the slot's actor, perhaps while a batch is under way.
type command interface {
	execute(a *slotActor) error
}

var errCommandPanicked = errors.New("the command panicked")

// Values of slotActor.nextTick that are not times.
const (
	tickAtOnce = 0
	tickNever  = math.MaxInt64
)

// slotActor holds one slot's state machine, and carries out what its replica.Replica decides. It never waits for the
// disk or the network: while a batch is under way, its mailbox goes on and collects the next.
type slotActor struct {
	cfg           *Config
	metrics       *metrics
	appendSeconds prometheus.Observer
	store         *journal.Store
	log           *journal.Log
	machine       stateMachine

	// These are set when the node starts. fetches has the goroutines that read the journal for the actor.
	root    *actor.RootContext
	pid     *actor.PID
	fetches *tasks.Group

	// fault is why writes are refused, or nil. Senders check it so that they do not queue behind a repair.
	fault atomic.Pointer[problem.Error]
	// nextTick is when the state next needs a tick, in Unix nanoseconds of the region's settled time.
	nextTick atomic.Int64
	// replicaWaits has the actor get every tick.
	replicaWaits atomic.Bool
	tickPending  atomic.Bool
	// undelivered is the size of the payloads in the mailbox.
	undelivered atomic.Int64
	ownership   ownership
	progress    progress

	// Only the actor uses the remaining fields.
	replica      *replica.Replica
	batches      batches
	flushPending bool
	// drained, unless it is nil, is closed once nobody waits for the actor.
	drained chan<- struct{}
}

func (a *slotActor) send(message any) { a.root.Send(a.pid, message) }

// ask has the actor execute a command, and waits for it. The command is executed even if ctx ends first.
func (a *slotActor) ask(ctx context.Context, c command) error {
	replies := make(chan error, 1)
	a.send(request{command: c, reply: replies})
	select {
	case err := <-replies:
		return err
	case <-ctx.Done():
		return notInTime(a.log)
	}
}

// Receive implements actor.Actor.
func (a *slotActor) Receive(c actor.Context) {
	// If it were left to the supervisor, a panic would drop the waiting jobs, and ten would stop the actor.
	defer func() {
		if cause := recover(); cause != nil {
			a.discardState(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
		a.noteDrained()
	}()

	switch message := c.Message().(type) {
	case flush:
		a.flushPending = false
		a.beginNextBatch()
	case *entry.Delivery:
		a.takeDelivery(message)
	case fetched:
		a.takeFetched(message)
	case *decision:
		a.batches.decisions = append(a.batches.decisions, message)
		a.flushSoon()
	case request:
		a.serve(message)
	case tick:
		a.tick()
	case *actor.Stopping:
		a.refuseWaiting(a.fault.Load()) // A flush that is behind the poison pill is dropped.
	default:
		if a.machine.receive(c) {
			a.flushSoon()
		}
	}
}

// flushSoon leaves it to the end of the batch under way, if there is one.
func (a *slotActor) flushSoon() {
	if !a.flushPending && (a.batches.underWay == nil || a.fault.Load() != nil) {
		a.flushPending = true
		a.send(flush{})
	}
}

func (a *slotActor) tick() {
	a.tickPending.Store(false)
	a.batches.awaitedCatalog = 0
	if a.replica.Role() != replica.Owner {
		a.nextTick.Store(tickNever)
	}
	a.replica.Tick()
	a.carryOut()
	a.flushSoon()
}

// serve replies to a request, even if its command panics.
func (a *slotActor) serve(req request) {
	err := errCommandPanicked
	defer func() { req.reply <- err }()
	err = req.command.execute(a)
}

// carryOut must follow each call that changes the replica.
func (a *slotActor) carryOut() {
	ready := a.replica.Ready()
	if ready.Replaced {
		a.discardState(errors.New("the journal has been replaced by another lineage"))
		return
	}
	if err := cmp.Or(a.finishBatch(ready.Outcome), a.replay(ready.Replay)); err != nil {
		a.discardState(err)
		return
	}
	a.updateRole()
	if len(ready.Replay) > 0 {
		a.progress.advance(a.replica.Position())
	}
	if ready.Fetch != nil {
		a.fetch(*ready.Fetch)
	}
	if e := ready.Propose; e != nil {
		e.Time = a.cfg.Clock.Now().UnixNano()
		a.store.Propose(e)
	}
	a.replicaWaits.Store(a.replica.Waiting())
}

// discardState gives up state that may be half changed, or too far behind. It is then loaded again: by placement, or by
// the node itself if that is alone.
func (a *slotActor) discardState(cause error) {
	a.cfg.Logger.Error("rebuilding from the journal", "log", a.log.Name(), "err", cause)
	a.unload("is being rebuilt from the journal")
}

// unload frees the state. Writes are then refused for the given reason.
func (a *slotActor) unload(reason string) {
	a.replica.Unload()
	a.replica.Ready() // Its only news would be that the batch under way is lost.
	a.setRole(wire.Role_ROLE_ABSENT, reason)
	a.machine.unload()
	a.progress.advance(journal.Position{Lineage: a.progress.lineage.Load()})
	a.endBatch(failedDuringWrite(a.log))
	a.refuseWaiting(a.fault.Load())
}

// drainCommand has the actor say when it has answered all who wait.
type drainCommand struct{ drained chan<- struct{} }

func (c drainCommand) execute(a *slotActor) error {
	a.drained = c.drained
	return nil
}

func (a *slotActor) noteDrained() {
	if a.drained != nil && !a.machine.hasJobs() && !a.batches.hasCallers() {
		close(a.drained)
		a.drained = nil
	}
}

// stopCommand answers whoever still waits.
type stopCommand struct{}

func (stopCommand) execute(a *slotActor) error {
	a.fault.Store(problem.New(problem.Unavailable, "the node is stopping"))
	a.endBatch(errUnconfirmed)
	a.refuseWaiting(a.fault.Load())
	a.replica.Unload()
	return nil
}

// notLoaded is the answer to a read of a slot whose state this node does not hold.
func notLoaded(log *journal.Log) error {
	return problem.New(problem.Unavailable,
		"%s is not loaded, and no answer is given from the other shards alone", log.Name())
}

func notInTime(log *journal.Log) error {
	return problem.New(problem.Unavailable, "%s did not answer in time", log.Name())
}

// asError keeps a nil refusal from becoming an error that is not nil.
func asError(refusal *problem.Error) error {
	if refusal == nil {
		return nil
	}
	return refusal
}
