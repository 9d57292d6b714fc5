package audit

import (
	"context"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/wire"
)

// sweepTimeout allows for searching a large board.
const sweepTimeout = 10 * time.Minute

// SweepRestored takes the members who have been erased since a time off a board that has been filled from a backup of
// that time, and hides those who are hidden now.
func (e *Eraser) SweepRestored(ctx context.Context, incarnation board.Incarnation, since int64) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	for number := range e.cfg.Directory.Shards() {
		request := &wire.SweepRequest{Shard: uint32(number), Board: incarnation, Since: since}
		at, err := wire.NewErasuresClient(e.cfg.Router.Owner(number)).Sweep(ctx, request)
		if err != nil {
			return err
		}
		e.cfg.Freshener.AcknowledgeEverywhere(ctx, number, at.Sequence)
	}
	return nil
}

func (s erasureServer) Sweep(ctx context.Context, request *wire.SweepRequest) (*wire.Position, error) {
	cfg := s.local.cfg
	number := int(request.Shard)
	var erased []shard.Erasing
	err := cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		erased = draft.State().ErasedOn(request.Board, request.Since)
		draft.Rehide(request.Board)
		return nil
	}))
	for i := 0; i < len(erased) && err == nil; i++ {
		_, err = s.local.apply(ctx, number, erased[i])
	}
	return cfg.Replicas.Committed(number).Wire(), err
}

// ErasedSince tells which of some members are erased, or have been at some time since another.
func (e *Eraser) ErasedSince(
	ctx context.Context, entity board.Entity, members []string, since int64,
) (map[string]bool, error) {
	byShard := map[int][]string{}
	for _, member := range members {
		number := board.ShardOf(member, e.cfg.Directory.Shards())
		byShard[number] = append(byShard[number], member)
	}
	erased := map[string]bool{}
	for number, ids := range byShard {
		lives, err := leastLives(ctx, e.cfg.Router, number, entity, ids)
		if err != nil {
			return nil, err
		}
		for member, life := range lives {
			erased[member] = life >= since
		}
	}
	return erased, nil
}
