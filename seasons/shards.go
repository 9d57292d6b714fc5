package seasons

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// parallelShards bounds the calls to shards that are under way together.
const parallelShards = 32

// advance is some progress for a shard to make with boards' periods.
type advance struct {
	boards []*board.Definition
	// progress has an element for each board, or none if the shard is only to be surveyed.
	progress []*stored.Progress
	// Unless erasures is empty, the shard makes no progress while the digest of its erasures is another.
	erasures []byte
	// Unless closedThrough is 0, the progress is made by Draft.AdvanceLazily.
	closedThrough int64
	// define has the shard journal each board's definition, if it holds an earlier one.
	define bool
}

func (a *advance) add(def *board.Definition, progress *stored.Progress) {
	progress.Board = def.Incarnation
	a.boards = append(a.boards, def)
	a.progress = append(a.progress, progress)
}

// surveys has each shard's account of one board's periods.
type surveys []*wire.Survey

// periodsToRecord lists, in order, the periods that have entries or whose times the calendar will forget.
func (s surveys) periodsToRecord(def *board.Definition, global bool) (periods []int64) {
	for _, survey := range s {
		if global {
			periods = append(periods, survey.GetGlobalPeriods()...)
		} else {
			periods = append(periods, survey.GetPeriods()...)
		}
	}
	for _, cut := range def.Seasons.Cuts {
		periods = append(periods, cut.Period, cut.Period+1)
	}
	slices.Sort(periods)
	return slices.Compact(periods)
}

// reachedByAll is the last period, up to a limit, that every peer has reached in every shard, or need not reach.
func (s surveys) reachedByAll(
	def *board.Definition, peers []string, limit int64, reached func(*stored.Followed) int64,
) int64 {
	for _, peer := range peers {
		for _, survey := range s {
			limit = min(limit, max(reached(followedIn(survey, peer)), def.WaivedThrough(peer)))
		}
	}
	return limit
}

// incompletePeers lists the peers whose scores in a period some shard may lack.
func (s surveys) incompletePeers(peers []string, period int64) (incomplete []string) {
	for _, peer := range peers {
		lacks := func(survey *wire.Survey) bool {
			followed := followedIn(survey, peer)
			return followed.GetSealed() < period || followed.RemoteProgress.GetEvicted() >= period
		}
		if slices.ContainsFunc(s, lacks) {
			incomplete = append(incomplete, peer)
		}
	}
	return incomplete
}

// followedIn returns nil unless the shard has all of a region's scores.
func followedIn(survey *wire.Survey, region string) *stored.Followed {
	for _, followed := range survey.Followed {
		if followed.Region == region {
			return followed
		}
	}
	return nil
}

func sealedGlobalThere(followed *stored.Followed) int64 {
	return followed.GetRemoteProgress().GetSealedGlobal()
}

// shardClient takes progress to the shards' owners.
type shardClient struct{ cfg *Config }

func newShardClient(cfg *Config) *shardClient {
	wire.RegisterPeriodsServer(cfg.Services, shardServer{cfg})
	return &shardClient{cfg}
}

// survey returns the surveys of each board.
func (c *shardClient) survey(ctx context.Context, defs ...*board.Definition) ([]surveys, error) {
	return c.advanceAll(ctx, advance{boards: defs})
}

// advanceBoard has every shard make some progress with one board.
func (c *shardClient) advanceBoard(
	ctx context.Context, def *board.Definition, progress *stored.Progress,
) (surveys, error) {
	var call advance
	call.add(def, progress)
	byBoard, err := c.advanceAll(ctx, call)
	return byBoard[0], err
}

// advanceAll has every shard make some progress, and returns the surveys of each board. After an error, those of the
// shards that failed are nil.
func (c *shardClient) advanceAll(ctx context.Context, call advance) ([]surveys, error) {
	shards := c.cfg.Directory.Shards()
	byBoard := make([]surveys, len(call.boards))
	for i := range byBoard {
		byBoard[i] = make(surveys, shards)
	}
	defs := stored.DefinitionsOf(call.boards)
	err := c.cfg.inEachShard(func(number int) error {
		answers, err := c.send(ctx, number, call, defs)
		for i, survey := range answers {
			byBoard[i][number] = survey
		}
		return err
	})
	return byBoard, err
}

// inEachShard works on several shards at once, and on the others even if one fails.
func (cfg *Config) inEachShard(work func(number int) error) error {
	var group errgroup.Group
	group.SetLimit(parallelShards)
	for number := range cfg.Directory.Shards() {
		group.Go(func() error { return work(number) })
	}
	return group.Wait()
}

// advanceShard returns the shard's survey of each board.
func (c *shardClient) advanceShard(ctx context.Context, number int, call advance) ([]*wire.Survey, error) {
	return c.send(ctx, number, call, stored.DefinitionsOf(call.boards))
}

// send takes the call's boards in their stored form, which the calls to all shards can share.
func (c *shardClient) send(
	ctx context.Context, number int, call advance, defs []*stored.Definition,
) ([]*wire.Survey, error) {
	reply, err := wire.NewPeriodsClient(c.cfg.Owner(number)).Advance(ctx, &wire.AdvanceRequest{
		Shard:         uint32(number),
		Boards:        defs,
		Progress:      call.progress,
		Erasures:      call.erasures,
		ClosedThrough: call.closedThrough,
		Define:        call.define,
	})
	c.cfg.Acknowledge(number, reply.GetSequence())
	return reply.GetSurveys(), err
}

// shardServer implements wire.PeriodsServer.
type shardServer struct{ cfg *Config }

func (s shardServer) Advance(ctx context.Context, request *wire.AdvanceRequest) (*wire.AdvanceReply, error) {
	number := int(request.Shard)
	defs := stored.DomainDefinitions(request.Boards)
	remaining := &advance{
		boards: defs, progress: request.Progress, erasures: request.Erasures, closedThrough: request.ClosedThrough,
	}
	if request.Define {
		if err := s.define(number, defs); err != nil {
			return nil, err
		}
	}
	for len(remaining.progress) > 0 {
		if err := s.cfg.Shards.Decide(number, remaining); err != nil {
			return nil, err
		}
	}
	// If nothing had to be journaled, only this shows that the copy is the owner's.
	if _, err := s.cfg.Replicas.Confirm(ctx, number); err != nil {
		return nil, err
	}
	reply := new(wire.AdvanceReply)
	err := s.cfg.Shards.Inspect(number, func(state *shard.State) {
		for _, def := range defs {
			survey := state.Survey(def.Incarnation)
			if request.Define {
				contents := state.Boards.Contents(def.Incarnation)
				survey.Empty = contents.Empty
				survey.Least = contents.Least
				survey.Greatest = contents.Greatest
			}
			reply.Surveys = append(reply.Surveys, survey)
		}
	})
	reply.Sequence = s.cfg.Replicas.Committed(number).Sequence
	return reply, err
}

func (s shardServer) define(number int, defs []*board.Definition) error {
	return s.cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, boards *catalog.Catalog) error {
		for _, named := range defs {
			if def, deleted := boards.Current(named); deleted == nil && draft.State().Boards.Outdated(def) {
				draft.Use(def)
			}
		}
		return nil
	}))
}

// Decide implements actors.Decider. It removes from a the progress that it has dealt with.
func (a *advance) Decide(draft *shard.Draft, boards *catalog.Catalog) error {
	if len(a.erasures) > 0 && !bytes.Equal(a.erasures, draft.State().Erasures.Digest()) {
		a.progress = nil
	}
	for len(a.progress) > 0 && !draft.Full() {
		switch def, deleted := boards.Current(a.boards[0]); {
		case deleted != nil:
		case a.closedThrough != 0:
			draft.AdvanceLazily(def, a.progress[0], a.closedThrough)
		default:
			draft.Advance(def, a.progress[0])
		}
		a.boards = a.boards[1:]
		a.progress = a.progress[1:]
	}
	return nil
}
