package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query/reads"
)

const (
	sweepEvery       = time.Second / 2
	erasuresPerBatch = 1000
)

// shardEraser carries out erasures in the shards that this node owns.
type shardEraser struct {
	cfg      *Config
	failures prometheus.Counter
}

// erase returns the earlier erasure of the member, if there is one.
func (e *shardEraser) erase(ctx context.Context, number int, request *wire.EraseRequest) (*stored.Erasure, error) {
	boards, err := e.syncEntities(ctx, number)
	if err != nil {
		return nil, err
	}
	var erasure *stored.Erasure
	var leastLife int64
	err = e.cfg.Shards.Inspect(number, func(state *shard.State) {
		leastLife = state.Erasures.LeastLife(board.Entity{Name: request.Entity}, request.Member)
		erasure = state.Erasures.Of(board.Entity{Name: request.Entity}, request.Member)
	})
	if err != nil {
		return nil, err
	}
	if erasure == nil {
		erasure = stored.NewErasure(request.Entity, request.Member, e.cfg.Env.RandomBytes(board.HashBytes))
		// Whatever the nodes' clocks say, the erasure must not seem older than a board's change of entity.
		erasure.Time = max(e.cfg.Clock.Now().UnixNano(), boards.LastEntityChange())
		erasure.Time = max(erasure.Time, leastLife+1) // Nor must it seem older than the last erasure.
		erasure.KeyName = request.KeyName
	}
	return e.apply(ctx, number, shard.Erasing{Erasure: erasure, Member: request.Member})
}

// syncEntities has a shard journal every acknowledged change of a board's entity, so that an erasure reaches the
// right boards. It returns the catalog that it went by.
func (e *shardEraser) syncEntities(ctx context.Context, number int) (*catalog.Catalog, error) {
	boards, err := e.cfg.Catalog.Latest(ctx)
	for done := false; err == nil && !done; {
		err = e.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, latest *catalog.Catalog) error {
			boards = latest
			done = draft.UseEntities(latest)
			return nil
		}))
	}
	return boards, err
}

// apply finds the member's places in sealed periods, and then erases the member in one step.
func (e *shardEraser) apply(ctx context.Context, number int, what shard.Erasing) (*stored.Erasure, error) {
	erasure, member := what.Erasure, what.Member
	var sealed []board.TableID
	err := e.cfg.Shards.Inspect(
		number, func(state *shard.State) { sealed = state.Boards.SealedTablesOf(what) })
	if err != nil {
		return nil, err
	}
	erasedSlots := make([]*stored.ErasedSlot, len(sealed))
	for i, id := range sealed {
		slot, err := e.erasedSlot(ctx, id, what)
		if err != nil {
			return nil, err
		}
		erasedSlots[i] = stored.ErasedSlotOf(slot)
	}
	err = e.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		if what.OnlyFrom != 0 {
			return draft.Erase(what, erasedSlots)
		}
		// Another request for the same id may have come first.
		erasures := draft.State().Erasures
		known := cmp.Or(erasures.Find(erasure), erasures.Of(board.Entity{Name: erasure.Entity}, member))
		erasure = cmp.Or(known, erasure)
		if known != nil && !known.Unswept {
			return nil // Journaling the erasure again would leave a new trace of the id.
		}
		what.Erasure = erasure
		return cmp.Or(draft.Erase(what, erasedSlots), draft.RememberErasure(erasure, true))
	}))
	return erasure, err
}

// erasedSlot has no rank if its board has been deleted, or its period is leaving memory.
func (e *shardEraser) erasedSlot(ctx context.Context, id board.TableID, what shard.Erasing) (board.ErasedSlot, error) {
	member := what.Member
	slot := board.ErasedSlot{Table: id}
	boards, err := e.cfg.Catalog.Local()
	if err != nil {
		return slot, err
	}
	table := board.Table{Def: boards.ByIncarnation(id.Board), Period: id.Period, Global: id.Global}
	if table.Def == nil {
		return slot, nil
	}
	if table.Def.Partial && what.OnlyFrom == 0 {
		return slot, unavailable("board %q is being restored from a backup; try again", table.Def.Name)
	}
	if id.Period > boards.Periods().Status(id.Board).Scope(id.Global).Final {
		if table.Def.League != nil { // Its members may have yet to be seated, which would change the cohort's ranks.
			return slot, unavailable("a period of league %q is being made final; try again", table.Def.Name)
		}
		if err := e.cfg.SealEverywhere(ctx, table); err != nil {
			return slot, err
		}
	}
	view, err := e.cfg.Reader.OpenSealed(ctx, table)
	if err != nil {
		return slot, err
	}
	if state, err := view.SealedState(ctx); err != nil || state.Evicted {
		return slot, err
	}
	entry, err := rankedEntry(ctx, view, member)
	if err != nil {
		return slot, err
	}
	slot.Rank = uint64(entry.Ranks[board.Ordinal])
	slot.Competition = uint64(entry.Ranks[board.Competition])
	slot.Standing = entry.Standing()
	slot.Segments = entry.Segments
	for segment := range entry.Segments.All() {
		within, err := rankedEntry(ctx, new(view.Within(segment)), member)
		if err != nil {
			return slot, err
		}
		slot.SegmentRanks = append(slot.SegmentRanks, within.Ranks)
	}
	slot.Token = board.NewChecksum(table, e.cfg.Reader.TokenKey(table)).Token(member)
	return slot, nil
}

// rankedEntry returns a member's entry with both its ranks.
func rankedEntry(ctx context.Context, view *reads.View, member string) (entry board.Entry, _ error) {
	var ranks [2]int
	for kind := range ranks {
		page, err := view.Members(ctx, []string{member}, board.Ranks(kind))
		if err != nil {
			return entry, err
		}
		if len(page.Entries) == 0 || view.Stale {
			return entry, unavailable("the member's place in a final period cannot be read now")
		}
		entry = page.Entries[0]
		ranks[kind] = entry.Ranks[kind]
	}
	entry.Ranks = ranks
	return entry, nil
}

// run carries out the erasures that come without an id, from a peer or from the database, until ctx ends.
func (e *shardEraser) run(ctx context.Context) {
	e.cfg.Env.Every(ctx, sweepEvery, func(time.Time) {
		for number := range e.cfg.Directory.Shards() {
			if !e.cfg.Directory.Owns(number) || ctx.Err() != nil {
				continue
			}
			if err := e.sweep(ctx, number); err != nil {
				e.failures.Inc()
				e.cfg.Logger.Debug("cannot erase yet", "log", e.cfg.Directory.SlotName(number), "err", err)
			}
		}
	})
}

// sweep searches a whole shard for the members of its unswept erasures.
func (e *shardEraser) sweep(ctx context.Context, number int) error {
	var unswept []*stored.Erasure
	err := e.cfg.Shards.Inspect(number, func(state *shard.State) { unswept = state.Erasures.Unswept() })
	if err != nil || len(unswept) == 0 {
		return err
	}
	if _, err := e.syncEntities(ctx, number); err != nil {
		return err
	}
	members, err := e.cfg.Shards.FindErased(number, unswept)
	if err != nil {
		return err
	}
	for _, erasure := range unswept {
		member, found := members[erasure]
		if !found {
			continue
		}
		if _, err := e.apply(ctx, number, shard.Erasing{Erasure: erasure, Member: member}); err != nil {
			return err
		}
	}
	return e.remember(number, unswept, true)
}

func (e *shardEraser) remember(number int, erasures []*stored.Erasure, swept bool) error {
	for part := range slices.Chunk(erasures, erasuresPerBatch) {
		err := e.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) (err error) {
			for _, erasure := range part {
				err = cmp.Or(err, draft.RememberErasure(erasure, swept))
			}
			return err
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

// recall carries out the erasures that the history database has, and returns them.
func (e *shardEraser) recall(ctx context.Context, number int) ([]*stored.Erasure, error) {
	erasures, err := e.cfg.History.Erasures(ctx, number, nil)
	if err != nil {
		return nil, err
	}
	if err := e.remember(number, erasures, false); err != nil {
		return nil, err
	}
	return erasures, e.sweep(ctx, number)
}
