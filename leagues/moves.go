package leagues

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// movesPerCall keeps a batch under the journal's limit, and a shard's other writes from waiting long.
	movesPerCall = 1500
	// parallelMoves is how many calls are under way while the standings are read on.
	parallelMoves = 4
)

// Move promotes and demotes the members of a sealed period, given its standings in order. It may be repeated.
func (l *Leagues) Move(
	ctx context.Context, def *board.Definition, period int64, standings iter.Seq[board.Entry],
) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelMoves)
	byShard := make([]*wire.MoveRequest, l.cfg.Directory.Shards())
	send := func(number int) {
		if request := byShard[number]; request != nil {
			byShard[number] = nil
			group.Go(func() error { return l.sendMoves(ctx, request) })
		}
	}
	ranked := map[board.Cohort]int{}
	for entry := range standings {
		cohort, seated := entry.Segments.Cohort()
		if !seated {
			continue
		}
		ranked[cohort]++
		zone := def.League.Zone(cohort.Tier, ranked[cohort])
		if zone == board.ZoneStay || entry.Member == "" { // An erased member keeps their place, and goes nowhere.
			continue
		}
		number := board.ShardOf(entry.Member, len(byShard))
		if byShard[number] == nil {
			byShard[number] = newMoveRequest(def, period, number)
		}
		request := byShard[number]
		request.Members = append(request.Members, entry.Member)
		request.Tiers = append(request.Tiers, uint32(cohort.Tier+int(zone)))
		if len(request.Members) == movesPerCall {
			send(number)
		}
	}
	for number := range byShard {
		send(number)
	}
	return group.Wait()
}

// FinishMoves tells every shard that it has all its moves up to a period, so that it can seat members in the next.
func (l *Leagues) FinishMoves(ctx context.Context, def *board.Definition, through int64) error {
	return inEachShard(l.cfg, func(number int) error {
		request := newMoveRequest(def, through, number)
		request.Last = true
		return l.sendMoves(ctx, request)
	})
}

func newMoveRequest(def *board.Definition, period int64, number int) *wire.MoveRequest {
	return &wire.MoveRequest{Shard: uint32(number), Board: stored.DefinitionOf(def), Period: period}
}

func (l *Leagues) sendMoves(ctx context.Context, request *wire.MoveRequest) error {
	number := int(request.Shard)
	reply, err := wire.NewLeaguesClient(l.cfg.Owner(number)).Move(ctx, request)
	l.cfg.Acknowledge(number, reply.GetSequence())
	return err
}

func (s shardServer) Move(_ context.Context, request *wire.MoveRequest) (*wire.LeagueReply, error) {
	number := int(request.Shard)
	err := s.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, boards *catalog.Catalog) error {
		def, deleted := boards.Current(request.Board.Domain())
		if deleted != nil {
			return deleted
		}
		for i, member := range request.Members {
			draft.Move(def, request.Period, member, int(request.Tiers[i]))
		}
		if request.Last {
			draft.Advance(def, &stored.Progress{Board: def.Incarnation, Moved: request.Period})
		}
		return nil
	}))
	return &wire.LeagueReply{Sequence: s.cfg.Replicas.Committed(number).Sequence}, err
}
