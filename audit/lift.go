package audit

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// liftTimeout is how long a lift waits for an erasure that has only just been made.
	liftTimeout = 5 * time.Second
	liftPoll    = 100 * time.Millisecond
)

// List returns up to limit of the region's erasures in a fixed order, after that of a receipt unless it is empty.
func (r *Receipts) List(ctx context.Context, after string, limit int) (list []Erasure, _ error) {
	first, last, _ := parseReceiptID(after)
	for number := first; number < r.cfg.Directory.Shards() && len(list) < limit; number++ {
		request := &wire.ErasureRequest{Shard: uint32(number), Erasure: last, Limit: uint32(limit - len(list))}
		reply, err := wire.NewErasuresClient(r.cfg.Router.Owner(number)).List(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, erasure := range reply.Erasures {
			list = append(list, describeErasure(number, erasure))
		}
		last = nil
	}
	return list, nil
}

// Lift lets the id of an erasure start afresh, in all regions. First, every region's boards and database must be rid
// of the member, or the id would get some of its past back.
func (r *Receipts) Lift(ctx context.Context, id, keyName string) error {
	for deadline := r.cfg.Env.Clock.Now().Add(liftTimeout); ; {
		receipt, err := r.Get(ctx, id)
		if err != nil || !receipt.LiftedAt.IsZero() {
			return err
		}
		behind := slices.DeleteFunc(slices.Sorted(maps.Keys(receipt.Regions)), func(region string) bool {
			return receipt.Regions[region].Boards && receipt.Regions[region].Database
		})
		if len(behind) == 0 {
			break
		}
		if r.cfg.Env.Clock.Now().After(deadline) || !r.cfg.Env.Sleep(ctx, liftPoll) {
			return unavailable("the erasure has yet to reach the boards and the database of region %s; try again",
				behind[0])
		}
	}
	number, erasure, _ := parseReceiptID(id)
	request := &wire.ErasureRequest{Shard: uint32(number), Erasure: erasure, KeyName: keyName}
	reply, err := wire.NewErasuresClient(r.cfg.Router.Owner(number)).Lift(ctx, request)
	if err == nil {
		r.cfg.Freshener.AcknowledgeEverywhere(ctx, number, reply.Sequence)
	}
	return err
}

func (s erasureServer) Lift(_ context.Context, request *wire.ErasureRequest) (*wire.EraseReply, error) {
	cfg := s.local.cfg
	number := int(request.Shard)
	var erasure *stored.Erasure
	err := cfg.Shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		erasure = draft.State().Erasures.Find(request.Erasure)
		if erasure == nil {
			return problem.New(problem.ReceiptNotFound, "there is no such receipt in this region")
		}
		if erasure.Lifted == 0 {
			erasure = draft.Lift(erasure, cfg.Clock.Now().UnixNano(), request.KeyName)
		}
		return nil
	}))
	return &wire.EraseReply{Erasure: erasure, Sequence: cfg.Replicas.Committed(number).Sequence}, err
}

func (s erasureServer) List(ctx context.Context, request *wire.ErasureRequest) (*wire.ErasureList, error) {
	cfg := s.local.cfg
	if _, err := cfg.Replicas.Confirm(ctx, int(request.Shard)); err != nil {
		return nil, err
	}
	reply := new(wire.ErasureList)
	err := cfg.Shards.Inspect(int(request.Shard), func(state *shard.State) {
		for erasure := range state.Erasures.List(request.Erasure) {
			if len(reply.Erasures) == int(request.Limit) {
				break
			}
			reply.Erasures = append(reply.Erasures, erasure)
		}
	})
	return reply, err
}
