// Package regions replicates global boards between regions.
//
// Every region pulls from every other. The owner of each shard follows the same shard of each remote region, and
// journals that region's entries in tables of their own. Every node also follows each remote catalog. A region
// serves only its own writes, except that it passes on the scores of retired regions. No write waits for another
// region: while a link is cut, that region's part of the global boards only grows stale.
//
// A feed says how an entry stands now, and not how it changed. So any part of a feed may be taken again, and a
// follower that loses its place can start over without counting anything twice.
//
// Regions are upgraded one at a time, so what they say to each other (internal/wire/feed.proto) must stay
// compatible with every release.
package regions

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/journal"
)

// Directory says how the region is divided, and which parts this node owns.
type Directory interface {
	Shards() int
	CatalogSlot() int
	SlotName(slot int) string
	Owns(slot int) bool
}

// Shards reads and changes this node's copies of the shards.
type Shards interface {
	Inspect(shard int, look func(*shard.State)) error
	Decide(shard int, decider actors.Decider) error
}

// Positions says how far this node's copies have come in their journals.
type Positions interface {
	Applied(slot int) uint64
	Committed(slot int) journal.Position
	Confirm(ctx context.Context, slot int) (journal.Position, error)
	AwaitChange(slot int, beyond uint64, limit time.Duration)
}

// Catalog is this region's boards. See routing.Catalog.
type Catalog interface {
	Local() (*catalog.Catalog, error)
	Read() (*catalog.Catalog, routing.Freshness, error)
	Latest(ctx context.Context) (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// Clock is the region's time. See clock.Clock.
type Clock interface {
	Confirmed() error
	Settled() time.Time
}

// Config is what the parts of Replication need.
type Config struct {
	Links     *Links
	Directory Directory
	Shards    Shards
	Positions Positions
	Catalog   Catalog
	Clock     Clock
	Services  *transport.Services

	// Log returns a slot's journal, and Owner a connection to the slot's owner.
	Log   func(slot int) *journal.Log
	Owner func(slot int) transport.Conn
	// Acknowledge makes this node's later reads of a slot wait for a sequence.
	Acknowledge func(slot int, sequence uint64)
	// MemoryFull reports that this node has no room for more members.
	MemoryFull func() bool
	// Starting returns what the node is waiting for, or nil once it has loaded.
	Starting func() error

	Env     env.Env
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Replication is a node's dealings with the other regions.
type Replication struct {
	// Feed answers the other regions.
	Feed *FeedServer
	// Client puts other jobs' questions to them.
	Client *Client
	// Monitor says how current their scores are here.
	Monitor *Monitor

	cfg *Config
}

// New registers the feed's service and the metrics.
func New(cfg Config) *Replication {
	return &Replication{Feed: newFeedServer(&cfg), Client: &Client{&cfg}, Monitor: newMonitor(&cfg), cfg: &cfg}
}

// Run follows the other regions until ctx ends. The node must have loaded.
func (r *Replication) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, remote := range r.cfg.Links.remotes {
		running.Go(func() { newCatalogFollower(r.cfg, remote).run(ctx) })
	}
	running.Go(func() { newShardSupervisor(r.cfg, r.Monitor).run(ctx) })
	running.Go(func() { windowExpirer{r.cfg, r.Monitor}.run(ctx) })
	running.Wait()
	return nil
}
