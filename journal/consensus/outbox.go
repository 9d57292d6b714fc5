package consensus

import (
	"github.com/rungdb/rung/internal/wire"
)

// outbox gathers what a node has to say into one envelope for each receiver.
type outbox struct {
	from      string
	envelopes []Addressed
}

func (o *outbox) to(address string) *wire.Envelope {
	for _, addressed := range o.envelopes {
		if addressed.To == address {
			return addressed.Envelope
		}
	}
	envelope := &wire.Envelope{From: o.from}
	o.envelopes = append(o.envelopes, Addressed{To: address, Envelope: envelope})
	return envelope
}

func (o *outbox) take(regionID uint64) []Addressed {
	taken := o.envelopes
	o.envelopes = nil
	for _, addressed := range taken {
		addressed.Envelope.Region = regionID
	}
	return taken
}
