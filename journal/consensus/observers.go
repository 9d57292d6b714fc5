package consensus

import (
	"slices"

	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/storage"
)

// observers is a member's service to the nodes that follow it. Each has one pull and one read waiting at most.
type observers struct {
	member *member
	pulls  []waitingPull
	reads  []waitingRead
}

type waitingPull struct {
	from     string
	regionID uint64
	pull     *wire.Pull
	dueAt    int
}

type waitingRead struct {
	from string
	// theirs is the observer's number for the read, and ours the member's.
	theirs, ours uint64
}

func (o *observers) step(envelope *wire.Envelope) {
	m := o.member
	if pull := envelope.Pull; pull != nil {
		o.pulls = slices.DeleteFunc(o.pulls, func(waiting waitingPull) bool { return waiting.from == envelope.From })
		o.pulls = append(o.pulls,
			waitingPull{from: envelope.From, regionID: envelope.Region, pull: pull, dueAt: m.node.ticks + holdPullFor})
	}
	if envelope.Region != m.regionID() || !m.keepsUp() {
		return
	}
	if envelope.Read != 0 {
		o.reads = slices.DeleteFunc(o.reads, func(waiting waitingRead) bool { return waiting.from == envelope.From })
		o.reads = append(o.reads, waitingRead{from: envelope.From, theirs: envelope.Read, ours: m.node.reads.request()})
	}
	if len(envelope.Proposals) > 0 {
		m.propose(envelope.Proposals)
	}
}

// serve answers what can be answered, now that the member's reads are confirmed up to a number.
func (o *observers) serve(confirmed uint64) {
	node := o.member.node
	o.reads = slices.DeleteFunc(o.reads, func(read waitingRead) bool {
		if read.ours <= confirmed {
			node.outbox.to(read.from).ReadIndex = &wire.ReadIndex{Read: read.theirs, Index: node.feed.index()}
		}
		return read.ours <= confirmed
	})
	o.pulls = slices.DeleteFunc(o.pulls, func(waiting waitingPull) bool {
		pulled := o.answer(waiting)
		if pulled != nil {
			node.outbox.to(waiting.from).Pulled = pulled
		}
		return pulled != nil
	})
}

// answer returns nil while a pull is to wait.
func (o *observers) answer(waiting waitingPull) *wire.Pulled {
	m := o.member
	after := waiting.pull.After
	sameRegion := waiting.regionID == m.regionID()
	hasNews := m.keepsUp() && (!sameRegion || after < m.applied)
	if !hasNews && m.node.ticks < waiting.dueAt {
		return nil
	}
	pulled := &wire.Pulled{Number: waiting.pull.Number, First: after + 1, DiskFull: m.seats.lackRoom(m.node.ticks)}
	if m.keepsUp() {
		pulled.Term = m.writableTerm()
	}
	if !hasNews {
		return pulled
	}
	if sameRegion {
		// The only error is that they have been trimmed.
		entries, _ := m.log.Entries(after+1, min(m.applied, after+maxEntriesPerPull)+1, maxMessageBytes)
		for _, e := range entries {
			pulled.Entries = append(pulled.Entries, storage.DataOf(e))
		}
	}
	if len(pulled.Entries) == 0 {
		pulled.Heads = m.log.Applied().Stored()
	}
	return pulled
}
