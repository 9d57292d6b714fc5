package consensus

import (
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/entry"
)

// A pull is answered after holdPullFor ticks at the latest. After giveUpPullAfter the observer tries another member.
const (
	holdPullFor     = 3
	giveUpPullAfter = 12
)

// observer follows the log through one member at a time. It has one pull under way, so it sets its own pace.
type observer struct {
	cfg    *Config
	outbox *outbox
	feed   *feed

	// seat is the member's, and term and diskFull are from its last answer.
	seat     int
	term     uint64
	diskFull bool
	// number is that of the last pull, and waited how long that has been under way.
	number   uint64
	underWay bool
	waited   int
}

func newObserver(cfg *Config, outbox *outbox, feed *feed) observer {
	o := observer{cfg: cfg, outbox: outbox, feed: feed, seat: cfg.Rand.IntN(len(cfg.Seats)), number: cfg.Rand.Uint64()}
	o.tryNextMember()
	return o
}

func (o *observer) address() string { return o.cfg.Seats[o.seat-1] }

func (o *observer) tryNextMember() {
	o.seat = o.seat%len(o.cfg.Seats) + 1
	if o.address() == o.cfg.Self {
		o.seat = o.seat%len(o.cfg.Seats) + 1
	}
	o.term = 0
	o.underWay = false
}

func (o *observer) tick() {
	o.waited++
	if o.underWay && o.waited > giveUpPullAfter {
		o.tryNextMember()
	}
}

func (o *observer) pull() {
	if o.underWay {
		return
	}
	o.number++
	o.underWay = true
	o.waited = 0
	o.outbox.to(o.address()).Pull = &wire.Pull{Number: o.number, After: o.feed.index()}
}

// step takes an answer. Only a node that has no region on its disk follows one that has been founded anew.
func (o *observer) step(envelope *wire.Envelope, anyRegion bool) {
	pulled := envelope.Pulled
	if pulled == nil || envelope.Region != o.feed.regionID && !anyRegion {
		return
	}
	// An answer that comes too late still has committed entries.
	if pulled.Heads != nil {
		o.feed.skipTo(envelope.Region, entry.HeadsOf(pulled.Heads))
	}
	for i, data := range pulled.Entries {
		if e, err := entry.Decode(data); err == nil && envelope.Region == o.feed.regionID {
			o.feed.apply(pulled.First+uint64(i), &e)
		}
	}
	if pulled.Number != o.number {
		return
	}
	o.underWay = false
	o.term = pulled.Term
	o.diskFull = pulled.DiskFull
	if pulled.Term == 0 {
		o.tryNextMember()
	}
}
