package seasons

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Sealer seals global standings so that all regions end up with the same.
//
// A member who is erased before global standings are sealed has no place in them, and one who is erased afterwards
// keeps a nameless one. An erasure reaches each region at another moment, so only one region's seal may count.
//
// The region that is first by name seals on its own. Any other waits until a peer has sealed, and copies that peer's
// erased slots. A shard takes them only while it has carried out exactly the peer's erasures. Both then have the same
// remaining members and the same erased slots, and so the same standings.
type Sealer struct {
	cfg    *Config
	shards *shardClient
}

// SealEverywhere has every shard seal a table that one of them has sealed. Only then are its ranks settled.
func (s *Sealer) SealEverywhere(ctx context.Context, table board.Table) error {
	surveys, err := s.shards.advanceBoard(ctx, table.Def, &stored.Progress{Sealed: table.Period})
	if err != nil || !table.Global {
		return err
	}
	c := newGlobalClose(sealedBoard{def: table.Def, through: table.Period, surveys: surveys}, s.cfg.Peers)
	if err := s.sealGlobal(ctx, []*globalClose{c}); err != nil {
		return err
	}
	if c.sealed < table.Period {
		return unavailable("the global standings of board %q are being made final; try again", table.Def.Name)
	}
	return nil
}

// ErasedPlaces answers another region's question about a shard that this node owns.
func (s *Sealer) ErasedPlaces(
	ctx context.Context, number int, queries []*wire.PlacesQuery,
) (*wire.ErasedPlaces, error) {
	boards, err := s.cfg.Catalog.Latest(ctx)
	if err != nil {
		return nil, err
	}
	var places *wire.ErasedPlaces
	err = s.cfg.Shards.Inspect(
		number, func(state *shard.State) { places = state.Exchange().ErasedPlaces(boards, queries) })
	return places, err
}

// globalClose is a board whose global standings are due to be sealed.
type globalClose struct {
	def *board.Definition
	// surveys are from before any sealing.
	surveys surveys
	// Each is the last period to have come that far: its grace is over, all regions' scores have arrived, and every
	// shard has sealed it.
	due, ready, sealed int64
}

// newGlobalClose covers the periods that the region has sealed for its own scores.
func newGlobalClose(b sealedBoard, peers []string) *globalClose {
	c := &globalClose{def: b.def, surveys: b.surveys, due: b.through, ready: b.through, sealed: b.through}
	for _, survey := range b.surveys {
		arrived := surveys{survey}.reachedByAll(b.def, peers, b.through, (*stored.Followed).GetSealed)
		c.ready = min(c.ready, max(arrived, survey.SealedGlobal))
		c.sealed = min(c.sealed, survey.SealedGlobal)
	}
	return c
}

// sealedBy is the last period that is ready here, and that a peer is known to have sealed.
func (c *globalClose) sealedBy(peer string) int64 {
	through := c.ready
	for _, survey := range c.surveys {
		through = min(through, max(survey.SealedGlobal, sealedGlobalThere(followedIn(survey, peer))))
	}
	return through
}

// lastPartial is the last period for which regions may hold different scores, because one was not waited for or has
// already dropped its own. A peer's ranks need not fit such standings, so each region seals them on its own.
func (c *globalClose) lastPartial() (period int64) {
	for _, waiver := range c.def.Seasons.Waivers {
		period = max(period, waiver.Through)
	}
	for _, survey := range c.surveys {
		for _, followed := range survey.Followed {
			period = max(period, followed.RemoteProgress.GetEvicted())
		}
	}
	return period
}

// aloneThrough is the last period that this region seals without copying from a peer.
func (s *Sealer) aloneThrough(c *globalClose) int64 {
	for _, peer := range s.cfg.Peers {
		if peer < s.cfg.Region || c.sealedBy(peer) > c.sealed {
			return min(c.ready, c.lastPartial())
		}
	}
	return c.ready
}

// sealGlobal seals what can be sealed now, and raises each board's sealed. Having to wait for a peer is no error.
func (s *Sealer) sealGlobal(ctx context.Context, closes []*globalClose) error {
	alone := newSealPlan(s.cfg.Directory.Shards())
	for _, c := range closes {
		if through := s.aloneThrough(c); through > c.sealed {
			alone.add(c, through, nil)
		}
	}
	if err := s.sealInOrder(ctx, alone); err != nil {
		return err
	}
	for _, peer := range s.cfg.Peers {
		behind := slices.DeleteFunc(
			slices.Clone(closes), func(c *globalClose) bool { return c.sealedBy(peer) <= c.sealed })
		if len(behind) == 0 {
			continue
		}
		answers, err := s.askErasedPlaces(ctx, peer, behind)
		if err != nil {
			// The catalog's follower reports the link, and another peer may have sealed too.
			s.cfg.Logger.Debug("cannot ask for erased members' places", "region", peer, "err", err)
			continue
		}
		if err := s.sealInOrder(ctx, s.planCopy(peer, behind, answers)); err != nil {
			return err
		}
	}
	return nil
}

// askErasedPlaces returns a peer's answers by shard. They are nil if its release does not know the question.
func (s *Sealer) askErasedPlaces(
	ctx context.Context, peer string, closes []*globalClose,
) ([]*wire.ErasedPlaces, error) {
	var queries []*wire.PlacesQuery
	for _, c := range closes {
		identity := stored.DefinitionOf(c.def.GlobalIdentity())
		queries = append(queries, &wire.PlacesQuery{Board: identity, After: c.sealed, Through: c.sealedBy(peer)})
	}
	answers := make([]*wire.ErasedPlaces, s.cfg.Directory.Shards())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelShards)
	for number := range answers {
		group.Go(func() (err error) {
			answers[number], err = s.cfg.Regions.ErasedPlaces(ctx, peer, number, queries)
			return err
		})
	}
	return answers, group.Wait()
}

// planCopy has each shard seal the periods that all of a peer's shards have answered for.
func (s *Sealer) planCopy(peer string, closes []*globalClose, answers []*wire.ErasedPlaces) *sealPlan {
	plan := newSealPlan(len(answers))
	if slices.ContainsFunc(answers, func(a *wire.ErasedPlaces) bool { return len(a.GetBoards()) != len(closes) }) {
		for _, c := range closes {
			plan.add(c, c.sealedBy(peer), nil)
		}
		return plan
	}
	for i, c := range closes {
		through := int64(board.Never)
		tooMany := false
		erasedSlots := make([][]*stored.ErasedSlot, len(answers))
		for number, answer := range answers {
			places := answer.Boards[i]
			through = min(through, places.Through)
			tooMany = tooMany || places.TooMany
			erasedSlots[number] = places.ErasedSlots
		}
		if tooMany {
			s.cfg.Logger.Warn("too many members were erased to copy their places; the final global standings lack them",
				"board", c.def.Name, "region", peer)
			erasedSlots = nil
		}
		if through > c.sealed {
			plan.add(c, through, erasedSlots)
		}
	}
	for number, answer := range answers {
		if len(answer.Erasures) == 0 {
			plan.calls[number] = nil
		} else {
			plan.calls[number].erasures = answer.Erasures
		}
	}
	return plan
}

// sealInOrder goes shard by shard, and stops at the first that cannot seal yet. An erasure in a sealed shard waits for
// the others to seal, and a shard seals only after its own erasures. In any other order, two shards that had each
// sealed another board could wait for each other for good.
func (s *Sealer) sealInOrder(ctx context.Context, plan *sealPlan) error {
	if len(plan.closes) == 0 {
		return nil
	}
	for number, call := range plan.calls {
		if call == nil {
			return nil
		}
		answers, err := s.shards.advanceShard(ctx, number, *call)
		if err != nil {
			return err
		}
		for i, survey := range answers {
			if survey.SealedGlobal < call.progress[i].SealedGlobal {
				return nil
			}
		}
	}
	for i, c := range plan.closes {
		c.sealed = plan.calls[0].progress[i].SealedGlobal
	}
	return nil
}

// sealPlan is what each shard is to do for some boards.
type sealPlan struct {
	closes []*globalClose
	// calls is by shard. It has nil for a shard that must wait.
	calls []*advance
}

func newSealPlan(shards int) *sealPlan {
	plan := &sealPlan{calls: make([]*advance, shards)}
	for number := range plan.calls {
		plan.calls[number] = new(advance)
	}
	return plan
}

// add takes a peer's erased slots by shard, or nil.
func (p *sealPlan) add(c *globalClose, through int64, erasedSlots [][]*stored.ErasedSlot) {
	p.closes = append(p.closes, c)
	for number, call := range p.calls {
		progress := &stored.Progress{SealedGlobal: through}
		if erasedSlots != nil {
			progress.ErasedSlots = adoptErasedSlots(c.def, through, erasedSlots[number])
		}
		call.add(c.def, progress)
	}
}

// adoptErasedSlots moves a peer's erased slots, up to a period, to this region's incarnation of their board.
func adoptErasedSlots(def *board.Definition, through int64, theirs []*stored.ErasedSlot) (ours []*stored.ErasedSlot) {
	for _, slot := range theirs {
		if slot.Period <= through {
			slot = proto.CloneOf(slot)
			slot.Board = def.Incarnation
			ours = append(ours, slot)
		}
	}
	return ours
}
