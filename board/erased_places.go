package board

import (
	"slices"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// storedErasedSlotBytes is the most that an erased slot takes in the journal.
	storedErasedSlotBytes = 64
	// maxCopiedErasedSlots is the most of one board that fit in a batch that is nearly full.
	maxCopiedErasedSlots = 1500
	// erasedSlotsPerAnswer bounds one answer to another region.
	erasedSlotsPerAnswer = 8000
)

// ErasureDigest is equal for two shards that have carried out the same erasures. It is nil while one is half done.
func (s *State) ErasureDigest() []byte {
	if s.erasures.unswept.Len() > 0 {
		return nil
	}
	return slices.Clone(s.erasures.digest[:])
}

// ErasedPlaces tells another region which places erased members have kept in sealed global standings.
func (s *State) ErasedPlaces(catalog *Catalog, queries []*wire.PlacesQuery) *wire.ErasedPlaces {
	answer := &wire.ErasedPlaces{Erasures: s.ErasureDigest()}
	sent := 0
	for _, q := range queries {
		places := new(wire.BoardPlaces)
		if def := catalog.Counterpart(q.Board); def != nil && sent < erasedSlotsPerAnswer {
			places = s.boards[def.Incarnation].erasedPlaces(q)
		}
		sent += len(places.ErasedSlots)
		answer.Boards = append(answer.Boards, places)
	}
	return answer
}

func (b *shardBoard) erasedPlaces(q *wire.PlacesQuery) *wire.BoardPlaces {
	places := &wire.BoardPlaces{Through: min(q.Through, b.progress().GetSealedGlobal())}
	if places.Through <= q.After {
		return places
	}
	for key, t := range b.tables() {
		if key.origin == everywhere && key.period > q.After && key.period <= places.Through {
			places.ErasedSlots = append(places.ErasedSlots, t.erasedSlots...)
		}
	}
	// One who was erased while their period was leaving memory has been given no rank.
	places.ErasedSlots = slices.DeleteFunc(places.ErasedSlots, func(g *stored.ErasedSlot) bool { return g.Rank == 0 })
	if len(places.ErasedSlots) > maxCopiedErasedSlots {
		places.ErasedSlots, places.TooMany = nil, true
	}
	return places
}
