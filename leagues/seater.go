package leagues

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
)

// seatsPerBatch keeps a batch under the journal's limit, even if its members have the longest ids and segments.
const seatsPerBatch = 500

// seater seats members in the shards that this node owns.
type seater struct {
	cfg *Config
	// busy is by shard. Two callers who saw the same members would each take seats for them, and waste half.
	busy []sync.Mutex
}

func (s *seater) seatInOwnShards(ctx context.Context) error {
	boards, err := s.cfg.Catalog.Local()
	if err != nil {
		return nil //nolint:nilerr // Nobody can be waiting in a region that is loading or being restored.
	}
	var group errgroup.Group
	group.SetLimit(parallelShards)
	for number := range s.busy {
		var tables []board.TableID
		if s.cfg.Directory.Owns(number) {
			// A shard that is no longer loaded has nobody to seat.
			_ = s.cfg.Shards.Inspect(number, func(state *shard.State) { tables = state.Boards.AwaitingSeats() })
		}
		for _, table := range tables {
			if def := boards.ByIncarnation(table.Board); def != nil {
				group.Go(func() error {
					_, err := s.seat(ctx, number, def, table.Period)
					return err
				})
			}
		}
	}
	return group.Wait()
}

// seat seats at least those who were waiting when it was called, unless it reports that their tiers are not known.
func (s *seater) seat(ctx context.Context, number int, def *board.Definition, period int64) (waiting bool, _ error) {
	s.busy[number].Lock()
	defer s.busy[number].Unlock()
	for found := seatsPerBatch; found == seatsPerBatch; {
		var byTier [][]string
		var known bool
		err := s.cfg.Shards.Inspect(number, func(state *shard.State) {
			byTier, known = state.Boards.Unseated(def, period, seatsPerBatch)
		})
		if err != nil || byTier == nil {
			return !known, err
		}
		if !s.cfg.Directory.Owns(number) {
			return false, problem.New(problem.Unavailable, "the shard has moved to another node")
		}
		if err := s.seatBatch(ctx, number, def, period, byTier); err != nil {
			return false, err
		}
		found = len(slices.Concat(byTier...))
	}
	return false, nil
}

func (s *seater) seatBatch(
	ctx context.Context, number int, def *board.Definition, period int64, byTier [][]string,
) error {
	var requests []catalog.Request
	var tiers []int
	for tier, members := range byTier {
		if len(members) > 0 {
			request := catalog.TakeSeats{Board: def.Incarnation, Period: period, Tier: tier, Count: len(members)}
			requests = append(requests, request)
			tiers = append(tiers, tier)
		}
	}
	results, err := s.cfg.Catalog.Change(ctx, "", requests...)
	if err != nil {
		return err
	}
	return s.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		for i, tier := range tiers {
			if results[i].Err != nil {
				return results[i].Err
			}
			seat := results[i].FirstSeat
			for _, member := range byTier[tier] {
				if draft.Seat(def, period, member, def.League.CohortOfSeat(tier, seat)) {
					seat++
				}
			}
		}
		return nil
	}))
}
