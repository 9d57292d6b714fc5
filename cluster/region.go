// Package cluster makes one or more nodes a region, and routes each request within it.
//
// Gossip decides who should own a shard; the journal decides who may write. Two nodes may both
// believe that they own one, and only one's append succeeds. So writes and strong reads of a shard
// rest on no gossip, timeout or clock. A region of one node has no network, and asks only itself.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// AllStandbys has every node stand by for every shard that it does not own.
const AllStandbys = -1

// Config describes this node's part in its region.
type Config struct {
	Name, Zone, Region string
	// Join is empty for a region of one node, which needs Listen and Secret only to have peers.
	Listen   string
	Join     []string
	Secret   []byte
	Standbys int
	Peers    []Peer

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
	cfg    Config
	logger *slog.Logger
	clock  *clock.Clock
	net    *network // nil for a region of one node
	border *link    // such a region's link, if it has one
	abroad []*foreign

	// Set before running is closed.
	store   *journal.Store
	node    *actors.Node
	slots   []*slot
	running chan struct{}

	loaded                 chan struct{}
	waiting                atomic.Pointer[string] // what the node is waiting for until then
	exports                exportSessions
	verifying, reconciling sync.Mutex
	// Slow readers of events can hold the slots for searches, so voids have their own.
	searches, voids searchSlots
	backups         atomic.Int32 // under way

	queueOffsets atomic.Pointer[map[string]int64] // see Queues.SetCompleted

	history                           *history.DB
	finalizing, archiving, announcing *agenda
	dutyFailures                      *prometheus.CounterVec
	historyLag                        prometheus.Gauge
	historyGaps                       prometheus.Counter
}

// Open makes every check that can be made at once, and takes the node's ports or, if it is alone,
// its directory. If it fails, no data has been changed. Run must follow it.
func Open(ctx context.Context, cfg Config) (_ *Region, err error) {
	r := &Region{cfg: cfg, logger: cfg.Logger, running: make(chan struct{}), loaded: make(chan struct{})}
	r.cfg.Journal.Logger, r.cfg.Node.Logger, r.cfg.Node.Metrics = cfg.Logger, cfg.Logger, cfg.Metrics
	r.history, r.cfg.Node.Copied = cfg.History, cfg.History != nil && !cfg.History.Embedded()
	r.searches, r.voids = make(searchSlots, maxSearches), make(searchSlots, maxSearches)
	r.finalizing, r.archiving, r.announcing = newAgenda(), newAgenda(), newAgenda()
	if r.cfg.Clock == nil {
		r.cfg.Clock = clock.System()
	}
	r.clock = clock.Alone(r.cfg.Clock)
	r.waiting.Store(new("the node is loading its shards"))
	if r.cfg.Node.Alone = len(cfg.Join) == 0; !r.cfg.Node.Alone {
		r.net, err = openNetwork(ctx, r)
	} else if cfg.Listen != "" {
		r.border, err = openBorder(ctx, r)
	}
	if err == nil && r.cfg.Node.Alone {
		r.store, err = journal.Open(ctx, r.cfg.Journal)
	}
	if err != nil {
		r.closeLinks()
	}
	return r, err
}

func (r *Region) closeLinks() {
	if r.hangUp(); r.net != nil {
		r.net.link.stop()
	} else if r.border != nil {
		r.border.stop()
	}
}

// Run serves the region until ctx ends. Call Leave first, for a stop that no client notices.
func (r *Region) Run(ctx context.Context) (err error) {
	defer r.closeLinks()
	if r.history != nil {
		defer func() { err = errors.Join(err, r.history.Close()) }()
	}
	if r.net != nil {
		err = r.net.openJournal(ctx)
	}
	if r.store != nil {
		defer func() { err = errors.Join(err, r.store.Close()) }()
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	r.cfg.Node.Clock = r.clock
	r.node = actors.New(r.store, r.cfg.Node)
	for range r.store.Shards() + 1 {
		r.slots = append(r.slots, &slot{born: time.Now()})
	}
	r.registerMetrics()

	group, ctx := errgroup.WithContext(ctx)
	nodeCtx, stopNode := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return r.node.Run(nodeCtx) })
	group.Go(func() error {
		defer stopNode()
		defer func() { r.exports.expire(time.Now().Add(exportIdle)) }()
		select {
		case <-r.node.Loaded():
		case <-ctx.Done():
			return nil
		}
		close(r.running)
		var duties sync.WaitGroup
		defer duties.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		for _, duty := range r.duties() {
			duties.Go(func() {
				select {
				case <-r.loaded:
					duty(wait.Paced(ctx, &r.node.Requests))
				case <-ctx.Done():
				}
			})
		}
		if r.net != nil {
			return r.net.run(ctx)
		}
		close(r.loaded)
		<-ctx.Done()
		return nil
	})
	return group.Wait()
}

// duties are what the node does in the background, each for the slots that it owns at the time.
func (r *Region) duties() []func(context.Context) {
	duties := []func(context.Context){r.watchClock, r.followPeers, r.lapseAbsent, r.sweepErased, func(ctx context.Context) { r.tend(ctx, r.finalizing, "finalize", r.keepPeriods) }}
	if r.history != nil {
		duties = append(duties, r.keepHistory, r.dropDeleted, func(ctx context.Context) { r.tend(ctx, r.archiving, "archive", r.archive) })
	} else {
		r.logger.Info("without --history-db, final periods stay in memory")
	}
	if r.net != nil {
		duties = append(duties, r.watchStandbys)
	}
	if r.cfg.Webhook != nil {
		duties = append(duties, func(ctx context.Context) { r.tend(ctx, r.announcing, "announce", r.announce) })
	}
	if r.cfg.Purge != nil {
		duties = append(duties, r.purgeCaches)
	}
	if r.cfg.VerifyEvery > 0 {
		duties = append(duties, r.reconcileOnSchedule)
	}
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
		return unavailable("%s", *r.waiting.Load())
	}
	if err := r.store.Writable(); err != nil {
		return problem.New(problem.DiskFull, "%v", err)
	}
	for slot := range r.slots {
		owner, c := r.ownerOf(slot)
		switch own := r.node.Copy(slot); {
		case own.Role == wire.Role_ROLE_ABSENT && (r.net == nil || r.net.shouldHold(slot)):
			return unavailable("%s", own.Fault)
		case owner == nil:
			return r.ownerless(slot)
		case c.Fault != "":
			return unavailable("%s: %s", r.slotName(slot), c.Fault)
		}
	}
	if _, err := r.node.Boards(); err != nil || r.net == nil {
		return err
	}
	return r.net.ready()
}

// Leave hands this node's shards to the others, and returns when they have them or ctx ends.
func (r *Region) Leave(ctx context.Context) {
	if r.net != nil && closed(r.running) {
		r.net.leave(ctx)
	}
}
