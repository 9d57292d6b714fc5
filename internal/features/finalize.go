package features

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/regions"
)

// A period becomes final in three steps, each safe to repeat: every shard seals it, its standings
// are summed up, and the catalog records that.

// advance has every shard make some progress, and returns their surveys by board and then by shard.
func (r *Region) advance(ctx context.Context, call *wire.Advance) ([][]*wire.Survey, error) {
	surveys := make([][]*wire.Survey, len(call.Boards))
	for i := range surveys {
		surveys[i] = make([]*wire.Survey, r.Shards())
	}
	var group errgroup.Group
	group.SetLimit(32)
	for shard := range r.Shards() {
		group.Go(func() error {
			own, err := r.advanceShard(ctx, shard, call)
			for i, survey := range own {
				surveys[i][shard] = survey
			}
			return err
		})
	}
	return surveys, group.Wait()
}

func (r *Region) advanceShard(ctx context.Context, shard int, call *wire.Advance) ([]*wire.Survey, error) {
	reply, err := r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(shard), Body: &wire.Call_Advance{Advance: call}})
	r.c.Freshener.Acknowledge(shard, reply.GetPosition().GetSequence())
	return reply.GetSurveys(), err
}

func (r *Region) advanceHere(ctx context.Context, shard int, call *wire.Advance) (surveys []*wire.Survey, _ error) {
	for rest := call.Progress; len(rest) > 0; {
		err := r.node.Shards.Decide(shard, actors.DeciderFunc(func(d *board.Draft, catalog *board.Catalog) error {
			if len(call.Erasures) > 0 && !bytes.Equal(call.Erasures, d.State().ErasureDigest()) {
				rest = nil
			}
			for ; len(rest) > 0 && !d.Full(); rest = rest[1:] {
				if def, gone := catalog.Current(call.Boards[len(call.Progress)-len(rest)]); gone == nil {
					d.Advance(def, rest[0])
				}
			}
			return nil
		}))
		if err != nil {
			return nil, err
		}
	}
	// If nothing had to be journaled, only this shows that the copy is the owner's.
	if _, err := r.node.Replicas.Confirm(ctx, shard, false); err != nil {
		return nil, err
	}
	err := r.node.Shards.Inspect(shard, func(s *board.State) {
		for _, def := range call.Boards {
			surveys = append(surveys, s.Survey(def.Incarnation))
		}
	})
	return surveys, err
}

// keepPeriods brings boards' periods in line with the region's time.
func (r *Region) keepPeriods(ctx context.Context, defs []*board.Definition) error {
	return errors.Join(r.reopenAhead(ctx, defs), r.finalize(ctx, defs))
}

func (r *Region) finalize(ctx context.Context, defs []*board.Definition) error {
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return err
	}
	now, seal := r.clock.Settled().UnixNano(), new(wire.Advance)
	for _, def := range defs {
		def = cmp.Or(catalog.ByIncarnation(def.Incarnation), def)
		c := board.CalendarOf(def)
		over := c.Over(now)
		r.finalizing.by(def.Incarnation, c.Deadline(max(over, 0)+1))
		// A new board has nothing in periods that were over when it came, but its peers wait for its word on them.
		if over > board.Stage(catalog.Ledger(def.Incarnation), def.Sharing != nil).GetFinal() && (over > c.Over(def.Seasons.Began) || def.Sharing != nil) {
			seal.Boards, seal.Progress = append(seal.Boards, def), append(seal.Progress, &stored.Progress{Board: def.Incarnation, Sealed: over})
		}
	}
	if len(seal.Boards) == 0 {
		return nil
	}
	surveys, err := r.advance(ctx, seal)
	if err == nil {
		err = r.conclude(ctx, catalog, seal, surveys, false)
	}
	if err != nil {
		return err
	}
	return r.finalizeGlobal(ctx, catalog, seal, surveys)
}

// finalizeGlobal follows the sealing of the region's own scores.
func (r *Region) finalizeGlobal(
	ctx context.Context, catalog *board.Catalog, regional *wire.Advance, surveys [][]*wire.Survey,
) error {
	var closes []*globalClose
	for i, def := range regional.Boards {
		if def.Sharing != nil {
			closes = append(closes, r.newGlobalClose(def, surveys[i], regional.Progress[i].Sealed))
		}
	}
	if err := r.sealGlobal(ctx, closes); err != nil {
		return err
	}
	now, global := r.clock.Settled().UnixNano(), new(wire.Advance)
	for _, c := range closes {
		if c.sealed > catalog.Ledger(c.def.Incarnation).GetGlobal().GetFinal() {
			global.Boards = append(global.Boards, c.def)
			global.Progress = append(global.Progress, &stored.Progress{Board: c.def.Incarnation, SealedGlobal: c.sealed})
		}
		if c.sealed < c.due {
			r.finalizing.by(c.def.Incarnation, now+lookAgain(now-board.CalendarOf(c.def).Deadline(c.due)))
		}
	}
	if len(global.Boards) == 0 {
		return nil
	}
	surveys, err := r.advance(ctx, &wire.Advance{Boards: global.Boards})
	if err != nil {
		return err
	}
	return r.conclude(ctx, catalog, global, surveys, true)
}

// lookAgain spaces out the looks at a board that has been waiting for a peer.
func lookAgain(waited int64) int64 {
	return min(max(waited/20, int64(regions.RequestInterval)), int64(30*time.Second))
}

// agreed is the last period, up to a limit, that every peer has reached in every shard or need not.
func (r *Region) agreed(def *board.Definition, surveys []*wire.Survey, limit int64, reached func(*stored.Followed) int64) int64 {
	for _, f := range r.cfg.Peers {
		for _, survey := range surveys {
			limit = min(limit, max(reached(followedIn(survey, f.Name)), board.Waived(def, f.Name)))
		}
	}
	return limit
}

func followedIn(survey *wire.Survey, region string) *stored.Followed {
	if i := slices.IndexFunc(survey.Followed, func(f *stored.Followed) bool { return f.Region == region }); i >= 0 {
		return survey.Followed[i]
	}
	return nil
}

// conclude records the periods that have been sealed in one scope.
func (r *Region) conclude(ctx context.Context, catalog *board.Catalog, sealed *wire.Advance, surveys [][]*wire.Survey, global bool) error {
	var posts []*wire.CatalogRequest
	var errs error
	for i, def := range sealed.Boards {
		c, ledger, through := board.CalendarOf(def), catalog.Ledger(def.Incarnation), max(sealed.Progress[i].Sealed, sealed.Progress[i].SealedGlobal)
		after, first := max(board.Stage(ledger, global).GetFinal(), ledger.GetEvicted()), max(c.First(), ledger.GetEvicted()+1)
		post := func(period int64, finals ...*stored.Final) {
			stage := &stored.Stage{First: first, Final: period}
			if r.cfg.Webhook == nil {
				stage.Announced = period
			}
			posts = append(posts, &wire.CatalogRequest{Request: &wire.CatalogRequest_Post{Post: &stored.Posting{Ledger: board.LedgerOf(def.Incarnation, global, stage), Finals: finals}}})
		}
		var err error
		for _, period := range notable(def, surveys[i], global) {
			var f *stored.Final
			if period <= after || period > through {
				continue
			} else if f, err = r.sumUp(ctx, board.Table{Def: def, Period: period, Global: global}); err != nil {
				break
			}
			if first = min(first, period); global {
				f.Without = r.lacking(surveys[i], period)
			}
			post(period, f)
		}
		if errs = errors.Join(errs, err); err == nil && through > board.Stage(ledger, global).GetFinal() {
			post(through)
		}
	}
	if len(posts) == 0 {
		return errs
	}
	_, err := r.Change("", posts...)
	for _, def := range sealed.Boards {
		r.archiving.by(def.Incarnation, 0)
		r.announcing.by(def.Incarnation, 0)
	}
	return errors.Join(errs, err)
}

// notable lists, in order, the periods that have entries or whose times the calendar will forget.
func notable(def *board.Definition, surveys []*wire.Survey, global bool) (periods []int64) {
	for _, s := range surveys {
		if global {
			periods = append(periods, s.GlobalPeriods...)
		} else {
			periods = append(periods, s.Periods...)
		}
	}
	for _, cut := range def.Seasons.Cuts {
		periods = append(periods, cut.Period, cut.Period+1)
	}
	slices.Sort(periods)
	return slices.Compact(periods)
}

func (r *Region) lacking(surveys []*wire.Survey, period int64) (regions []string) {
	for _, peer := range r.cfg.Peers {
		if slices.ContainsFunc(surveys, func(s *wire.Survey) bool {
			f := followedIn(s, peer.Name)
			return f.GetSealed() < period || f.Heard.GetEvicted() >= period
		}) {
			regions = append(regions, peer.Name)
		}
	}
	return regions
}

func (r *Region) sumUp(ctx context.Context, t board.Table) (*stored.Final, error) {
	sum := board.NewChecksum(t, r.tokenKey(t))
	err := r.eachSealed(ctx, t, func(entries iter.Seq[board.Entry]) error {
		for e := range entries {
			sum.Add(&e)
		}
		return nil
	})
	span := board.CalendarOf(t.Def).Span(t.Period)
	return &stored.Final{
		Board: t.Def.Incarnation, Global: t.Global, Period: t.Period, Start: span.Start, End: span.End,
		Total: uint64(sum.Count), Checksum: sum.Sum(), Key: r.tokenKey(t), Time: r.clock.Settled().UnixNano(),
		Entity: t.Def.Entity,
	}, err
}

// breathEvery is how many entries background work takes between letting requests have the processor.
const breathEvery = 512

// eachSealed passes a sealed period's entries to use, and fails if they were not all.
func (r *Region) eachSealed(ctx context.Context, t board.Table, use func(iter.Seq[board.Entry]) error) error {
	v, err := r.viewOf(t)
	if err != nil {
		return err
	}
	v.background = true
	export, err := v.Export()
	if err != nil {
		return err
	}
	defer export.Close()
	if v.Stale {
		return unavailable("another node's copies are not confirmed as current")
	}
	err = use(func(yield func(board.Entry) bool) {
		for e := range export.Entries {
			if e.Ranks[board.Ordinal]%breathEvery == 0 {
				if throttle.Yield(ctx); ctx.Err() != nil {
					return
				}
			}
			if !yield(e) {
				return
			}
		}
	})
	return cmp.Or(export.Err, ctx.Err(), err)
}
