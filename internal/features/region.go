// Package features holds the jobs that have yet to get packages of their own.
package features

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/backup"
	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/regions"
	"github.com/rungdb/rung/verify"
)

// Config describes this node's part in its region.
type Config struct {
	Name, Zone, Region string
	// Join is empty for a region of one node, which needs Listen and Secret only to have peers.
	Listen   string
	Join     []string
	Secret   []byte
	Standbys int
	Peers    []regions.RemoteRegion

	// History is nil for a region that keeps its final periods in memory. Run closes it.
	History *history.DB
	// KeepFinal is how long a final period stays in memory, and HistoryMaxAge an event in History.
	KeepFinal, HistoryMaxAge time.Duration
	// VerifyEvery is 0 for no schedule.
	VerifyEvery time.Duration
	// Purges are told when caches should drop what they have.
	Purge   *webhook.Sender // may be nil
	Webhook *webhook.Sender // may be nil

	// Clock is nil for this machine's.
	Clock   clock.Source
	Journal journal.Config
	Node    actors.Config
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Region is the region as this node serves it. Until Loaded is closed, only Ready may be asked.
type Region struct {
	cfg      Config
	logger   *slog.Logger
	env      env.Env
	starting *cluster.Starting
	links    *regions.Links

	// Set before loaded is closed.
	Regions *regions.Replication

	c     *cluster.Cluster
	clock *clock.Clock
	store *journal.Store
	node  *actors.Node

	Verifier   *verify.Verifier
	Reconciler *verify.Reconciler
	Backups    *backup.Maker
	Restorer   *backup.Restorer
	Queues     *queues.Tracker

	loaded  chan struct{}
	exports exportSessions
	// Slow readers of events can hold the slots for searches, so voids have their own.
	searches, voids searchSlots

	history                           *history.DB
	finalizing, archiving, announcing *agenda
	dutyFailures                      *prometheus.CounterVec
	historyLag                        prometheus.Gauge
	historyGaps                       prometheus.Counter
}

// Freshness says how fresh a read is.
type Freshness = routing.Freshness

// Need says how fresh a read must be. By default it shows every write acknowledged through this
// node, and all others after a second.
type Need struct {
	// Strong has it show every acknowledged write, by the journal's word, or fail.
	Strong bool
	// Members must show their last acknowledged write.
	Members []string
	// Global reads all regions' scores combined.
	Global bool
	// Period is an id, "previous", or empty for the current one.
	Period string
}

// Open makes every check that can be made at once. Run must follow it.
func Open(ctx context.Context, cfg Config) (_ *Region, err error) {
	r := &Region{cfg: cfg, logger: cfg.Logger, env: env.System(), loaded: make(chan struct{}), history: cfg.History}
	cfg.Node.Copied = cfg.History != nil && !cfg.History.Embedded()
	r.searches, r.voids = make(searchSlots, maxSearches), make(searchSlots, maxSearches)
	r.finalizing, r.archiving, r.announcing = newAgenda(), newAgenda(), newAgenda()
	if cfg.Clock == nil {
		cfg.Clock = clock.NewSource(env.System())
	}
	r.starting, err = cluster.Open(ctx, cluster.Config{
		Name: cfg.Name, Zone: cfg.Zone, Region: cfg.Region, Listen: cfg.Listen, Join: cfg.Join, Secret: cfg.Secret,
		Standbys: cfg.Standbys, Journal: cfg.Journal, Actors: cfg.Node, ClockSource: cfg.Clock, Env: r.env,
		Logger: cfg.Logger, Metrics: cfg.Metrics,
	})
	if err != nil {
		return nil, err
	}
	r.links, err = regions.Dial(r.starting.Link(), cfg.Region, cfg.Peers)
	if err != nil {
		r.starting.Close()
		return nil, err
	}
	if shards := r.starting.NewRegionShards(); shards != 0 {
		err = r.links.CheckShards(ctx, shards)
	}
	if err != nil {
		r.closeLinks()
	}
	return r, err
}

func (r *Region) closeLinks() {
	r.links.Close()
	r.starting.Close()
}

// Run serves the region until ctx ends. Call Leave first, for a stop that no client notices.
func (r *Region) Run(ctx context.Context) (err error) {
	defer r.closeLinks()
	if r.history != nil {
		defer func() { err = errors.Join(err, r.history.Close()) }()
	}
	c, err := r.starting.Join(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	r.c, r.clock, r.store, r.node = c, c.Clock, c.Journal, c.Local
	r.registerMetrics()
	r.wireVerification()
	r.wireBackups()
	wire.RegisterFeaturesServer(c.Services, featuresServer{r})
	r.wireRegions()

	clusterCtx, stopCluster := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	var duties sync.WaitGroup
	defer duties.Wait()
	defer stop()
	duties.Go(func() {
		defer stopCluster()
		defer func() { r.exports.expire(time.Now().Add(exportIdle)) }()
		select {
		case <-c.Loaded():
		case <-ctx.Done():
			return
		}
		close(r.loaded)
		var running sync.WaitGroup
		for _, duty := range r.duties() {
			running.Go(func() { duty(throttle.Background(ctx, r.env, &r.node.Requests)) })
		}
		running.Wait()
	})
	return c.Run(clusterCtx)
}

// duties are what the node does in the background, each for the slots that it owns at the time.
func (r *Region) duties() []func(context.Context) {
	duties := []func(context.Context){func(ctx context.Context) { _ = r.Regions.Run(ctx) }, r.sweepErased, func(ctx context.Context) { r.tend(ctx, r.finalizing, "finalize", r.keepPeriods) }}
	if r.history != nil {
		duties = append(duties, r.keepHistory, r.dropDeleted, func(ctx context.Context) { r.tend(ctx, r.archiving, "archive", r.archive) })
	} else {
		r.logger.Info("without --history-db, final periods stay in memory")
	}
	duties = append(duties, func(ctx context.Context) { r.env.Every(ctx, 2*time.Second, r.exports.expire) })
	if r.cfg.Webhook != nil {
		duties = append(duties, func(ctx context.Context) { r.tend(ctx, r.announcing, "announce", r.announce) })
	}
	if r.cfg.Purge != nil {
		duties = append(duties, r.purgeCaches)
	}
	duties = append(duties, func(ctx context.Context) { _ = r.Reconciler.Run(ctx) })
	return duties
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Loaded is closed once the node can answer requests.
func (r *Region) Loaded() <-chan struct{} { return r.loaded }

// Name is the region's.
func (r *Region) Name() string { return r.cfg.Region }

// Shards is the region's shard count.
func (r *Region) Shards() int { return r.store.Shards() }

func (r *Region) catalogSlot() int { return r.store.Shards() }

func (r *Region) slotName(slot int) string { return r.store.Log(slot).Name() }

func unavailable(format string, args ...any) *problem.Error {
	return problem.New(problem.Unavailable, format, args...)
}

// Ready returns nil if this node can read and write every shard.
func (r *Region) Ready() error {
	if !closed(r.loaded) {
		return r.starting.Waiting()
	}
	return r.c.Ready()
}

// ReadyForReads returns nil if this node can answer reads.
func (r *Region) ReadyForReads() error {
	if !closed(r.loaded) {
		return r.starting.Waiting()
	}
	return r.c.ReadyForReads()
}

// Leave hands this node's shards to the others, and returns when they have them or ctx ends.
func (r *Region) Leave(ctx context.Context) {
	if closed(r.loaded) {
		r.c.Leave(ctx)
	}
}

// Now is the region's time.
func (r *Region) Now() time.Time { return r.clock.Now() }

// Write is routing.Writer's.
func (r *Region) Write(writes []*actors.Write) error { return r.c.Writer.Write(writes) }

// Admit is routing.Writer's.
func (r *Region) Admit(events int) (routing.Admission, error) { return r.c.Writer.Admit(events) }

// Change is routing.Catalog's.
func (r *Region) Change(keyName string, requests ...*wire.CatalogRequest) ([]*wire.CatalogResult, error) {
	return r.c.Catalog.Change(context.Background(), keyName, requests...)
}

// BoardsToWrite is routing.Catalog's Latest.
func (r *Region) BoardsToWrite() (*board.Catalog, error) {
	return r.c.Catalog.Latest(context.Background())
}

// Boards is routing.Catalog's Read.
func (r *Region) Boards() (*board.Catalog, Freshness, error) { return r.c.Catalog.Read() }

func (r *Region) ask(ctx context.Context, node routing.Node, call *wire.Call) (*wire.Reply, error) {
	return wire.NewFeaturesClient(node.Conn()).Call(ctx, call)
}

func (r *Region) askOwnerPatiently(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	return wire.NewFeaturesClient(r.c.Router.Owner(int(call.Slot))).Call(ctx, call)
}

func (r *Region) askAll(ctx context.Context, nodes []routing.Node, call *wire.Call) ([]*wire.Reply, []error) {
	return routing.CallEach(nodes, func(conn transport.Conn) (*wire.Reply, error) {
		return wire.NewFeaturesClient(conn).Call(ctx, call)
	})
}

// Status is the region as this node sees it.
type Status struct {
	Region  string                `json:"region"`
	Nodes   []cluster.NodeStatus  `json:"nodes"`
	Shards  []cluster.ShardStatus `json:"shards"`
	History string                `json:"history" enum:"sqlite,mysql,clickhouse,none" doc:"With none, final periods stay in memory."`
	// Peers are the other regions.
	Peers     []regions.PeerStatus `json:"peers,omitempty"`
	Conflicts []regions.Conflict   `json:"conflicts,omitempty"`
}

// Status goes by the other nodes' last answers, which are up to half a second old.
func (r *Region) Status() Status {
	s := Status{Region: r.cfg.Region, Nodes: r.c.NodeStatuses(), Shards: r.c.ShardStatuses(), Peers: r.Regions.Monitor.Statuses(), Conflicts: r.Regions.Monitor.Conflicts(), History: "none"}
	if r.history != nil {
		s.History = r.history.Kind
	}
	return s
}
