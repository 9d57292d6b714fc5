package features

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/regions"
)

// A member who is erased before global standings are sealed has no place in them, and one who is erased afterwards
// keeps a nameless one. An erasure reaches each region at another moment, so only one region's seal may count.
//
// The region that is first by name seals on its own. Any other waits until a peer has sealed, and copies that peer's
// nameless places. A shard takes them only while it has carried out exactly the peer's erasures. Both then have the
// same living members and the same nameless places, and so the same standings.

// globalClose is a board whose global standings are due to be sealed.
type globalClose struct {
	def *board.Definition
	// surveys is by shard, and from before any sealing.
	surveys []*wire.Survey
	// Each is the last period to have come that far: its grace is over, all regions' scores have arrived, and every
	// shard has sealed it.
	due, ready, sealed int64
}

// newGlobalClose covers the periods up to a limit, which the region must have sealed for its own scores.
func (r *Region) newGlobalClose(def *board.Definition, surveys []*wire.Survey, limit int64) *globalClose {
	c := &globalClose{def: def, surveys: surveys, due: limit, ready: limit, sealed: limit}
	for _, survey := range surveys {
		arrived := r.agreed(def, []*wire.Survey{survey}, limit, (*stored.Followed).GetSealed)
		c.ready = min(c.ready, max(arrived, survey.SealedGlobal))
		c.sealed = min(c.sealed, survey.SealedGlobal)
	}
	return c
}

// sealedBy is the last period that is ready here, and that a peer is known to have sealed.
func (c *globalClose) sealedBy(peer string) int64 {
	through := c.ready
	for _, survey := range c.surveys {
		through = min(through, max(survey.SealedGlobal, followedIn(survey, peer).GetHeard().GetSealedGlobal()))
	}
	return through
}

// lastPartial is the last period for which regions may hold different scores, because one was not waited for or has
// already dropped its own. A peer's ranks need not fit such standings, so each region seals them on its own.
func (c *globalClose) lastPartial() (period int64) {
	for _, waiver := range c.def.Seasons.GetWaivers() {
		period = max(period, waiver.Through)
	}
	for _, survey := range c.surveys {
		for _, f := range survey.Followed {
			period = max(period, f.Heard.GetEvicted())
		}
	}
	return period
}

// aloneThrough is the last period that this region seals without copying from a peer.
func (r *Region) aloneThrough(c *globalClose) int64 {
	for _, peer := range r.cfg.Peers {
		if peer.Name < r.cfg.Region || c.sealedBy(peer.Name) > c.sealed {
			return min(c.ready, c.lastPartial())
		}
	}
	return c.ready
}

// sealGlobal seals what can be sealed now, and raises each board's sealed. Having to wait for a peer is no error.
func (r *Region) sealGlobal(ctx context.Context, closes []*globalClose) error {
	alone := newSealPlan(r.Shards())
	for _, c := range closes {
		if through := r.aloneThrough(c); through > c.sealed {
			alone.add(c, through, nil)
		}
	}
	if err := r.sealInOrder(ctx, alone); err != nil {
		return err
	}
	for _, peer := range r.cfg.Peers {
		behind := slices.DeleteFunc(slices.Clone(closes), func(c *globalClose) bool {
			return c.sealedBy(peer.Name) <= c.sealed
		})
		if len(behind) == 0 {
			continue
		}
		answers, err := r.askErasedPlaces(ctx, peer, behind)
		if err != nil {
			// The catalog's follower reports the link, and another peer may have sealed too.
			r.logger.Debug("cannot ask for erased members' places", "region", peer.Name, "err", err)
			continue
		}
		if err := r.sealInOrder(ctx, r.planCopy(peer.Name, behind, answers)); err != nil {
			return err
		}
	}
	return nil
}

// askErasedPlaces returns a peer's answers by shard. They are nil if its release does not know the question.
func (r *Region) askErasedPlaces(
	ctx context.Context, peer regions.RemoteRegion, closes []*globalClose,
) ([]*wire.ErasedPlaces, error) {
	var queries []*wire.PlacesQuery
	for _, c := range closes {
		query := &wire.PlacesQuery{Board: board.Identity(c.def), After: c.sealed, Through: c.sealedBy(peer.Name)}
		queries = append(queries, query)
	}
	answers := make([]*wire.ErasedPlaces, r.Shards())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for shard := range answers {
		group.Go(func() (err error) {
			answers[shard], err = r.Regions.Client.ErasedPlaces(ctx, peer.Name, shard, queries)
			return err
		})
	}
	return answers, group.Wait()
}

func (r *Region) erasedPlacesHere(ctx context.Context, shard int, queries []*wire.PlacesQuery) (*wire.ErasedPlaces, error) {
	catalog, err := r.BoardsToWrite()
	if err != nil {
		return nil, err
	}
	var places *wire.ErasedPlaces
	err = r.node.Shards.Inspect(shard, func(s *board.State) { places = s.ErasedPlaces(catalog, queries) })
	return places, err
}

// planCopy has each shard seal the periods that all of a peer's shards have answered for.
func (r *Region) planCopy(peer string, closes []*globalClose, answers []*wire.ErasedPlaces) *sealPlan {
	plan := newSealPlan(len(answers))
	if slices.ContainsFunc(answers, func(a *wire.ErasedPlaces) bool { return len(a.GetBoards()) != len(closes) }) {
		for _, c := range closes {
			plan.add(c, c.sealedBy(peer), nil)
		}
		return plan
	}
	for i, c := range closes {
		through, tooMany := int64(math.MaxInt64), false
		erasedSlots := make([][]*stored.ErasedSlot, len(answers))
		for shard, answer := range answers {
			places := answer.Boards[i]
			through, tooMany = min(through, places.Through), tooMany || places.TooMany
			erasedSlots[shard] = places.ErasedSlots
		}
		if tooMany {
			r.logger.Warn("too many members were erased to copy their places; the final global standings lack them",
				"board", c.def.Name, "region", peer)
			erasedSlots = nil
		}
		if through > c.sealed {
			plan.add(c, through, erasedSlots)
		}
	}
	for shard, answer := range answers {
		if len(answer.Erasures) == 0 {
			plan.calls[shard] = nil
		} else {
			plan.calls[shard].Erasures = answer.Erasures
		}
	}
	return plan
}

// sealPlan is what each shard is to do for some boards.
type sealPlan struct {
	closes []*globalClose
	// calls is by shard. It has nil for a shard that must wait.
	calls []*wire.Advance
}

func newSealPlan(shards int) *sealPlan {
	plan := &sealPlan{calls: make([]*wire.Advance, shards)}
	for shard := range plan.calls {
		plan.calls[shard] = new(wire.Advance)
	}
	return plan
}

// add takes a peer's erased slots by shard, or nil.
func (p *sealPlan) add(c *globalClose, through int64, erasedSlots [][]*stored.ErasedSlot) {
	p.closes = append(p.closes, c)
	for shard, call := range p.calls {
		progress := &stored.Progress{Board: c.def.Incarnation, SealedGlobal: through}
		if erasedSlots != nil {
			progress.ErasedSlots = erasedSlotsHere(c.def, through, erasedSlots[shard])
		}
		call.Boards = append(call.Boards, c.def)
		call.Progress = append(call.Progress, progress)
	}
}

// erasedSlotsHere moves a peer's erased slots, up to a period, to this region's incarnation of their board.
func erasedSlotsHere(def *board.Definition, through int64, theirs []*stored.ErasedSlot) (erasedSlots []*stored.ErasedSlot) {
	for _, g := range theirs {
		if g.Period <= through {
			g = proto.CloneOf(g)
			g.Board = def.Incarnation
			erasedSlots = append(erasedSlots, g)
		}
	}
	return erasedSlots
}

// sealInOrder goes shard by shard, and stops at the first that cannot seal yet. An erasure in a sealed shard waits for
// the others to seal, and a shard seals only after its own erasures. In any other order, two shards that had each
// sealed another board could wait for each other for good.
func (r *Region) sealInOrder(ctx context.Context, plan *sealPlan) error {
	if len(plan.closes) == 0 {
		return nil
	}
	for shard, call := range plan.calls {
		if call == nil {
			return nil
		}
		surveys, err := r.advanceShard(ctx, shard, call)
		if err != nil {
			return err
		}
		for i, survey := range surveys {
			if survey.SealedGlobal < call.Progress[i].SealedGlobal {
				return nil
			}
		}
	}
	for i, c := range plan.closes {
		c.sealed = plan.calls[0].Progress[i].SealedGlobal
	}
	return nil
}

// sealEverywhere has every shard seal a table that one has sealed, as its ranks hold only then.
func (r *Region) sealEverywhere(ctx context.Context, t board.Table) error {
	progress := &stored.Progress{Board: t.Def.Incarnation, Sealed: t.Period}
	call := &wire.Advance{Boards: []*board.Definition{t.Def}, Progress: []*stored.Progress{progress}}
	surveys, err := r.advance(ctx, call)
	if err != nil || !t.Global {
		return err
	}
	c := r.newGlobalClose(t.Def, surveys[0], t.Period)
	if err := r.sealGlobal(ctx, []*globalClose{c}); err != nil {
		return err
	}
	if c.sealed < t.Period {
		return unavailable("the global standings of board %q are being made final; try again", t.Def.Name)
	}
	return nil
}
