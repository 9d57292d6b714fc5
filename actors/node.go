// Package actors runs a node's shard, catalog and aggregator actors.
//
// A slot is a shard or, after the last of those, the catalog. A node is its owner, a standby, or has
// no copy. It is told which to try for; the journal decides who may write. A write is answered only
// after its batch is in the journal and applied. A read uses all the shards it names or fails. Mailboxes are unbounded, as Proto.Actor's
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
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

const tickInterval = 250 * time.Millisecond

// Config holds a node's limits.
type Config struct {
	// MaxWaiting is how many events may wait for the journal.
	MaxWaiting int
	// Memory is the node's budget, which the shards keep told of what they store.
	Memory *memory.Budget
	// Alone says that no other node exists. This one loads and owns every slot, with no fence or lease.
	Alone bool
	// Salvage accepts the loss of whatever follows damage in a journal.
	Salvage bool
	// Copied has each journal wait, up to its size limit, until Node.Copied says that its events are elsewhere.
	Copied  bool
	Clock   *clock.Clock
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Node is one process's copies of a region's slots.
type Node struct {
	cfg     Config
	store   *journal.Store
	logger  *slog.Logger
	metrics *metrics

	born    time.Time
	ctx     context.Context // Run's
	system  *actor.ActorSystem
	catalog *catalog
	shards  []*shard
	all     []int
	keepers []*keeper // by slot
	tops    aggregators
	turns   turns
	loaded  chan struct{}

	waiting  atomic.Int64
	ids      atomic.Int64
	idBudget int64
	exports  exports
	// Requests counts reads and writes, so that background work can make way for them.
	Requests atomic.Uint64
	busy     atomic.Bool
}

// New returns a node that refuses everything until Run has loaded it.
func New(store *journal.Store, cfg Config) *Node {
	n := &Node{
		born: time.Now(), cfg: cfg, store: store, logger: cfg.Logger, catalog: &catalog{},
		turns: make(turns, runtime.GOMAXPROCS(0)), loaded: make(chan struct{}), idBudget: max(cfg.Memory.IDBytes()/board.IDBytes, int64(store.Shards())),
	}
	n.tops.node = n
	n.exports = exports{pool: cfg.Memory.Exports, open: map[*exportSource]struct{}{}}
	for i := range store.Shards() {
		s := &shard{number: i, outdated: map[board.Incarnation]*board.Definition{}}
		s.init(n, store.Log(i), s)
		n.shards, n.keepers, n.all = append(n.shards, s), append(n.keepers, &s.keeper), append(n.all, i)
	}
	n.catalog.init(n, store.Log(store.Shards()), n.catalog)
	n.keepers = append(n.keepers, &n.catalog.keeper)
	for _, k := range n.keepers {
		k.account.budget = cfg.Memory
	}
	n.metrics = newMetrics(n, cfg.Metrics)
	return n
}

// Run loads the node and keeps it going until ctx ends. Writes that are waiting by then are finished.
func (n *Node) Run(ctx context.Context) error {
	n.ctx = ctx
	n.system = NewSystem(n.logger)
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
	background.Go(func() { n.keepJournals(throttle.Background(ctx, env.System(), &n.Requests)) })
	var seen uint64
	watch := memoryWatch{node: n}
	Every(ctx, tickInterval, func(now time.Time) {
		requests := n.Requests.Load()
		n.busy.Store(float64(requests-seen) >= throttle.BusyRate*tickInterval.Seconds())
		seen = requests
		for _, k := range n.keepers {
			k.tickIfDue(n.cfg.Clock.Settled())
		}
		n.tops.retireIdle(now)
		watch.tick()
	})
	return nil
}

// Every calls do at intervals until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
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
	if !n.cfg.Alone {
		return nil
	}
	loadOne := func(k *keeper) error { return k.do(n.ctx, func() error { return k.load(n.cfg.Salvage) }) }
	if err := loadOne(&n.catalog.keeper); err != nil {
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

// Loaded is closed once the node can be used. One that is alone has loaded every slot by then.
func (n *Node) Loaded() <-chan struct{} { return n.loaded }

// Shards is the region's shard count.
func (n *Node) Shards() int { return len(n.shards) }

// NewSystem returns an actor system whose log shows only at the debug level: it reports as errors
// what is routine here, such as a peer going away.
func NewSystem(logger *slog.Logger) *actor.ActorSystem {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		logger = slog.New(slog.DiscardHandler)
	}
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return logger }))
}
