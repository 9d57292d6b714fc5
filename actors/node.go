// Package actors runs a node's shard, catalog and aggregator actors.
//
// A write is answered only after its batch is in the journal and applied, so every read through
// the node shows it. A read uses all shards or fails. Mailboxes are unbounded, as Proto.Actor's
// bounded ones spin; the node's count of waiting events bounds them instead.
package actors

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
)

const tickInterval = 250 * time.Millisecond

// Config holds a node's limits.
type Config struct {
	// MaxWaiting is how many events may wait for the journal.
	MaxWaiting int
	// IDBytes is the memory for event ids.
	IDBytes int64
	// Salvage accepts the loss of whatever follows damage in a journal.
	Salvage bool
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Node is all the shards of a region, in one process.
type Node struct {
	cfg     Config
	store   *journal.Store
	logger  *slog.Logger
	metrics *metrics

	ctx     context.Context // Run's
	system  *actor.ActorSystem
	catalog *catalog
	shards  []*shard
	keepers []*keeper // the catalog's, then each shard's
	tops    aggregators
	loaded  chan struct{}

	clock    clock
	waiting  atomic.Int64
	ids      atomic.Int64
	idBudget int64
	exports  atomic.Int64
}

// New returns a node that refuses everything until Run has loaded it.
func New(store *journal.Store, cfg Config) *Node {
	n := &Node{
		cfg: cfg, store: store, logger: cfg.Logger, catalog: &catalog{},
		loaded: make(chan struct{}), idBudget: max(cfg.IDBytes/board.IDBytes, int64(store.Shards())),
	}
	n.tops.node = n
	n.catalog.init(n, store.Catalog(), n.catalog)
	n.keepers = append(n.keepers, &n.catalog.keeper)
	for i := range store.Shards() {
		s := &shard{gone: map[board.Incarnation]struct{}{}}
		s.init(n, store.Shard(i), s)
		n.shards, n.keepers = append(n.shards, s), append(n.keepers, &s.keeper)
	}
	n.metrics = newMetrics(n, cfg.Metrics)
	return n
}

// Run loads the node and keeps it going until ctx ends. Writes that are waiting by then are finished.
func (n *Node) Run(ctx context.Context) error {
	n.ctx = ctx
	n.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(warningsOnly{n.logger.Handler()})
	}))
	for _, k := range n.keepers {
		k.pid = n.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return k }))
	}
	defer n.stop()
	if err := n.load(); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	close(n.loaded)

	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { n.keepJournals(ctx) })
	every(ctx, tickInterval, func(now time.Time) {
		for _, k := range n.keepers {
			k.tickIfDue(now)
		}
		n.tops.retireIdle(now)
	})
	return nil
}

func every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			do(now)
		}
	}
}

// load reports every damaged log, not just the first.
func (n *Node) load() error {
	loadOne := func(k *keeper) error {
		done := make(chan error, 1)
		k.send(load{n.cfg.Salvage, done})
		return <-done
	}
	if err := loadOne(n.keepers[0]); err != nil {
		return err
	}
	errs := make([]error, len(n.shards))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range n.shards {
		group.Go(func() error {
			errs[i] = loadOne(&s.keeper)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

func (n *Node) stop() {
	n.tops.retireAll()
	for _, k := range n.keepers {
		// Poison drains the mailbox, where Stop would drop it. The future gives up after 10 s.
		if err := n.system.Root.PoisonFuture(k.pid).Wait(); err != nil {
			n.logger.Warn("an actor did not stop", "log", k.log.Name(), "err", err)
		}
		k.fault.Store(problem.New(problem.Unavailable, "the node is stopping"))
	}
	n.system.Shutdown()
}

// Loaded is closed once every shard has been loaded.
func (n *Node) Loaded() <-chan struct{} { return n.loaded }

// Shards is the region's shard count.
func (n *Node) Shards() int { return len(n.shards) }

// Ready returns nil if every shard can be read and written.
func (n *Node) Ready() error {
	for _, k := range n.keepers {
		if fault := k.fault.Load(); fault != nil {
			return fault
		}
	}
	if err := n.store.Writable(); err != nil {
		return problem.New(problem.DiskFull, "%v", err)
	}
	return nil
}

// warningsOnly drops Proto.Actor's notes on starting and stopping.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
