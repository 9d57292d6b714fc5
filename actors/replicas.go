package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/replica"
)

// Replicas are this node's replicas, one for each slot. The methods that move a slot between nodes are
// in ownership.go, those that keep a standby current in following.go, and those that read or replace a
// slot's whole state in snapshot.go.
type Replicas struct {
	cfg         *Config
	metrics     *metrics
	store       *journal.Store
	fetches     *tasks.Group
	dispatchers *tasks.Group
	bySlot      []*slotActor
}

// drainTimeout is how long a node that stops waits for the journal to confirm its last writes.
const drainTimeout = 5 * time.Second

// add creates the actor of the next slot.
func (rs *Replicas) add(machine stateMachine) *slotActor {
	slot := len(rs.bySlot)
	log := rs.store.Log(slot)
	a := &slotActor{
		cfg: rs.cfg, metrics: rs.metrics, store: rs.store, log: log, machine: machine,
		appendSeconds: rs.metrics.appendSeconds.WithLabelValues(log.Name()),
		replica:       replica.New(slot, rs.cfg.Env.Rand),
	}
	a.setRole(wire.Role_ROLE_ABSENT, "is not loaded")
	rs.bySlot = append(rs.bySlot, a)
	return a
}

func (rs *Replicas) start(root *actor.RootContext) {
	rs.fetches = tasks.NewGroup()
	rs.dispatchers = tasks.NewGroup()
	for _, a := range rs.bySlot {
		a.fetches = rs.fetches
		a.root = root
		dispatcher := actor.WithDispatcher(startDedicatedDispatcher(rs.dispatchers))
		a.pid = root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }, dispatcher))
	}
	rs.store.Follow(rs.deliver)
}

// stop returns when every actor has answered the writes that it had.
func (rs *Replicas) stop() {
	draining, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, a := range rs.bySlot {
		drained := make(chan struct{})
		if a.ask(draining, drainCommand{drained}) == nil {
			select {
			case <-drained:
			case <-draining.Done():
			}
		}
		_ = a.ask(context.Background(), stopCommand{}) // It cannot fail.
	}
	rs.store.Follow(func(*entry.Delivery) {})
	rs.fetches.Stop()
	for _, a := range rs.bySlot {
		// Poison drains the mailbox, where Stop would drop it. The future gives up after 10 s.
		if err := a.root.PoisonFuture(a.pid).Wait(); err != nil {
			rs.cfg.Logger.Warn("an actor did not stop", "log", a.log.Name(), "err", err)
		}
	}
	rs.dispatchers.Stop()
}

// tick wakes the actors that have work due. One that has yet to handle its last tick gets no second one.
func (rs *Replicas) tick() {
	now := rs.cfg.Clock.Settled().UnixNano()
	for _, a := range rs.bySlot {
		if (now >= a.nextTick.Load() || a.replicaWaits.Load()) && a.tickPending.CompareAndSwap(false, true) {
			a.send(tick{})
		}
	}
}

// Copy describes this node's replica of a slot to other nodes.
func (rs *Replicas) Copy(slot int) *wire.Copy {
	r := rs.bySlot[slot]
	described := &wire.Copy{
		Role:       r.ownership.role(),
		Sequence:   r.progress.applied.Load(),
		Since:      r.ownership.fence.Load(),
		MemoryFull: rs.cfg.Memory.Full(),
	}
	described.Bytes, described.OwnEntries = r.machine.size()
	if fault := r.fault.Load(); fault != nil && described.Role != wire.Role_ROLE_STANDBY {
		described.Fault = fault.Detail
	}
	return described
}
