package parts

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

func convertAll[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func convertNumbers[To, From int | uint32 | uint64](list []From) []To {
	return convertAll(list, func(n From) To { return To(n) })
}

func tableToWire(table board.Table) *wire.ReadTable {
	return &wire.ReadTable{Board: stored.DefinitionOf(table.Def), Period: table.Period, Global: table.Global}
}

func tableFromWire(table *wire.ReadTable) board.Table {
	return board.Table{Def: table.Board.Domain(), Period: table.Period, Global: table.Global}
}

func placeToWire(place query.Place) *wire.ReadPlace {
	key := place.Key
	return &wire.ReadPlace{Score: key.Score, Tie: key.Tie, Member: []byte(key.Member), Exclude: place.Exclude}
}

func placeFromWire(place *wire.ReadPlace) query.Place {
	key := ranking.Key{Score: place.Score, Tie: place.Tie, Member: string(place.Member)}
	return query.Place{Key: key, Exclude: place.Exclude}
}

func entryToWire(entry board.Entry) *wire.ReadEntry {
	return &wire.ReadEntry{
		Member:      entry.Member,
		Score:       entry.Score,
		Tie:         entry.Tie,
		Meta:        []byte(entry.Meta),
		Ordinal:     uint64(entry.Ranks[board.Ordinal]),
		Competition: uint64(entry.Ranks[board.Competition]),
		Token:       entry.Token,
	}
}

func entryFromWire(entry *wire.ReadEntry) board.Entry {
	return board.Entry{
		Member: entry.Member,
		Score:  entry.Score,
		Tie:    entry.Tie,
		Meta:   string(entry.Meta),
		Ranks:  [2]int{board.Ordinal: int(entry.Ordinal), board.Competition: int(entry.Competition)},
		Token:  entry.Token,
	}
}

func pageToWire(page board.Page) *wire.EntriesReply {
	return &wire.EntriesReply{Entries: convertAll(page.Entries, entryToWire), Total: uint64(page.Total)}
}

func pageFromWire(reply *wire.EntriesReply) board.Page {
	return board.Page{Entries: convertAll(reply.GetEntries(), entryFromWire), Total: int(reply.GetTotal())}
}

func censusToWire(census counter.Census) *wire.Census {
	return &wire.Census{Users: census.Users, Histogram: census.Histogram[:], Visited: census.Visited}
}

func censusFromWire(sent *wire.Census) counter.Census {
	census := counter.Census{Users: sent.GetUsers(), Visited: sent.GetVisited()}
	copy(census.Histogram[:], sent.GetHistogram())
	return census
}
