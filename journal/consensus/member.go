package consensus

import (
	"encoding/binary"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// These bound the memory that entries on their way take.
const (
	maxMessageBytes     = 1 << 20
	maxEntriesPerPull   = 4096
	maxInflightMessages = 256
	maxInflightBytes    = 4 << 20
	maxUncommittedBytes = 32 << 20
	// observeFor is how many ticks a member goes on observing after it could not take what its leader sent.
	observeFor = 20
)

// member is a node's place in the Raft group.
type member struct {
	node      *Node
	disk      *storage.Disk
	log       *storage.Log
	raft      *raft.RawNode
	writes    writes
	seats     seats
	observers observers

	leader    uint64
	hardState *raftpb.HardState
	// applied and appliedTerm are those of the last entry that was applied.
	applied, appliedTerm uint64
	// observeUntil is a tick.
	observeUntil int
}

func newMember(n *Node, disk *storage.Disk) *member {
	m := &member{node: n, disk: disk, log: disk.Log}
	m.observers.member = m
	hardState, conf, err := m.log.InitialState()
	if err != nil {
		panic(err)
	}
	m.hardState = hardState
	m.writes = writes{log: m.log, term: hardState.GetTerm(), vote: hardState.GetVote(), commit: hardState.GetCommit()}
	m.seats = newSeats(m.log.Node(), len(n.cfg.Seats), conf)
	m.adoptHeads()
	m.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        m.log.Node(),
		Storage:                   m.log,
		Applied:                   m.applied,
		ElectionTick:              n.cfg.ElectionTicks,
		HeartbeatTick:             1,
		PreVote:                   true,
		CheckQuorum:               true,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             maxMessageBytes,
		MaxCommittedSizePerReady:  maxInflightBytes,
		MaxInflightMsgs:           maxInflightMessages,
		MaxInflightBytes:          maxInflightBytes,
		MaxUncommittedEntriesSize: maxUncommittedBytes,
		Logger: &raft.DefaultLogger{
			Logger: slog.NewLogLogger(n.cfg.Logger.Handler(), slog.LevelDebug),
		},
	})
	if err != nil {
		panic(err)
	}
	return m
}

// start spares a sole voter the wait for an election.
func (m *member) start() {
	m.advance()
	if m.seats.isSoleVoter() {
		_ = m.raft.Campaign()
	}
}

// adoptHeads follows the opening of the log, or its replacement by a snapshot.
func (m *member) adoptHeads() {
	heads := m.log.Applied()
	m.applied = heads.Index
	m.appliedTerm = heads.Term
	if len(heads.Slots) > 0 {
		m.node.feed.skipTo(m.regionID(), heads)
	}
}

func (m *member) regionID() uint64 { return m.log.Region().Id }
func (m *member) leads() bool      { return m.leader == m.log.Node() }

// keepsUp reports that this node gets the log by Raft as soon as anybody does.
func (m *member) keepsUp() bool { return m.seats.isVoter() && m.node.ticks >= m.observeUntil }

// writableTerm is 0 without a leader, and while a new region's first voter waits for the others. What that node
// committed alone would be lost with its disk.
func (m *member) writableTerm() uint64 {
	if m.leader == raft.None || !m.seats.areFilled() {
		return 0
	}
	return m.hardState.GetTerm()
}

// canRead waits for an entry of the present term. Raft omits that check for a sole voter, whose stored commit index
// may lag.
func (m *member) canRead() bool { return m.appliedTerm == m.hardState.GetTerm() }

func (m *member) read(number uint64) { m.raft.ReadIndex(binary.LittleEndian.AppendUint64(nil, number)) }

func (m *member) propose(proposals [][]byte) {
	if len(proposals) == 0 {
		return // Raft panics on a message without entries.
	}
	message := &raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(m.log.Node())}
	for _, data := range proposals {
		message.Entries = append(message.Entries, &raftpb.Entry{Data: data})
	}
	m.stepRaft(message)
}

func (m *member) tick() {
	n := m.node
	m.raft.Tick()
	if len(n.cfg.Seats) == 1 {
		return // There is no copy to repair from, so damage that only an old message has does not stop the node.
	}
	if damage := m.disk.Damage(); damage != nil {
		panic(damage)
	}
	if n.ticks%statusEvery == 0 || !m.seats.isVoter() {
		status := &wire.SeatStatus{Node: m.log.Node(), DiskFull: n.cfg.Room() != storage.Ample}
		m.seats.hear(status, n.ticks)
		for _, address := range n.cfg.Seats {
			if address != n.cfg.Self {
				n.outbox.to(address).Status = status
			}
		}
		if status.DiskFull {
			m.resign()
		}
	}
	if m.leads() && m.canRead() {
		if change := m.seats.nextChange(m.raft, n.ticks); change != nil {
			_ = m.raft.ProposeConfChange(change) // One that is dropped is proposed again.
		}
	}
}

func (m *member) resign() {
	if !m.leads() {
		return
	}
	if successor := m.seats.successor(m.raft, m.node.ticks); successor != raft.None {
		m.raft.TransferLeader(successor)
	}
}

func (m *member) step(envelope *wire.Envelope) {
	m.observers.step(envelope)
	if own := m.regionID(); own != 0 && envelope.Region != 0 && envelope.Region != own {
		if envelope.Status != nil && m.node.ticks%200 < statusEvery {
			m.node.cfg.Logger.Error("a journal node has another region's data, and is ignored", "address",
				envelope.From)
		}
		return
	}
	if envelope.Status != nil {
		m.seats.hear(envelope.Status, m.node.ticks)
	}
	for _, data := range envelope.Raft {
		message := new(raftpb.Message)
		// A message may be meant for an earlier holder of this seat.
		if proto.Unmarshal(data, message) == nil && message.GetTo() == m.log.Node() {
			m.stepRaft(message)
		}
	}
}

// stepRaft drops what this node cannot store. Raft sends it again.
func (m *member) stepRaft(message *raftpb.Message) {
	switch message.GetType() {
	case raftpb.MsgProp:
		if !m.seats.areFilled() || m.leads() && m.lacksRoomFor(message.Entries) {
			return
		}
	case raftpb.MsgApp:
		if m.lacksRoomFor(message.Entries) {
			m.observeUntil = m.node.ticks + observeFor
			return
		}
	case raftpb.MsgHeartbeat:
		// A heartbeat commits only what this node has acknowledged. A disk that was put back from a snapshot lacks
		// that.
		last, _ := m.log.LastIndex()
		if message.GetTerm() >= m.hardState.GetTerm() && message.GetCommit() > last {
			panic(entry.Damaged("the journal", "it ends at entry %d, and reached %d before", last, message.GetCommit()))
		}
	case raftpb.MsgSnap:
		if !m.hasCheckpointsFor(message) {
			m.observeUntil = m.node.ticks + observeFor
			return
		}
	}
	_ = m.raft.Step(message) // Whoever sent a message that is refused sends it again, if it still matters.
}

func (m *member) lacksRoomFor(entries []*raftpb.Entry) bool {
	isBatch := func(e *raftpb.Entry) bool { return len(storage.DataOf(e)) > 0 && entry.Kind(e.Data[0]) == entry.Batch }
	return slices.ContainsFunc(entries, isBatch) && m.node.cfg.Room() == storage.Exhausted
}

// hasCheckpointsFor asks for the checkpoints that are missing. A log must not be given up for one that begins later
// while the state before that is only on other nodes.
func (m *member) hasCheckpointsFor(message *raftpb.Message) bool {
	var base stored.LogBase
	if proto.Unmarshal(message.Snapshot.GetData(), &base) != nil {
		return false
	}
	var missing []int
	for slot, head := range entry.HeadsOf(base.Heads).Slots {
		if !m.disk.Checkpoints.Cover(slot, head) {
			missing = append(missing, slot)
		}
	}
	if len(missing) > 0 {
		m.node.fetch = &Fetch{From: m.addressOf(message.GetFrom()), Slots: missing}
	}
	return len(missing) == 0
}

func (m *member) addressOf(id uint64) string { return m.node.cfg.Seats[SeatOf(id)-1] }

// advance does all that Raft is ready for.
func (m *member) advance() {
	for m.raft.HasReady() {
		ready := m.raft.Ready()
		if ready.SoftState != nil && ready.Lead != m.leader {
			m.leader = ready.Lead
			m.logLeader()
		}
		if ready.HardState != nil {
			m.hardState = ready.HardState
		}
		for _, state := range ready.ReadStates {
			m.node.reads.answer(binary.LittleEndian.Uint64(state.RequestCtx), state.Index)
		}
		m.dispatch(ready.Messages)
		m.dispatch(m.writes.released())
	}
}

func (m *member) logLeader() {
	if m.leader != raft.None && len(m.node.cfg.Seats) > 1 {
		m.node.cfg.Logger.Info("the journal has a new leader", "address", m.addressOf(m.leader))
	}
}

func (m *member) dispatch(messages []*raftpb.Message) {
	for _, message := range messages {
		switch to := message.GetTo(); to {
		case raft.LocalAppendThread:
			m.writes.add(message)
		case raft.LocalApplyThread:
			for _, e := range message.Entries {
				m.apply(e)
			}
			m.dispatch(message.Responses)
		case m.log.Node():
			_ = m.raft.Step(message)
		default:
			data, _ := proto.Marshal(message) // It has no text, so this cannot fail.
			envelope := m.node.outbox.to(m.addressOf(to))
			envelope.Raft = append(envelope.Raft, data)
			if message.GetType() == raftpb.MsgSnap {
				// A snapshot is small. If it is lost or dropped, the next probe fails and brings another.
				m.raft.ReportSnapshot(to, raft.SnapshotFinish)
			}
		}
	}
}

func (m *member) saved() {
	done := m.writes.finish()
	if snapshot := done.write.Snapshot; snapshot != nil {
		m.seats.conf = snapshot.Metadata.ConfState
		m.adoptHeads()
	}
	m.dispatch(done.responses)
	m.dispatch(m.writes.released())
}

func (m *member) apply(committed *raftpb.Entry) {
	e, err := entry.Decode(storage.DataOf(committed))
	if err != nil {
		panic(err)
	}
	m.applied = committed.GetIndex()
	m.appliedTerm = committed.GetTerm()
	// A snapshot's membership already includes the changes up to its ConfIndex.
	if committed.GetType() == raftpb.EntryConfChangeV2 && m.applied > m.log.Region().ConfIndex {
		change := new(raftpb.ConfChangeV2)
		if err := proto.Unmarshal(committed.Data, change); err != nil {
			panic(entry.Damaged("the journal", "entry %d: %v", m.applied, err))
		}
		m.seats.changed(m.raft.ApplyConfChange(change))
		m.log.ApplyConf(m.appliedTerm, m.seats.conf)
	} else {
		m.log.Apply(m.appliedTerm, &e)
	}
	m.node.feed.apply(m.applied, &e)
}
