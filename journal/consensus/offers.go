package consensus

import (
	"slices"

	"github.com/rungdb/rung/journal/entry"
)

// offers are this node's proposals that have not been committed. Raft may drop one without notice, so each is offered
// until it shows in the log. The fence makes a duplicate void.
type offers struct{ list []offer }

type offer struct {
	id   uint64
	kind entry.Kind
	slot int
	data []byte
	// addedAt is a tick.
	addedAt int
	// wasSent says that it may be in the log. It is due again at the tick dueAt.
	wasSent bool
	dueAt   int
}

func (o *offers) add(e *entry.Entry, now int) {
	o.list = append(o.list, offer{id: e.ID, kind: e.Kind, slot: e.Slot, data: e.Encode(), addedAt: now})
}

// remove reports whether an entry was on offer.
func (o *offers) remove(id uint64) bool {
	at := slices.IndexFunc(o.list, func(candidate offer) bool { return candidate.id == id })
	if at >= 0 {
		o.list = slices.Delete(o.list, at, at+1)
	}
	return at >= 0
}

func (o *offers) sendAgain() {
	for i := range o.list {
		o.list[i].dueAt = 0
	}
}

func (o *offers) anyDue(now int) bool {
	return slices.ContainsFunc(o.list, func(candidate offer) bool { return candidate.dueAt <= now })
}

func (o *offers) takeDue(now int) (due [][]byte) {
	for i := range o.list {
		if candidate := &o.list[i]; candidate.dueAt <= now {
			candidate.wasSent = true
			candidate.dueAt = now + offerAgainAfter
			due = append(due, candidate.data)
		}
	}
	return due
}

// takeUnsentBatches withdraws the batches that are surely not in the log, and were added by some tick.
func (o *offers) takeUnsentBatches(addedBy int) (taken []offer) {
	o.list = slices.DeleteFunc(o.list, func(candidate offer) bool {
		unsent := candidate.kind == entry.Batch && !candidate.wasSent && candidate.addedAt <= addedBy
		if unsent {
			taken = append(taken, candidate)
		}
		return unsent
	})
	return taken
}
