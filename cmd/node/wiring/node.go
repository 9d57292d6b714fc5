// Package wiring assembles a node from its packages, and starts and stops them in order. It is apart from the
// command's flags so that tests can run a whole node inside their own process.
package wiring

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/backup"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/ratelimit"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/regions"
	"github.com/rungdb/rung/service"
)

// Config describes a node, and its part in its region.
type Config struct {
	Cluster cluster.Config
	Peers   []regions.RemoteRegion
	// History is nil for a cluster that keeps its final periods in its journal nodes' files. Run closes it.
	History    *history.DB
	AutoCreate service.AutoCreate
	// KeepFinal is how long a final period stays in memory, and HistoryMaxAge how long an event stays in History.
	KeepFinal, HistoryMaxAge time.Duration
	// KeepDeleted is how long a deleted board can be brought back.
	KeepDeleted time.Duration
	Backups     backup.Plan
	// VerifyEvery is 0 for no schedule.
	VerifyEvery time.Duration
	// Webhook is told of final periods, and Purge when caches should drop what they have. Each may be nil.
	Webhook, Purge *webhook.Sender
	// Users holds end users' allowances.
	Users *ratelimit.Users
}

// Node is one node of a region.
type Node struct {
	cfg      Config
	starting *cluster.Starting
	links    *regions.Links

	// The remaining fields are set before loaded is closed.
	loaded  chan struct{}
	cluster *cluster.Cluster
	service *service.Service
	// mirror is nil unless the region is a cluster without a history database of its own.
	mirror *history.Mirror
}

// HistoryPath is where a data directory has its final standings.
func HistoryPath(dir string) string { return filepath.Join(dir, "history.db") }

// Open makes every check that can be made at once. Run must follow it.
func Open(ctx context.Context, cfg Config) (*Node, error) {
	cfg.Cluster.Journal.UntilCopied = cfg.History != nil && !cfg.History.Embedded()
	starting, err := cluster.Open(ctx, cfg.Cluster)
	if err != nil {
		return nil, err
	}
	links, err := regions.Dial(starting.Link(), cfg.Cluster.Region, cfg.Peers)
	if err != nil {
		starting.Close()
		return nil, err
	}
	n := &Node{cfg: cfg, starting: starting, links: links, loaded: make(chan struct{})}
	if shards := starting.NewRegionShards(); shards != 0 {
		if err := links.CheckShards(ctx, shards); err != nil {
			n.closeLinks()
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) closeLinks() {
	n.links.Close()
	n.starting.Close()
}

// Run serves the region until ctx ends. The background jobs start when the cluster has loaded, and have all ended
// before it stops. Call Leave first, for a stop that no client notices.
func (n *Node) Run(ctx context.Context) (err error) {
	defer n.closeLinks()
	defer func() {
		if n.cfg.History != nil {
			err = errors.Join(err, n.cfg.History.Close())
		}
	}()
	n.cluster, err = n.starting.Join(ctx)
	if err != nil && ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	if err := n.openMirror(); err != nil {
		return errors.Join(err, n.cluster.Journal.Close())
	}
	assembled := assemble(n)
	jobs := assembled.jobs()
	if n.mirror != nil {
		jobs = append(jobs, n.mirror)
	}
	n.service = assembled.service()

	clusterCtx, stopCluster := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.cluster.Run(clusterCtx) })
	group.Go(func() error {
		defer stopCluster()
		select {
		case <-n.cluster.Loaded():
			close(n.loaded)
			return n.runJobs(ctx, jobs)
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}

func (n *Node) openMirror() (err error) {
	if n.cfg.History != nil {
		return nil
	}
	cfg := history.MirrorConfig{
		Seat: int(n.cluster.Directory.Self().Info().Seat), Path: HistoryPath(n.cfg.Cluster.Journal.Dir),
		Services: n.cluster.Services, Env: n.cfg.Cluster.Env, Logger: n.cfg.Cluster.Logger,
	}
	for seat := range max(len(n.cfg.Cluster.Join), 1) {
		cfg.Seats = append(cfg.Seats, n.cluster.Router.JournalNode(seat+1))
	}
	n.mirror, err = history.NewMirror(cfg)
	n.cfg.History = n.mirror.DB
	return err
}

// job is some background work. It returns when its context has ended, and so have its goroutines.
type job interface {
	Run(ctx context.Context) error
}

func (n *Node) runJobs(ctx context.Context, jobs []job) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, j := range jobs {
		group.Go(func() error { return j.Run(throttle.Background(ctx, n.cfg.Cluster.Env, &n.cluster.Local.Requests)) })
	}
	return group.Wait()
}

// Loaded is closed once the node can answer requests.
func (n *Node) Loaded() <-chan struct{} { return n.loaded }

// Service returns nil until the node has loaded.
func (n *Node) Service() *service.Service {
	select {
	case <-n.loaded:
		return n.service
	default:
		return nil
	}
}

// stillStarting says what the node is waiting for, or returns nil if it has loaded.
func (n *Node) stillStarting() error {
	if n.Service() == nil {
		return n.starting.Waiting()
	}
	return nil
}

// Ready returns nil if this node can read and write every shard.
func (n *Node) Ready() error {
	if err := n.stillStarting(); err != nil {
		return err
	}
	if err := n.cluster.Ready(); err != nil || n.mirror == nil {
		return err
	}
	return n.mirror.Whole()
}

// ReadyForReads returns nil if this node can answer reads.
func (n *Node) ReadyForReads() error {
	if err := n.stillStarting(); err != nil {
		return err
	}
	return n.cluster.ReadyForReads()
}

// Leave hands this node's shards to the others, and returns when they have them or ctx ends.
func (n *Node) Leave(ctx context.Context) {
	if n.Service() != nil {
		n.cluster.Leave(ctx)
	}
}
