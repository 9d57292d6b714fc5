package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// Replicas are this node's replicas, one for each slot. The methods that move a slot between nodes are
// in ownership.go, those that keep a standby current in following.go, and those that read or replace a
// slot's whole state in snapshot.go.
type Replicas struct {
	cfg     *Config
	metrics *metrics
	turns   *appendTurns
	epoch   time.Time // Lease times are counted from here.
	bySlot  []*replica
}

func newReplicas(cfg *Config, metrics *metrics) *Replicas {
	return &Replicas{cfg: cfg, metrics: metrics, turns: newAppendTurns(cfg.Env.Clock), epoch: cfg.Env.Clock.Now()}
}

// add creates the replica of the next slot.
func (rs *Replicas) add(log *journal.Log, machine stateMachine) *replica {
	r := &replica{
		cfg: rs.cfg, metrics: rs.metrics, turns: rs.turns, log: log, machine: machine,
		appendSeconds: rs.metrics.appendSeconds.WithLabelValues(log.Name()),
	}
	r.ownership.epoch = rs.epoch
	r.setRole(wire.Role_ROLE_ABSENT, "is not loaded")
	rs.bySlot = append(rs.bySlot, r)
	return r
}

func (rs *Replicas) start(ctx context.Context, root *actor.RootContext) {
	for _, r := range rs.bySlot {
		r.running = ctx
		r.root = root
		r.pid = root.Spawn(actor.PropsFromProducer(func() actor.Actor { return r }))
	}
}

// stop returns when every replica has finished the writes in its mailbox.
func (rs *Replicas) stop() {
	for _, r := range rs.bySlot {
		// Poison drains the mailbox, where Stop would drop it. The future gives up after 10 s.
		if err := r.root.PoisonFuture(r.pid).Wait(); err != nil {
			rs.cfg.Logger.Warn("an actor did not stop", "log", r.log.Name(), "err", err)
		}
		r.fault.Store(problem.New(problem.Unavailable, "the node is stopping"))
	}
}

// tick wakes the replicas that have work due. A replica that has yet to handle its last tick gets no second one.
func (rs *Replicas) tick() {
	now := rs.cfg.Clock.Settled().UnixNano()
	for _, r := range rs.bySlot {
		if now >= r.nextTick.Load() && r.tickPending.CompareAndSwap(false, true) {
			r.send(tick{})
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
		MemoryFull: isFull(rs.cfg.Memory),
	}
	described.Bytes, described.OwnEntries = r.machine.size()
	if fault := r.fault.Load(); fault != nil && described.Role != wire.Role_ROLE_STANDBY {
		described.Fault = fault.Detail
	}
	return described
}
