package audit

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/wire"
)

// Eraser erases members.
type Eraser struct {
	cfg   *Config
	local *shardEraser
}

func newEraser(cfg *Config) *Eraser {
	local := &shardEraser{cfg: cfg, failures: cfg.Failures.WithLabelValues("erase")}
	wire.RegisterErasuresServer(cfg.Services, erasureServer{local})
	return &Eraser{cfg: cfg, local: local}
}

// Erase removes a member from this region's boards of an entity. The journal, the history database and the other
// regions follow later, and the receipt tracks them.
func (e *Eraser) Erase(ctx context.Context, entity, member, keyName string) (Receipt, error) {
	number := board.ShardOf(member, e.cfg.Directory.Shards())
	request := &wire.EraseRequest{Entity: entity, Member: member, KeyName: keyName}
	reply, err := wire.NewErasuresClient(e.cfg.Router.Owner(number)).Erase(ctx, request)
	if err != nil {
		return Receipt{}, err
	}
	e.cfg.Freshener.AcknowledgeEverywhere(ctx, number, reply.Sequence)
	traces := map[string]Traces{e.cfg.Region: {Boards: true}}
	for _, peer := range e.cfg.Peers {
		traces[peer] = Traces{}
	}
	return newReceipt(number, reply.Erasure, traces), nil
}

// Recall follows a restore. It applies the erasures that the history database knows of, and returns a sentence that
// tells the operator what becomes of the erasures since the backup.
func (e *Eraser) Recall(ctx context.Context) string {
	var err error
	for number := 0; number < e.cfg.Directory.Shards() && err == nil; number++ {
		_, err = wire.NewErasuresClient(e.cfg.Router.Owner(number)).Recall(ctx, &wire.SlotRequest{Slot: uint32(number)})
	}
	switch {
	case e.cfg.copiesEvents() && err == nil:
		return "erasures since the backup have been applied again from the history database"
	case e.cfg.copiesEvents():
		return "erasures since the backup are not applied yet, and will be once the history database answers"
	case len(e.cfg.Peers) > 0:
		return "erasures since the backup will be applied again as the peers answer"
	}
	return "erasures since the backup cannot be applied again, " +
		"as there is no --history-db or --peer to learn them from; repeat them"
}

// erasureServer implements wire.ErasuresServer.
type erasureServer struct{ local *shardEraser }

func (s erasureServer) Erase(ctx context.Context, request *wire.EraseRequest) (*wire.EraseReply, error) {
	cfg := s.local.cfg
	number := board.ShardOf(request.Member, cfg.Directory.Shards())
	erasure, err := s.local.erase(ctx, number, request)
	return &wire.EraseReply{Erasure: erasure, Sequence: cfg.Replicas.Committed(number).Sequence}, err
}

func (s erasureServer) Recall(ctx context.Context, request *wire.SlotRequest) (_ *wire.Empty, err error) {
	_, err = s.local.recall(ctx, int(request.Slot))
	return new(wire.Empty), err
}

func (s erasureServer) Lives(ctx context.Context, request *wire.LivesRequest) (*wire.LivesReply, error) {
	cfg := s.local.cfg
	if _, err := cfg.Replicas.Confirm(ctx, int(request.Shard)); err != nil {
		return nil, err
	}
	entity := board.Entity{Name: request.Entity, Since: request.EntitySince}
	reply := &wire.LivesReply{Lives: map[string]int64{}}
	err := cfg.Shards.Inspect(int(request.Shard), func(state *shard.State) {
		for _, member := range request.Members {
			if life := state.Erasures.LeastLife(entity, member); life != 0 {
				reply.Lives[member] = life
			}
		}
	})
	return reply, err
}
