package seasons

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Beside its standings, a period has the members who were hidden at its close, and its claims.

// placesPerCall keeps an answer small, even if every entry has the most meta.
const placesPerCall = 1000

// listAside returns up to limit of one shard's hidden members of a table, or of its claims.
func (c *shardClient) listAside(
	ctx context.Context, number int, table board.Table, claims bool, offset, limit int,
) (entries []board.Entry, _ error) {
	reply, err := wire.NewPeriodsClient(c.cfg.Owner(number)).ListAside(ctx, &wire.AsideRequest{
		Shard: uint32(number), Board: stored.DefinitionOf(table.Def), Period: table.Period, Global: table.Global,
		Claims: claims, Offset: uint64(offset), Limit: uint32(limit),
	})
	for _, place := range reply.GetPlaces() {
		entries = append(entries, place.Domain())
	}
	return entries, err
}

// hidden returns all the members who are hidden in a sealed table that is in memory, in no order.
func (c *shardClient) hidden(ctx context.Context, table board.Table) (all []board.Entry, _ error) {
	for number := range c.cfg.Directory.Shards() {
		for offset := 0; ; offset += placesPerCall {
			entries, err := c.listAside(ctx, number, table, false, offset, placesPerCall)
			if err != nil {
				return nil, err
			}
			all = append(all, entries...)
			if len(entries) < placesPerCall {
				break
			}
		}
	}
	return all, nil
}

func (s shardServer) ListAside(ctx context.Context, request *wire.AsideRequest) (*wire.AsideReply, error) {
	number := int(request.Shard)
	if _, err := s.cfg.Replicas.Confirm(ctx, number); err != nil {
		return nil, err
	}
	table := board.Table{Def: request.Board.Domain(), Period: request.Period, Global: request.Global}
	reply := new(wire.AsideReply)
	err := s.cfg.Shards.Inspect(number, func(state *shard.State) {
		list := state.Boards.Hidden
		if request.Claims {
			list = state.Boards.Claims
		}
		for _, entry := range list(table, int(request.Offset), int(request.Limit)) {
			reply.Places = append(reply.Places, stored.PlaceOf(entry))
		}
	})
	return reply, err
}
