package stored

import "github.com/rungdb/rung/board"

// PlaceOf returns the stored form of an entry of final standings.
func PlaceOf(entry board.Entry) *Place {
	return &Place{
		Rank:        uint64(entry.Ranks[board.Ordinal]),
		Competition: uint64(entry.Ranks[board.Competition]),
		Member:      entry.Member,
		Standing:    StandingOf(entry.Standing()),
		Segments:    []byte(entry.Segments),
		Meta:        []byte(entry.Meta),
		Token:       entry.Token,
	}
}

// Domain undoes PlaceOf.
func (place *Place) Domain() board.Entry {
	return board.Entry{
		Ranks:    [2]int{board.Ordinal: int(place.Rank), board.Competition: int(place.Competition)},
		Member:   place.Member,
		Score:    place.Standing.GetScore(),
		Tie:      place.Standing.GetTie(),
		Further:  place.Standing.Domain().Further,
		Segments: board.Segments(place.Segments),
		Meta:     string(place.Meta),
		Token:    place.Token,
	}
}
