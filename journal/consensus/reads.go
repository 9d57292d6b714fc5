package consensus

import "math/rand/v2"

// reads numbers a node's requests for Raft's ReadIndex. One is under way at a time, and all who ask meanwhile share
// the next. The answer to a request also serves every earlier one.
type reads struct {
	// The numbers begin at random, so that an answer to this node's predecessor is not taken for one's own.
	requested, sent     uint64
	answered, confirmed uint64
	dueAt               int
	// waiting are answered, but the feed has yet to reach their index.
	waiting []answeredRead
}

type answeredRead struct{ number, index uint64 }

func newReads(random *rand.Rand) reads {
	first := random.Uint64() >> 1
	return reads{requested: first, sent: first, answered: first, confirmed: first}
}

func (r *reads) request() uint64 {
	r.requested = r.sent + 1
	return r.requested
}

func (r *reads) due(now int) bool {
	return r.requested > r.answered && (r.sent == r.answered || r.dueAt <= now)
}

func (r *reads) sendAgain() { r.dueAt = 0 }

func (r *reads) send(now int) uint64 {
	r.sent = r.requested
	r.dueAt = now + readAgainAfter
	return r.sent
}

func (r *reads) answer(number, index uint64) {
	if number > r.answered && number <= r.sent {
		r.answered = number
		r.waiting = append(r.waiting, answeredRead{number: number, index: index})
	}
}

// confirm returns the last read that is complete once the entries up to an index have been delivered.
func (r *reads) confirm(delivered uint64) uint64 {
	for len(r.waiting) > 0 && r.waiting[0].index <= delivered {
		r.confirmed = r.waiting[0].number
		r.waiting = r.waiting[1:]
	}
	return r.confirmed
}
