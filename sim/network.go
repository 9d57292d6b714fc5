package sim

import (
	"slices"

	"github.com/rungdb/rung/internal/wire"
)

// link is one direction between two nodes.
type link struct{ from, to string }

type packet struct {
	link
	round    int
	envelope *wire.Envelope
}

// network loses, delays, reorders and repeats envelopes.
type network struct {
	world    *world
	inFlight []packet
	cut      map[link]bool
	// unreliability is the chance that an envelope is lost. The same again is delayed, and the same again repeated.
	unreliability float64
}

func (net *network) send(from, to string, envelope *wire.Envelope) {
	w := net.world
	p := packet{link: link{from, to}, round: w.round + 1, envelope: envelope}
	if net.cut[p.link] || w.chance(net.unreliability) {
		return
	}
	if w.chance(net.unreliability) {
		net.inFlight = append(net.inFlight, p)
	}
	if w.chance(2 * net.unreliability) {
		p.round += w.random.IntN(20 * roundsPerTick)
	}
	net.inFlight = append(net.inFlight, p)
}

// deliver keeps what is meant for a paused node, which gets it all when it goes on.
func (net *network) deliver() {
	net.inFlight = slices.DeleteFunc(net.inFlight, func(p packet) bool {
		receiver := net.world.node(p.to)
		if p.round > net.world.round || receiver.consensus != nil && !receiver.runs() {
			return false
		}
		if receiver.consensus != nil {
			receiver.consensus.Step(p.envelope)
		}
		return true
	})
}

// connects reports that a call from one node to another would be answered.
func (net *network) connects(from, to *node) bool {
	return to.runs() && !net.cut[link{from.name, to.name}] && !net.cut[link{to.name, from.name}]
}
