// Package cluster makes one or more nodes a region. It assembles four parts, each a package beneath it:
// membership knows the nodes, placement decides where shards belong, transport carries calls, and routing
// takes each call to the right node.
//
// Gossip decides who should own a shard, and the journal decides who may write. Two nodes may both
// believe that they own one, and only one's append succeeds. So writes and strong reads of a shard
// rest on no gossip, timeout or clock. A region of one node has no gossip, and calls only itself.
package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster/placement"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	balanceEvery = 100 * time.Millisecond
	// unfitAfter rides out an election.
	unfitAfter = 3 * time.Second
)

// Cluster is this node's part of a region. Its exported fields are for wiring: each job of the server is
// given those that it needs, and registers its service before Run.
type Cluster struct {
	Local     *actors.Node
	Journal   *journal.Store
	Clock     *clock.Clock
	Services  *transport.Services
	Directory *routing.Directory
	Router    *routing.Router
	Freshener *routing.Freshener
	Writer    *routing.Writer
	Catalog   *routing.Catalog

	cfg      *Config
	start    *Starting
	balancer *placement.Balancer // nil in a region of one node
	loaded   chan struct{}
	leaving  atomic.Bool
	wasReady atomic.Bool
}

func newCluster(start *Starting, store *journal.Store, regionClock *clock.Clock) *Cluster {
	cfg := &start.cfg
	c := &Cluster{
		Journal: store, Clock: regionClock, Services: start.services,
		cfg: cfg, start: start, loaded: make(chan struct{}),
	}
	local := cfg.Actors
	local.Alone = cfg.alone()
	local.Clock = regionClock
	local.Env = cfg.Env
	local.Logger = cfg.Logger
	local.Metrics = cfg.Metrics
	c.Local = actors.New(store, local)

	c.Directory = routing.NewDirectory(c.routingConfig())
	c.Router = routing.NewRouter(c.Directory)
	c.Freshener = routing.NewFreshener(c.Router)
	c.Writer = routing.NewWriter(c.Freshener, c.Local.Queue)
	c.Catalog = routing.NewCatalog(c.Freshener, c.Local.Catalog)
	if !cfg.alone() {
		c.balancer = placement.NewBalancer(placement.Config{
			JournalNodes: len(cfg.Join), Standbys: cfg.Standbys,
			Replicas: c.Local.Replicas, Directory: c.Directory,
			OnDamage: func(err error) { start.waiting.Store(new(err.Error())) },
			Env:      cfg.Env, Logger: cfg.Logger,
		})
	}
	c.registerMetrics()
	return c
}

func (c *Cluster) routingConfig() routing.Config {
	cfg := routing.Config{
		Replicas: c.Local.Replicas,
		Journal:  c.Journal,
		Services: c.Services,
		Clock:    c.Clock,
		Env:      c.cfg.Env,
		Logger:   c.cfg.Logger,
	}
	for slot := range c.Journal.Shards() + 1 {
		cfg.SlotNames = append(cfg.SlotNames, c.Journal.Log(slot).Name())
	}
	if c.cfg.alone() {
		// A node that is alone keeps the journal, so it has a seat.
		self := &wire.NodeInfo{Name: c.cfg.Name, Zone: c.cfg.Zone, Seat: 1}
		cfg.Self = func() *wire.NodeInfo { return self }
	} else {
		cfg.Self = c.start.gossip.Self
		cfg.Dial = c.start.link.To
		cfg.Abandon = c.start.link.Abandon
	}
	return cfg
}

// Loaded is closed once the node can answer requests.
func (c *Cluster) Loaded() <-chan struct{} { return c.loaded }

func (c *Cluster) isLoaded() bool {
	select {
	case <-c.loaded:
		return true
	default:
		return false
	}
}

// Run serves the region until ctx ends. It then ends other nodes' calls, stops the actors and closes the
// journal, in that order. Call Leave first, for a stop that no client notices.
func (c *Cluster) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	actorsCtx, stopActors := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return c.Local.Run(actorsCtx) })
	group.Go(func() error {
		defer stopActors()
		defer c.Freshener.Stop()
		select {
		case <-c.Local.Loaded():
			return c.serveWithUpkeep(ctx)
		case <-ctx.Done():
			return nil
		}
	})
	err := group.Wait()
	return errors.Join(err, c.Journal.Close())
}

func (c *Cluster) serveWithUpkeep(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.serve(ctx) })
	group.Go(func() error {
		return c.Journal.Run(throttle.Background(ctx, c.cfg.Env, &c.Local.Requests), states{c}, c.Clock)
	})
	return group.Wait()
}

func (c *Cluster) serve(ctx context.Context) error {
	if link := c.start.link; link != nil {
		link.Serve()
		defer link.Drain()
	}
	if c.cfg.alone() {
		close(c.loaded)
		c.watchClock(ctx)
		return nil
	}
	gossip := c.start.gossip
	if err := gossip.Start(); err != nil {
		return err
	}
	defer gossip.Stop()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { gossip.KeepJoined(ctx) })
	background.Go(func() { c.watchClock(ctx) })
	background.Go(func() { c.watchJournal(ctx) })
	c.keepBalanced(ctx)
	return nil
}

func (c *Cluster) keepBalanced(ctx context.Context) {
	defer c.Directory.Wait()
	defer c.balancer.Wait()
	gossip := c.start.gossip
	ticker := c.cfg.Env.Clock.NewTicker(balanceEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.Chan():
		case <-gossip.Changed():
		}
		if !gossip.Joined() {
			continue
		}
		live := gossip.Nodes()
		c.Directory.Track(ctx, live)
		c.balancer.Balance(ctx, c.Directory.WithoutSilent(live))
		c.Freshener.RetryFailing()
		c.noteFullStandbys()
		if !c.isLoaded() && c.checkAllHeld() == nil && c.Local.Catalog.Current() != nil {
			close(c.loaded)
		}
	}
}

// watchJournal gives this node's shards up while it cannot write them, or is leaving.
func (c *Cluster) watchJournal(ctx context.Context) {
	lastReached := c.cfg.Env.Clock.Now()
	c.cfg.Env.Every(ctx, balanceEvery, func(now time.Time) {
		if c.Journal.Reachable() == nil {
			lastReached = now
		}
		c.start.gossip.SetUnfit(c.leaving.Load() || now.Sub(lastReached) > unfitAfter)
	})
}

// noteFullStandbys keeps each slot from growing while a node that holds a copy of it is full. A standby
// must apply whatever the owner journals, so only the owner can keep it within its memory limit.
func (c *Cluster) noteFullStandbys() {
	nodes := c.Directory.Nodes()
	for slot := range c.Directory.Slots() {
		var full string
		for _, node := range nodes {
			if !node.IsSelf() && routing.Holds(node, slot) && node.Copy(slot).GetMemoryFull() {
				full = node.Info().Name
			}
		}
		c.Local.Memory.SetStandbyFull(slot, full)
	}
}

// Leave hands this node's shards to the others, and returns when they have them or ctx ends.
func (c *Cluster) Leave(ctx context.Context) {
	if c.cfg.alone() {
		return
	}
	c.leaving.Store(true)
	for c.cfg.Env.Sleep(ctx, 20*time.Millisecond) && !c.balancer.HasHandedOver() {
		c.Directory.Refresh()
	}
	// The others would otherwise wait for an election.
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ElectionTimeout)
	defer cancel()
	for leads := true; leads; {
		leads = c.Journal.Resign() && c.cfg.Env.Sleep(ctx, 20*time.Millisecond)
	}
}
