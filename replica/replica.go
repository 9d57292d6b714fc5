// Package replica decides, for one slot on one node, whether the node owns it and which messages to apply next.
//
// It is a pure state machine. The caller gives it the journal's deliveries and ticks, and carries out its Ready. These
// invariants hold:
//   - Messages are applied in order, each once, whether they were decided here, delivered or read from the journal.
//   - A replica is the owner from the delivery of its own fence to that of another's. It may not know of the latter
//     yet, but the journal then makes its batches void.
//   - An owner has one batch under way at most, so each batch is decided on the state that it is applied to.
package replica

import (
	"math/rand/v2"

	"github.com/rungdb/rung/journal/entry"
)

const (
	// UnknownAfter is how many ticks a batch may stay unanswered before its outcome is reported as unknown.
	UnknownAfter = 20
	// maxBacklogBytes bounds the messages that wait behind a gap. What is dropped is read from the journal.
	maxBacklogBytes = 4 << 20
	// messageBytes is what a waiting message takes besides its payload.
	messageBytes = 64
)

// Role is what a replica is to its slot.
type Role int

const (
	// Absent means that it has no state.
	Absent Role = iota
	// Standby means that it applies what the owner appends.
	Standby
	// Owner means that it may append.
	Owner
)

// Outcome is what became of an append.
type Outcome int

const (
	// Pending means that there is no news.
	Pending Outcome = iota
	// Committed means that the batch is in the journal, and must now be applied.
	Committed
	// Fenced means that it is not and never will be, because another node has taken over.
	Fenced
	// Outdated means that it is not, because the catalog has changed. It should be decided again.
	Outdated
	// NoRoom means that it is not, because a disk is full.
	NoRoom
	// NoLeader means that it is not, because this node reaches no majority of the journal nodes.
	NoLeader
	// Unknown means that it has taken too long. Another outcome follows.
	Unknown
	// Lost means that it will never be known. If the batch is in the journal, it is replayed like another node's.
	Lost
)

// Message is a batch that was decided elsewhere.
type Message struct {
	At      entry.Position
	Payload []byte
}

// Gap is some messages that must be read from the journal, and given to Fetched.
type Gap struct {
	After   entry.Position
	Through uint64
}

// Ready is what a replica wants done, in the order of the fields.
type Ready struct {
	// Outcome is that of the append under way.
	Outcome Outcome
	// Replay is to be applied.
	Replay []Message
	// Replaced says that the journal has another lineage than the state. The replica has become absent.
	Replaced bool
	// Fetch and Propose may be nil.
	Fetch   *Gap
	Propose *entry.Entry
}

// Replica is one node's place in one slot's journal. Ready must be called after each other call that changes it.
type Replica struct {
	slot   int
	random *rand.Rand

	role Role
	// at is where the state will be once Ready has been carried out, and head where the journal is known to end.
	at   entry.Position
	head entry.Head
	// writer names this replica's last attempt to own the slot, or is 0.
	writer uint64
	// offered is this replica's entry that has no verdict yet. Its id is 0 if there is none.
	offered offered

	// backlog is an unbroken run of messages that the state has yet to reach.
	backlog      []Message
	backlogBytes int
	fetching     bool

	ready Ready
}

type offered struct {
	id    uint64
	kind  entry.Kind
	ticks int
}

// New returns a replica that is absent.
func New(slot int, random *rand.Rand) *Replica { return &Replica{slot: slot, random: random} }

// Role is as of the last Ready.
func (r *Replica) Role() Role { return r.role }

// Position is that of the state, once the last Ready has been carried out.
func (r *Replica) Position() entry.Position { return r.at }

// Head is where the journal is known to end.
func (r *Replica) Head() entry.Head { return r.head }

// Waiting reports that the replica needs ticks.
func (r *Replica) Waiting() bool { return r.offered.id != 0 || r.role == Standby && r.behind() }

func (r *Replica) behind() bool { return r.at.Sequence < r.head.Sequence }

// Ready returns what is to be done.
func (r *Replica) Ready() Ready {
	ready := r.ready
	r.ready = Ready{}
	return ready
}

// Loaded makes an absent replica a standby, with a state at some position.
func (r *Replica) Loaded(at entry.Position) {
	r.role = Standby
	r.at = at
	r.settle()
}

// Unload makes the replica absent. It needs a new fence to own the slot again, which voids any batch that is under way.
func (r *Replica) Unload() {
	r.endAppend(Lost)
	*r = Replica{slot: r.slot, random: r.random, head: r.head, ready: Ready{Outcome: r.ready.Outcome}}
}

// TakeOver has a standby that has caught up try to become the owner. The fence counts only if no other has come since
// the last one that the replica knows of, so an attempt that is delayed cannot depose a later owner.
func (r *Replica) TakeOver() {
	if r.role != Standby || r.offered.id != 0 || r.behind() {
		return
	}
	r.writer = r.random.Uint64() | 1
	r.offer(entry.Entry{Kind: entry.Fence, Sequence: r.head.Fence})
}

// CanAppend reports that the replica is the owner, and has no append under way.
func (r *Replica) CanAppend() bool { return r.role == Owner && r.offered.id == 0 }

// Append offers the slot's next batch, of which the caller gives the payload, the flags and the catalog's sequence.
func (r *Replica) Append(batch entry.Entry) {
	if !r.CanAppend() {
		panic("replica: append by a node that is not the owner, or is appending")
	}
	batch.Kind = entry.Batch
	batch.Sequence = r.at.Sequence + 1
	r.offer(batch)
}

func (r *Replica) offer(e entry.Entry) {
	e.Slot = r.slot
	e.Writer = r.writer
	e.ID = r.random.Uint64() | 1
	r.offered = offered{id: e.ID, kind: e.Kind}
	r.ready.Propose = &e
}

// endAppend does nothing unless a batch is under way.
func (r *Replica) endAppend(outcome Outcome) {
	if r.offered.kind == entry.Batch {
		r.offered = offered{}
		r.ready.Outcome = outcome
	}
}

// Tick tells the replica that some time has passed.
func (r *Replica) Tick() {
	if r.offered.kind == entry.Batch {
		r.offered.ticks++
		if r.offered.ticks == UnknownAfter {
			r.ready.Outcome = Unknown
		}
	}
	r.settle()
}

// Step takes the slot's next delivery. An absent replica needs them too, to know where the journal ends.
func (r *Replica) Step(d *entry.Delivery) {
	r.head = d.Head
	isOffered := d.Own && d.Entry.ID == r.offered.id
	switch {
	case r.role == Absent:
		return
	case d.Skipped:
		if r.offered.kind == entry.Batch && r.head.Position != r.at {
			r.endAppend(Lost)
			r.writer = 0
		}
	case isOffered && d.Entry.Kind == entry.Batch:
		r.takeVerdict(d)
	default:
		if isOffered {
			r.offered = offered{}
		}
		if d.Verdict == entry.Accepted {
			r.remember(Message{At: d.Head.Position, Payload: d.Entry.Payload})
		}
	}
	r.settle()
}

func (r *Replica) takeVerdict(d *entry.Delivery) {
	switch {
	case d.Withdrawn == entry.NoRoom:
		r.endAppend(NoRoom)
	case d.Withdrawn == entry.NoLeader:
		r.endAppend(NoLeader)
	case d.Verdict == entry.Accepted:
		r.at = d.Head.Position
		r.endAppend(Committed)
	case d.Verdict == entry.Outdated:
		r.endAppend(Outdated)
	default:
		r.endAppend(Fenced)
	}
}

func (r *Replica) remember(m Message) {
	follows := len(r.backlog) > 0 && r.backlog[len(r.backlog)-1].At.Sequence+1 == m.At.Sequence
	if !follows || r.backlogBytes > maxBacklogBytes {
		r.backlog = nil
		r.backlogBytes = 0
	}
	r.backlog = append(r.backlog, m)
	r.backlogBytes += len(m.Payload) + messageBytes
}

// Fetched takes the first messages of a gap. With none, the gap is asked for again at the next tick or delivery.
func (r *Replica) Fetched(after entry.Position, payloads [][]byte) {
	r.fetching = false
	if r.role == Absent || len(payloads) == 0 {
		return
	}
	for _, payload := range payloads {
		after.Sequence++
		r.replay(Message{At: after, Payload: payload})
	}
	r.settle()
}

// replay passes over a message that is not the next.
func (r *Replica) replay(m Message) {
	if m.At.Lineage == r.at.Lineage && m.At.Sequence == r.at.Sequence+1 {
		r.at = m.At
		r.ready.Replay = append(r.ready.Replay, m)
	}
}

// settle moves the state as far as it can go, and works the role out.
func (r *Replica) settle() {
	if r.role == Absent {
		return
	}
	if r.head.Lineage != r.at.Lineage {
		r.Unload()
		r.ready.Replaced = true
		return
	}
	if len(r.backlog) > 0 && r.backlog[0].At.Sequence <= r.at.Sequence+1 {
		for _, m := range r.backlog {
			r.replay(m)
		}
		r.backlog = nil
		r.backlogBytes = 0
	}
	r.role = Owner
	if r.writer == 0 || r.head.Owner != r.writer || r.behind() {
		r.role = Standby
		r.endAppend(Fenced) // It would have been delivered before the other node's fence.
	}
	if r.behind() && !r.fetching {
		r.fetching = true
		r.ready.Fetch = &Gap{After: r.at, Through: r.head.Sequence}
	}
}
