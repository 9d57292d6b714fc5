// Package consensus is a node's part in the region's log, as a state machine around etcd's raft.
//
// A journal node is a member of the Raft group. Any other node is an observer: it follows a member, and proposes and
// reads through it. So does a member whose disk is new, full or damaged, until that disk keeps up again. Both kinds
// deliver the same entries in the same order, so a node can change from one to the other at any time.
package consensus

import (
	"cmp"
	"log/slog"
	"math/rand/v2"

	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// Intervals are in ticks.
const (
	// statusEvery is how often journal nodes tell each other of themselves, and silentAfter when that no longer counts.
	statusEvery = 4
	silentAfter = 40
	// A proposal or a read is sent again when it has gone unanswered for this long, or the leader has changed.
	offerAgainAfter = 20
	readAgainAfter  = 6
	// awaitLeaderFor is how long a batch waits for a leader, in election timeouts.
	awaitLeaderFor = 4
)

// Config describes a node.
type Config struct {
	// Self is this node's address, and Seats are those of the journal nodes. A region of one has one seat.
	Self  string
	Seats []string
	// ElectionTicks is how long a follower waits for its leader. It waits up to twice that.
	ElectionTicks int
	// Room looks at this node's disk. It is nil on a node without one.
	Room   func() storage.Room
	Rand   *rand.Rand
	Logger *slog.Logger
}

// NewID returns a Raft id for a seat, which counts from 1. A node that has lost its disk has forgotten what it voted
// for and stored, so it must never come back under its old id.
func NewID(seat int, random *rand.Rand) uint64 { return random.Uint64()<<seatBits | uint64(seat) }

// SeatOf undoes NewID.
func SeatOf(id uint64) int { return int(id & (1<<seatBits - 1)) }

const seatBits = 3

// Ready is what a node wants done.
type Ready struct {
	// Envelopes are to be sent. Any of them may be lost.
	Envelopes []Addressed
	// Write, unless it is nil, is to be saved. Saved must follow, and no other write comes before that.
	Write *storage.Write
	// Deliveries are for the slots' replicas, in order.
	Deliveries []entry.Delivery
	// Confirmed is the last read that is complete: all that was committed before it was asked for has been delivered.
	Confirmed uint64
	// Fetch, unless it is nil, asks for checkpoints, without which this node cannot take the leader's log.
	Fetch *Fetch
}

// Addressed is an envelope and its receiver.
type Addressed struct {
	To       string
	Envelope *wire.Envelope
}

// Fetch names the slots whose checkpoints are to be copied from another node.
type Fetch struct {
	From  string
	Slots []int
}

// Status is how a node stands.
type Status struct {
	// Known says that the node has the region's heads, from its disk or from another node.
	Known bool
	// Led says that it is in touch with a leader, and that every seat has been given a vote.
	Led bool
	// Voter says that it votes and stores entries, Leader that it leads, and Term is Raft's.
	Voter, Leader bool
	Term          uint64
	// DiskFull says that so many journal nodes lack room that no batch can be committed.
	DiskFull bool
}

// route is where proposals and reads go. Those that took another route may have been lost.
type route struct {
	// through is the seat of the journal node that an observer follows, or 0.
	through int
	// term is 0 while there is no leader.
	term uint64
}

// Node is one node's part in the region's log. It belongs to one goroutine, and has no clock, network or goroutine of
// its own. The only I/O that it does itself is to read the log.
type Node struct {
	cfg   Config
	ticks int
	// member is nil on a node without a disk, or with a damaged one.
	member   *member
	damage   error
	observer observer
	feed     feed
	offers   offers
	reads    reads
	outbox   outbox
	route    route
	fetch    *Fetch
}

// New returns a node without a disk.
func New(cfg Config) *Node {
	n := &Node{cfg: cfg}
	n.outbox.from = cfg.Self
	n.feed.offers = &n.offers
	n.reads = newReads(cfg.Rand)
	n.observer = newObserver(&n.cfg, &n.outbox, &n.feed)
	return n
}

// Attach makes the node a member of the Raft group, with a disk.
func (n *Node) Attach(disk *storage.Disk) {
	n.damage = nil
	n.guard(func() {
		n.member = newMember(n, disk)
		n.member.start()
	})
}

// Detach takes the node out of the Raft group, because its disk is damaged. It then follows another node.
func (n *Node) Detach(damage error) {
	n.member = nil
	n.damage = damage
}

// Damage returns why the node has left the Raft group, or nil.
func (n *Node) Damage() error { return n.damage }

// guard calls Raft. The log reports damage by a panic, as Raft has no way to pass its errors on.
func (n *Node) guard(call func()) {
	defer func() {
		cause := recover()
		if err, isError := cause.(error); isError && entry.IsDamage(err) {
			n.Detach(err)
		} else if cause != nil {
			panic(cause)
		}
	}()
	call()
}

// observing reports that the node gets the log from another node, as its own disk cannot keep up.
func (n *Node) observing() bool {
	return len(n.cfg.Seats) > 1 && (n.member == nil || !n.member.keepsUp())
}

// Tick tells the node that one tick has passed.
func (n *Node) Tick() {
	n.ticks++
	n.observer.tick()
	if m := n.member; m != nil {
		n.guard(m.tick)
	}
}

// Step takes an envelope from another node.
func (n *Node) Step(envelope *wire.Envelope) {
	if m := n.member; m != nil {
		n.guard(func() { m.step(envelope) })
	}
	if n.observing() {
		n.observer.step(envelope, n.member == nil || n.member.regionID() == 0)
	}
	if answer := envelope.ReadIndex; answer != nil && envelope.Region == n.feed.regionID {
		n.reads.answer(answer.Read, answer.Index)
	}
}

// Propose offers an entry until it has been committed. Its verdict is then delivered.
func (n *Node) Propose(e *entry.Entry) { n.offers.add(e, n.ticks) }

// Read asks to be told, by Ready.Confirmed, when all that is committed now has been delivered.
func (n *Node) Read() uint64 { return n.reads.request() }

// Saved says that the last Ready.Write is on disk.
func (n *Node) Saved() {
	if m := n.member; m != nil {
		n.guard(m.saved)
	}
}

// Resign hands the lead to another node, if this one has it.
func (n *Node) Resign() {
	if m := n.member; m != nil {
		n.guard(m.resign)
	}
}

// Heads returns the heads after the last delivery, or nil. They change with the node.
func (n *Node) Heads() *entry.Heads { return n.feed.heads }

// Status returns how the node stands.
func (n *Node) Status() Status {
	status := Status{Known: n.feed.heads != nil, Led: n.currentRoute().term != 0}
	if n.observing() {
		status.DiskFull = n.observer.diskFull
	} else if m := n.member; m != nil {
		// Until a joint change has ended, the old ids' majority is needed too, so no other disk may be lost.
		status.Voter = len(m.seats.conf.VotersOutgoing) == 0
		status.Leader = m.leads()
		status.Term = m.hardState.GetTerm()
		status.DiskFull = m.seats.lackRoom(n.ticks)
	}
	return status
}

func (n *Node) currentRoute() route {
	switch {
	case n.observing():
		return route{through: n.observer.seat, term: n.observer.term}
	case n.member != nil:
		return route{term: n.member.writableTerm()}
	}
	return route{}
}

// Ready returns what is to be done. It should be called after every few other calls.
func (n *Node) Ready() (ready Ready) {
	n.advance()
	if current := n.currentRoute(); current != n.route {
		n.route = current
		n.offers.sendAgain()
		n.reads.sendAgain()
	}
	n.sendOffers()
	n.sendRead()
	n.advance()
	ready.Confirmed = n.reads.confirm(n.feed.index())
	if m := n.member; m != nil {
		n.guard(func() {
			m.observers.serve(ready.Confirmed)
			ready.Write = m.writes.next()
		})
	}
	n.sendRead()
	n.advance()
	if n.observing() {
		n.observer.pull()
	}
	ready.Confirmed = n.reads.confirm(n.feed.index())
	ready.Envelopes = n.outbox.take(n.regionID())
	ready.Deliveries = n.feed.take()
	ready.Fetch = n.fetch
	n.fetch = nil
	return ready
}

func (n *Node) regionID() uint64 {
	if n.member != nil {
		return cmp.Or(n.member.regionID(), n.feed.regionID)
	}
	return n.feed.regionID
}

func (n *Node) advance() {
	if m := n.member; m != nil {
		n.guard(m.advance)
	}
}

// sendOffers holds proposals back while the disk is busy, so that all that come meanwhile share one message and sync.
func (n *Node) sendOffers() {
	if !n.offers.anyDue(n.ticks) {
		return
	}
	noRoom := n.Status().DiskFull || n.cfg.Room != nil && n.cfg.Room() != storage.Ample
	if noRoom {
		n.feed.withdraw(n.offers.takeUnsentBatches(n.ticks), entry.NoRoom)
	}
	switch m := n.member; {
	case n.route.term == 0:
		n.feed.withdraw(n.offers.takeUnsentBatches(n.ticks-awaitLeaderFor*n.cfg.ElectionTicks), entry.NoLeader)
	case n.observing():
		envelope := n.outbox.to(n.observer.address())
		envelope.Proposals = append(envelope.Proposals, n.offers.takeDue(n.ticks)...)
	case m != nil && !m.writes.busy():
		n.guard(func() { m.propose(n.offers.takeDue(n.ticks)) })
	}
}

func (n *Node) sendRead() {
	switch m := n.member; {
	case n.route.term == 0 || !n.reads.due(n.ticks):
	case n.observing():
		n.outbox.to(n.observer.address()).Read = n.reads.send(n.ticks)
	case m != nil && m.canRead():
		n.guard(func() { m.read(n.reads.send(n.ticks)) })
	}
}
