package board

import (
	"slices"

	"github.com/rungdb/rung/internal/pb"
)

const (
	// storedGhostBytes is the most that a ghost takes in the journal.
	storedGhostBytes = 64
	// maxCopiedGhosts is the most of one board that fit in a batch that is nearly full.
	maxCopiedGhosts = 1500
	// ghostsPerAnswer bounds one answer to another region.
	ghostsPerAnswer = 8000
)

// ErasureDigest is equal for two shards that have carried out the same erasures. It is nil while one is half done.
func (s *State) ErasureDigest() []byte {
	if s.erasures.unswept.Len() > 0 {
		return nil
	}
	return slices.Clone(s.erasures.digest[:])
}

// ErasedPlaces tells another region which places erased members have kept in sealed global standings.
func (s *State) ErasedPlaces(catalog *Catalog, queries []*pb.PlacesQuery) *pb.ErasedPlaces {
	answer := &pb.ErasedPlaces{Erasures: s.ErasureDigest()}
	sent := 0
	for _, q := range queries {
		places := new(pb.BoardPlaces)
		if def := catalog.Counterpart(q.Board); def != nil && sent < ghostsPerAnswer {
			places = s.boards[def.Incarnation].erasedPlaces(q)
		}
		sent += len(places.Ghosts)
		answer.Boards = append(answer.Boards, places)
	}
	return answer
}

func (b *shardBoard) erasedPlaces(q *pb.PlacesQuery) *pb.BoardPlaces {
	places := &pb.BoardPlaces{Through: min(q.Through, b.progress().GetSealedGlobal())}
	if places.Through <= q.After {
		return places
	}
	for key, t := range b.tables() {
		if key.origin == everywhere && key.period > q.After && key.period <= places.Through {
			places.Ghosts = append(places.Ghosts, t.ghosts...)
		}
	}
	// One who was erased while their period was leaving memory has been given no rank.
	places.Ghosts = slices.DeleteFunc(places.Ghosts, func(g *pb.Ghost) bool { return g.Rank == 0 })
	if len(places.Ghosts) > maxCopiedGhosts {
		places.Ghosts, places.TooMany = nil, true
	}
	return places
}
