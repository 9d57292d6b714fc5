package entry

import (
	"math/rand/v2"
	"slices"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Position is a place in a slot's journal. A journal that is started again from saved state gets a new lineage, so
// that nobody takes its sequences for the old ones.
type Position struct {
	Lineage  uint64
	Sequence uint64
}

// PositionFromWire gives the zero position for nil.
func PositionFromWire(p *wire.Position) Position {
	return Position{Lineage: p.GetLineage(), Sequence: p.GetSequence()}
}

// Wire undoes PositionFromWire.
func (p Position) Wire() *wire.Position {
	return &wire.Position{Lineage: p.Lineage, Sequence: p.Sequence}
}

// Head is where one slot's journal ends.
type Head struct {
	Position
	// Owner is the only writer whose batches count, and Fence is the sequence at which it became that.
	Owner, Fence uint64
	// Forget is the sequence of the last batch with the flag Forgets.
	Forget uint64
	// Copied is how far the history database has the slot.
	Copied uint64
	// Bytes adds up the payloads of all the slot's messages.
	Bytes uint64
}

// Verdict is what became of an entry.
type Verdict int

const (
	// Accepted means that the entry counts.
	Accepted Verdict = iota
	// Fenced means that it does not: another writer has come in between, or it is a duplicate.
	Fenced
	// Outdated means that a batch does not count, because the rules changed after it was decided.
	Outdated
)

// Heads is what the log amounts to up to an index.
type Heads struct {
	Index, Term uint64
	// Time is the latest time of any entry, so it never goes back.
	Time int64
	// Bytes adds up all entries, void ones too.
	Bytes uint64
	// CatalogChanged is the sequence of the catalog's last batch with the flag ChangesRules.
	CatalogChanged uint64
	// Slots has the shards, and then the catalog.
	Slots []Head
}

// NewHeads returns the heads of a new region.
func NewHeads(slots int, random *rand.Rand) *Heads {
	h := &Heads{Slots: make([]Head, slots)}
	for slot := range h.Slots {
		h.Slots[slot].Lineage = random.Uint64()
	}
	return h
}

// Clone returns heads that later entries do not change.
func (h *Heads) Clone() *Heads {
	clone := *h
	clone.Slots = slices.Clone(h.Slots)
	return &clone
}

// Apply takes the next entry of the log.
func (h *Heads) Apply(e *Entry) Verdict {
	h.Index++
	h.Bytes += uint64(HeaderBytes + len(e.Payload))
	h.Time = max(h.Time, e.Time)
	if e.Kind == None || e.Slot >= len(h.Slots) {
		return Fenced
	}
	head := &h.Slots[e.Slot]
	switch e.Kind {
	case Batch:
		return h.applyBatch(head, e)
	case Fence:
		if e.Sequence != head.Fence {
			return Fenced
		}
		head.Sequence++
		head.Owner = e.Writer
		head.Fence = head.Sequence
	default:
		head.Copied = max(head.Copied, e.Sequence)
	}
	return Accepted
}

func (h *Heads) applyBatch(head *Head, e *Entry) Verdict {
	if e.Writer != head.Owner || e.Sequence != head.Sequence+1 {
		return Fenced
	}
	if e.Flags&NeedsRules != 0 && e.Catalog < h.CatalogChanged {
		return Outdated
	}
	head.Sequence++
	head.Bytes += uint64(len(e.Payload))
	if e.Flags&ChangesRules != 0 {
		h.CatalogChanged = head.Sequence
	}
	if e.Flags&Forgets != 0 {
		head.Forget = head.Sequence
	}
	return Accepted
}

// Stored returns the heads in their stored form.
func (h *Heads) Stored() *stored.LogHeads {
	s := &stored.LogHeads{Index: h.Index, Term: h.Term, Time: h.Time, Bytes: h.Bytes, CatalogChanged: h.CatalogChanged}
	for _, head := range h.Slots {
		s.Slots = append(s.Slots, &stored.SlotHead{
			Lineage: head.Lineage, Sequence: head.Sequence, Owner: head.Owner, Fence: head.Fence,
			Forget: head.Forget, Copied: head.Copied, Bytes: head.Bytes,
		})
	}
	return s
}

// HeadsOf undoes Stored.
func HeadsOf(s *stored.LogHeads) *Heads {
	h := &Heads{Index: s.Index, Term: s.Term, Time: s.Time, Bytes: s.Bytes, CatalogChanged: s.CatalogChanged}
	for _, head := range s.Slots {
		h.Slots = append(h.Slots, Head{
			Position: Position{Lineage: head.Lineage, Sequence: head.Sequence},
			Owner:    head.Owner, Fence: head.Fence, Forget: head.Forget, Copied: head.Copied, Bytes: head.Bytes,
		})
	}
	return h
}
