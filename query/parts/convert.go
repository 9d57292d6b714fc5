package parts

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/intmath"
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
	return &wire.ReadTable{
		Board:   stored.DefinitionOf(table.Def),
		Period:  table.Period,
		Global:  table.Global,
		Segment: []byte(table.Segment),
	}
}

func tableFromWire(table *wire.ReadTable) board.Table {
	return board.Table{
		Def: table.Board.Domain(), Period: table.Period, Global: table.Global, Segment: board.Segment(table.Segment),
	}
}

func placeToWire(place query.Place) *wire.ReadPlace {
	key := place.Key
	return &wire.ReadPlace{
		Score: key.Score, Tie: key.Tie, Tail: []byte(key.Tail), Member: []byte(key.Member), Exclude: place.Exclude,
	}
}

func placeFromWire(place *wire.ReadPlace) query.Place {
	key := ranking.Key{Score: place.Score, Tie: place.Tie, Tail: string(place.Tail), Member: string(place.Member)}
	return query.Place{Key: key, Exclude: place.Exclude}
}

func entryToWire(entry board.Entry) *wire.ReadEntry {
	return &wire.ReadEntry{
		Member:       entry.Member,
		Score:        entry.Score,
		Tie:          entry.Tie,
		Meta:         []byte(entry.Meta),
		Further:      []byte(entry.Further),
		Segments:     []byte(entry.Segments),
		PreviousRank: uint32(entry.PreviousRank),
		Ordinal:      uint64(entry.Ranks[board.Ordinal]),
		Competition:  uint64(entry.Ranks[board.Competition]),
		Token:        entry.Token,
	}
}

func entryFromWire(entry *wire.ReadEntry) board.Entry {
	return board.Entry{
		Member:       entry.Member,
		Score:        entry.Score,
		Tie:          entry.Tie,
		Meta:         string(entry.Meta),
		Further:      board.Further(entry.Further),
		Segments:     board.Segments(entry.Segments),
		PreviousRank: int(entry.PreviousRank),
		Ranks:        [2]int{board.Ordinal: int(entry.Ordinal), board.Competition: int(entry.Competition)},
		Token:        entry.Token,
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

func teamToWire(total board.TeamTotal) *wire.TeamTotal {
	high, low := total.Sum.Halves()
	return &wire.TeamTotal{Value: total.Value, High: high, Low: low, Members: uint64(total.Members)}
}

func teamFromWire(total *wire.TeamTotal) board.TeamTotal {
	return board.TeamTotal{
		Value:   total.Value,
		Sum:     intmath.FromHalves(total.High, total.Low),
		Members: int(total.Members),
	}
}

func holdingsToWire(held shard.Holdings) *wire.DescribeMemberReply {
	reply := &wire.DescribeMemberReply{Profile: []byte(held.Profile), Erased: held.IsErased}
	if held.Hide != nil {
		reply.Hide = stored.HideOf(*held.Hide)
	}
	reply.Entries = convertAll(held.Entries, func(e shard.HeldEntry) *wire.HeldEntry {
		return &wire.HeldEntry{
			Board: e.Table.Board, Period: e.Table.Period, Global: e.Table.Global,
			Region: e.Region, Hidden: e.Hidden, Entry: entryToWire(e.Entry),
		}
	})
	reply.Claims = convertAll(held.Claims, func(c shard.HeldClaim) *wire.HeldClaim {
		return &wire.HeldClaim{
			Board:  c.Table.Board,
			Period: c.Table.Period,
			Global: c.Table.Global,
			Id:     c.ID,
			Time:   c.Time,
		}
	})
	reply.Tiers = convertAll(held.Tiers, func(t shard.HeldTier) *wire.HeldTier {
		return &wire.HeldTier{Board: t.Board, From: t.From, Tier: uint32(t.Tier)}
	})
	return reply
}

func holdingsFromWire(reply *wire.DescribeMemberReply) shard.Holdings {
	held := shard.Holdings{Profile: string(reply.GetProfile()), IsErased: reply.GetErased()}
	if reply.GetHide() != nil {
		held.Hide = new(reply.Hide.Domain())
	}
	held.Entries = convertAll(reply.GetEntries(), func(e *wire.HeldEntry) shard.HeldEntry {
		table := board.TableID{Board: e.Board, Period: e.Period, Global: e.Global}
		return shard.HeldEntry{Table: table, Region: e.Region, Hidden: e.Hidden, Entry: entryFromWire(e.Entry)}
	})
	held.Claims = convertAll(reply.GetClaims(), func(c *wire.HeldClaim) shard.HeldClaim {
		table := board.TableID{Board: c.Board, Period: c.Period, Global: c.Global}
		return shard.HeldClaim{Table: table, ID: c.Id, Time: c.Time}
	})
	held.Tiers = convertAll(reply.GetTiers(), func(t *wire.HeldTier) shard.HeldTier {
		return shard.HeldTier{Board: t.Board, From: t.From, Tier: int(t.Tier)}
	})
	return held
}
