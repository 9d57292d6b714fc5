// Package actors holds one node's replicas of a region's state, and runs the actors that change them.
//
// A slot is a shard or, after the last shard, the catalog of boards. Each slot has one actor on
// every node. Its replica is the slot's owner, is a standby, or holds nothing. The node is told which
// role to try for, and the journal decides who may write.
//
// These invariants hold throughout the package:
//   - Only a slot's actor changes its state. Readers take a lock and bypass the mailbox.
//   - A write is answered only after its batch is in the journal and has been applied.
//   - A read uses all the shards that it names, or fails.
//   - Mailboxes are unbounded, because Proto.Actor's bounded ones spin. WriteQueue bounds the number of
//     waiting events instead.
package actors

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/actorsystem"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

const (
	// tickInterval is how often the node looks for work that has become due.
	tickInterval = 250 * time.Millisecond
	// retryAfterFailure is how long a slot is left alone after a failed reload.
	retryAfterFailure = 10 * time.Second
)

// Config holds a node's limits and what it depends on.
type Config struct {
	// MaxWaiting is how many events may wait for the journal.
	MaxWaiting int
	// Memory is the node's budget. The replicas report to it what they store.
	Memory *memory.Budget
	// Alone says that no other node exists. This one then loads and owns every slot.
	Alone bool
	// Clock is the region's time, by which events and periods go. Env's clock times everything else.
	Clock   *clock.Clock
	Env     env.Env
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Node assembles the parts of this package and runs them. A caller is given only the parts that it needs.
type Node struct {
	Replicas *Replicas
	Queue    *WriteQueue
	Shards   *Shards
	Catalog  *Catalog
	Tops     *Tops
	Teams    *Teams
	Exports  *Exports
	Upkeep   *Upkeep
	Memory   *Memory
	// Requests counts reads and writes, so that background work can make way for them.
	Requests atomic.Uint64

	cfg     *Config
	traffic *traffic
	loaded  chan struct{}
}

// New returns a node that refuses everything until Run has loaded it.
func New(store *journal.Store, config Config) *Node {
	cfg := &config
	metrics := newMetrics(cfg.Metrics)
	n := &Node{cfg: cfg, loaded: make(chan struct{})}
	n.traffic = &traffic{requests: &n.Requests}
	n.Replicas = &Replicas{cfg: cfg, metrics: metrics, store: store}
	n.Shards = &Shards{cfg: cfg}
	n.Catalog = &Catalog{cfg: cfg, shards: n.Shards}
	n.Shards.catalog = n.Catalog
	n.Tops = &Tops{pool: cfg.Memory.Tops, shards: n.Shards, rebuilds: metrics.topRebuilds}
	n.Teams = newTeams(cfg, n.Shards)
	n.Exports = newExports(cfg, n.Shards)
	n.Queue = &WriteQueue{cfg: cfg, metrics: metrics, shards: n.Shards, requests: &n.Requests}
	ids := newIDBudget(cfg.Memory, store.Shards())
	n.Memory = &Memory{cfg: cfg, ids: ids, tops: n.Tops, teams: n.Teams, exports: n.Exports}

	for number := range store.Shards() {
		s := &shardMachine{
			cfg: cfg, metrics: metrics.forShard(number), account: n.Memory.openAccount(), idBudget: ids,
			catalog: n.Catalog, tops: n.Tops, teams: n.Teams, exports: n.Exports,
			number: number, profiles: &n.Shards.profiles,
			aging:    agingPacer{traffic: n.traffic, shards: store.Shards()},
			outdated: outdatedBoards{},
		}
		s.slot = n.Replicas.add(s)
		n.Shards.add(s)
	}
	n.Catalog.account = n.Memory.openAccount()
	n.Catalog.slot = n.Replicas.add(n.Catalog)

	n.Upkeep = newUpkeep(cfg, store, n.Replicas, n.Shards)
	registerGauges(n)
	return n
}

// Loaded is closed once the node can be used. A node that is alone has loaded every slot by then.
func (n *Node) Loaded() <-chan struct{} { return n.loaded }

// Run loads the node and keeps it going until ctx ends. Writes that are waiting by then are finished.
func (n *Node) Run(ctx context.Context) error {
	system := actorsystem.New(n.cfg.Logger)
	defer system.Shutdown()
	n.Replicas.start(system.Root)
	defer n.Replicas.stop()
	n.Tops.start(system.Root)
	defer n.Tops.stop()

	if n.cfg.Alone {
		err := n.loadAll(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
	close(n.loaded)

	var background sync.WaitGroup
	background.Go(func() { n.Upkeep.run(ctx) })
	if n.cfg.Alone {
		background.Go(func() { n.keepLoaded(ctx) })
	}
	n.cfg.Env.Every(ctx, tickInterval, n.tick)
	background.Wait()
	return nil
}

// loadAll loads the catalog and then the shards. It reports every damaged shard, not only the first.
func (n *Node) loadAll(ctx context.Context) error {
	if err := n.Replicas.own(ctx, n.Shards.Count()); err != nil {
		return err
	}
	errs := make([]error, n.Shards.Count())
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for number := range n.Shards.byNumber {
		group.Go(func() error {
			errs[number] = n.Replicas.own(ctx, number)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// keepLoaded does for a node that is alone what placement does in a cluster.
func (n *Node) keepLoaded(ctx context.Context) {
	n.cfg.Env.Every(ctx, tickInterval, func(time.Time) {
		if err := n.loadAll(ctx); err != nil && ctx.Err() == nil {
			n.cfg.Logger.Error("cannot rebuild", "err", err)
			n.cfg.Env.Sleep(ctx, retryAfterFailure)
		}
	})
}

func (n *Node) tick(now time.Time) {
	n.traffic.tick()
	n.Replicas.tick()
	n.Tops.retireIdle(now)
	n.Teams.retireIdle(now)
	n.Memory.tick()
}
