// Package leagues seats the members of a league in cohorts, and moves them between tiers.
//
// A cohort is a segment of its period's table, so it is read like any other. Its members lie on all shards:
//
//   - A member's first score in a period leaves them unseated. Their shard's owner then takes seats from the catalog,
//     which gives none out twice, and journals each member's cohort if they are still unseated. So no cohort exceeds
//     its size, and nobody has two seats. A failure between the two steps leaves seats empty.
//   - When a period is sealed, its standings give each member's next tier. A move names that tier and not a step, so
//     making it twice changes nothing. A shard seats nobody in the next period until it has all its moves.
package leagues

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// seatEvery is how often a node looks for members who wait for a seat. A write waits for its own member's seat, so
	// this is for those whose tiers were not known then, and for failures.
	seatEvery = 100 * time.Millisecond
	// parallelShards bounds the calls to shards that are under way together.
	parallelShards = 16
)

// Catalog is the region's boards. routing.Catalog describes the methods.
type Catalog interface {
	Local() (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// Directory says what this node owns. routing.Directory describes the methods.
type Directory interface {
	Shards() int
	Owns(slot int) bool
}

// LocalShards is this node's copies of the shards. actors.Shards describes the methods.
type LocalShards interface {
	Inspect(number int, look func(*shard.State)) error
	Decide(number int, decider actors.Decider) error
}

// Replicas knows this node's places in the journal. actors.Replicas describes the methods.
type Replicas interface {
	Confirm(ctx context.Context, slot int) (journal.Position, error)
	Committed(slot int) journal.Position
}

// Config is what this package needs of the node.
type Config struct {
	Catalog   Catalog
	Directory Directory
	Shards    LocalShards
	Replicas  Replicas
	Services  grpc.ServiceRegistrar
	// Owner connects to a slot's owner, and Acknowledge makes this node's reads wait for a sequence.
	Owner       func(slot int) transport.Conn
	Acknowledge func(slot int, sequence uint64)

	Env    env.Env
	Logger *slog.Logger
	// Failures counts failed background work, by the name of the job.
	Failures *prometheus.CounterVec
}

// Leagues takes seats and moves to the shards' owners.
type Leagues struct {
	cfg    *Config
	seater *seater
}

// New registers the package's service. It starts nothing.
func New(config Config) *Leagues {
	cfg := &config
	l := &Leagues{cfg: cfg, seater: &seater{cfg: cfg, busy: make([]sync.Mutex, cfg.Directory.Shards())}}
	wire.RegisterLeaguesServer(cfg.Services, shardServer{cfg: cfg, seater: l.seater})
	return l
}

// Run seats the members who wait in this node's shards, until ctx ends.
func (l *Leagues) Run(ctx context.Context) error {
	failures := l.cfg.Failures.WithLabelValues("seat")
	l.cfg.Env.Every(ctx, seatEvery, func(time.Time) {
		if err := l.seater.seatInOwnShards(ctx); err != nil && ctx.Err() == nil {
			failures.Inc()
			l.cfg.Logger.Debug("cannot seat a league's members yet", "err", err)
		}
	})
	return nil
}

// Seat returns once a shard's members have their seats in a period, or are found to wait for the moves of an earlier
// one. It reports which.
func (l *Leagues) Seat(ctx context.Context, def *board.Definition, period int64, number int) (seated bool, _ error) {
	request := &wire.SeatRequest{Shard: uint32(number), Board: stored.DefinitionOf(def), Period: period}
	reply, err := wire.NewLeaguesClient(l.cfg.Owner(number)).Seat(ctx, request)
	l.cfg.Acknowledge(number, reply.GetSequence())
	return err == nil && !reply.Waiting, err
}

// SeatAll fails unless every visible member of a period has a seat afterwards.
func (l *Leagues) SeatAll(ctx context.Context, def *board.Definition, period int64) error {
	return inEachShard(l.cfg, func(number int) error {
		seated, err := l.Seat(ctx, def, period, number)
		if err == nil && !seated {
			return problem.New(problem.Unavailable, "league %q waits for the moves of an earlier period", def.Name)
		}
		return err
	})
}

func inEachShard(cfg *Config, work func(number int) error) error {
	var group errgroup.Group
	group.SetLimit(parallelShards)
	for number := range cfg.Directory.Shards() {
		group.Go(func() error { return work(number) })
	}
	return group.Wait()
}

// shardServer implements wire.LeaguesServer.
type shardServer struct {
	cfg    *Config
	seater *seater
}

func (s shardServer) Seat(ctx context.Context, request *wire.SeatRequest) (*wire.LeagueReply, error) {
	number := int(request.Shard)
	waiting, err := s.seater.seat(ctx, number, request.Board.Domain(), request.Period)
	if err != nil {
		return nil, err
	}
	// If nothing had to be journaled, only this shows that the copy is the owner's.
	at, err := s.cfg.Replicas.Confirm(ctx, number)
	return &wire.LeagueReply{Sequence: at.Sequence, Waiting: waiting}, err
}
