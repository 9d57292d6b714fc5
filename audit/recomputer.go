package audit

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/memory"
)

const (
	recomputeEvery = 200 * time.Millisecond
	// recomputeTimeout is for one shard.
	recomputeTimeout = time.Hour
	// maxRecomputeRounds bounds how often a shard is gone through again, for members who were voided meanwhile.
	maxRecomputeRounds = 10
)

// Recomputer applies a board's present weights to its earlier actions.
//
// The catalog says that a recomputation is under way, and its owner has the shards carry it out. Each member's entry
// notes that it has been reached, so after a crash the work is simply begun again.
type Recomputer struct{ cfg *Config }

func newRecomputer(cfg *Config, events *eventDecoder) *Recomputer {
	wire.RegisterRecomputationsServer(cfg.Services, recomputeServer{cfg, events})
	return &Recomputer{cfg}
}

// Begin returns the board with its recomputation, once it has checked that the events are held.
func (r *Recomputer) Begin(ctx context.Context, name, keyName string) (*board.Definition, error) {
	boards, err := r.cfg.Catalog.Latest(ctx)
	if err != nil {
		return nil, err
	}
	old, err := boards.Find(board.KindBoard, name)
	if err != nil {
		return nil, err
	}
	planned, err := catalog.WithRecomputation(old, r.cfg.Clock.Now().UnixNano())
	if err != nil || planned == old {
		return planned, err
	}
	if err := r.inEachShard(ctx, planned, true); err != nil {
		return nil, err
	}
	results, err := r.cfg.Catalog.Change(ctx, keyName, catalog.Recompute{Name: name})
	if err != nil {
		return nil, err
	}
	return results[0].Definition, results[0].Err
}

func (r *Recomputer) inEachShard(ctx context.Context, def *board.Definition, dryRun bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelShards)
	for number := range r.cfg.Directory.Shards() {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, recomputeTimeout)
			defer cancel()
			request := &wire.RecomputeRequest{Shard: uint32(number), Board: stored.DefinitionOf(def), DryRun: dryRun}
			at, err := wire.NewRecomputationsClient(r.cfg.Router.Owner(number)).Recompute(ctx, request)
			if err == nil && !dryRun {
				r.cfg.Freshener.AcknowledgeEverywhere(ctx, number, at.Sequence)
			}
			return err
		})
	}
	return group.Wait()
}

// run carries recomputations out while this node owns the catalog, one at a time, until ctx ends.
func (r *Recomputer) run(ctx context.Context) {
	failures := r.cfg.Failures.WithLabelValues("recompute")
	r.cfg.Env.Every(ctx, recomputeEvery, func(time.Time) {
		boards, err := r.cfg.Catalog.Local()
		if err != nil || !r.cfg.Directory.Owns(r.cfg.Directory.CatalogSlot()) {
			return
		}
		for def := range boards.Recomputing() {
			if err := r.carryOut(ctx, def); err != nil && ctx.Err() == nil {
				failures.Inc()
				r.cfg.Logger.Warn("cannot recompute yet; trying again", "board", def.Name, "err", err)
				r.cfg.Env.Sleep(ctx, time.Second)
			}
		}
	})
}

func (r *Recomputer) carryOut(ctx context.Context, def *board.Definition) error {
	end := catalog.EndRecomputation{Board: def.Incarnation, Version: def.RunningRecomputation().Version}
	if err := r.inEachShard(ctx, def, false); err != nil {
		cause := problem.From(err)
		// A board that has been deleted goes on when it is brought back.
		mayPass := cause.Code.Resend() && cause.Code != problem.MemoryFull || cause.Code == problem.BoardNotFound
		if ctx.Err() != nil || mayPass {
			return err
		}
		end.Fault = cause.Detail
		r.cfg.Logger.Error("a recomputation has failed, and some members may have the new weights",
			"board", def.Name, "err", err)
	}
	_, err := r.cfg.Catalog.Change(ctx, "", end)
	return err
}

// recomputeServer implements wire.RecomputationsServer.
type recomputeServer struct {
	cfg    *Config
	events *eventDecoder
}

func (s recomputeServer) Recompute(ctx context.Context, request *wire.RecomputeRequest) (*wire.Position, error) {
	records := boardRecords{
		cfg: s.cfg, events: s.events, shard: int(request.Shard), def: request.Board.Domain(), useDatabase: true,
	}
	boards, err := s.cfg.Catalog.Latest(ctx)
	if err != nil {
		return nil, err
	}
	if request.DryRun && s.isSurelyHeld(ctx, boards, records) {
		return new(wire.Position), nil
	}
	for range maxRecomputeRounds {
		skipped, err := recomputeOnce(ctx, records, request.DryRun)
		if err != nil || skipped == 0 {
			return s.cfg.Replicas.Committed(records.shard).Wire(), err
		}
	}
	return nil, problem.New(problem.Busy, "events are being voided too often to recompute their members")
}

// isSurelyHeld spares a check of every member, if all scores came from events and the journal has never been trimmed.
func (s recomputeServer) isSurelyHeld(ctx context.Context, boards *catalog.Catalog, records boardRecords) bool {
	extent, err := s.cfg.Journal.Log(records.shard).Extent(ctx)
	def := records.def
	return err == nil && extent.First <= 1 && boards.LastRestore() == 0 && def.Replacement == nil && !def.FromBackup
}

// recomputeOnce returns how many members have to be gone through again.
func recomputeOnce(ctx context.Context, records boardRecords, dryRun bool) (skipped int, _ error) {
	cfg := records.cfg
	end, err := cfg.Replicas.Confirm(ctx, records.shard)
	if err != nil {
		return 0, err
	}
	reweighing := shard.NewReweighing(records.def, cfg.Clock.Settled().UnixNano())
	takeVoid := func(_ board.Place, record *stored.Record) error {
		reweighing.TakeVoid(record)
		return nil
	}
	if _, err := records.read(ctx, stored.Needles{stored.NeedleOfVoids()}, 0, end, takeVoid); err != nil {
		return 0, err
	}
	var reservation memory.Reservation
	defer reservation.Release()
	var reserved int64
	take := func(at board.Place, record *stored.Record) error {
		if err := reweighing.Take(at, record); err != nil || reweighing.Bytes() <= reserved {
			return err
		}
		reserved = reweighing.Bytes() + 64*memory.KiB
		return reservation.Resize(cfg.Memory, reserved)
	}
	w, err := records.readAll(ctx, 0, end, take)
	if err != nil {
		return 0, err
	}
	if w.missing.DatabaseDown {
		return 0, unavailable("%s", w.missing.Detail)
	}
	steps := []func(*shard.Draft) (bool, error){reweighing.Check, reweighing.Rescore}
	if dryRun {
		steps = steps[:1]
	}
	for _, step := range steps {
		for done := false; !done; {
			err := records.decide(ctx, &end, take, func(draft *shard.Draft, _ *board.Definition) (err error) {
				done, err = step(draft)
				return err
			})
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return 0, err
			}
		}
	}
	return reweighing.Skipped, nil
}
