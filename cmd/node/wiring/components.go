package wiring

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/backup"
	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/leagues"
	"github.com/rungdb/rung/query/parts"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/regions"
	"github.com/rungdb/rung/seasons"
	"github.com/rungdb/rung/service"
	"github.com/rungdb/rung/trash"
	"github.com/rungdb/rung/verify"
)

// components are the packages that work on top of a cluster. Each is given only what its Config names.
type components struct {
	cfg     *Config
	cluster *cluster.Cluster
	peers   []string
	// failures counts failed background work, by the name of the job.
	failures *prometheus.CounterVec

	regions    *regions.Replication
	readServer *parts.Server
	reader     *reads.Reader
	restorer   *backup.Restorer
	queues     *queues.Tracker
	backups    *backup.Maker
	leagues    *leagues.Leagues
	seasons    *seasons.Seasons
	audit      *audit.Audit
	verifier   *verify.Verifier
	reconciler *verify.Reconciler
	trash      *trash.Keeper
}

// assemble builds each component after those that it needs. They register their gRPC services, and start nothing.
func assemble(n *Node) *components {
	p := &components{cfg: &n.cfg, cluster: n.cluster, peers: n.links.Names()}
	p.failures = promauto.With(n.cfg.Cluster.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "rung_duty_failures_total",
		Help: "Background work that failed, and is tried again.",
	}, []string{"duty"})
	p.addRegions(n.links, n.stillStarting)
	p.addReads()
	p.addBackups()
	p.addLeagues()
	p.addSeasons()
	p.addAudit()
	p.addVerification()
	p.addTrash()

	// Other regions may call as soon as the feed is served, so that comes last.
	p.regions.Feed.Receipt = p.audit.Receipts.Local
	p.regions.Feed.ErasedPlaces = p.seasons.Sealer.ErasedPlaces
	if link := n.starting.Link(); link != nil {
		link.SetFeedServer(p.regions.Feed.Serve)
	}
	return p
}

// jobs lists all that a node does in the background. Each works on the slots that the node owns at the time.
func (p *components) jobs() []job {
	jobs := []job{p.regions, p.readServer, p.leagues, p.seasons, p.audit, p.reconciler, p.trash}
	if cfg := p.cfg.Cluster; p.cfg.Backups.Dir != "" {
		jobs = append(jobs, backup.NewSchedule(backup.ScheduleConfig{
			Plan: p.cfg.Backups, Region: cfg.Region, Node: cfg.Name, Catalog: p.cluster.Catalog, Maker: p.backups,
			Env: cfg.Env, Logger: cfg.Logger, Metrics: cfg.Metrics, Failures: p.failures.WithLabelValues("back up"),
		}))
	}
	return jobs
}

func (p *components) addTrash() {
	c := p.cluster
	p.trash = &trash.Keeper{
		Keep: p.cfg.KeepDeleted, Catalog: c.Catalog, Directory: c.Directory, Shards: c.Local.Shards, Clock: c.Clock,
		Memory: c.Local.Memory.Budget(), Env: p.cfg.Cluster.Env, Logger: p.cfg.Cluster.Logger,
	}
}

func (p *components) addRegions(links *regions.Links, stillStarting func() error) {
	c := p.cluster
	p.regions = regions.New(regions.Config{
		Links: links, Starting: stillStarting,
		Directory: c.Directory, Shards: c.Local.Shards, Positions: c.Local.Replicas, Catalog: c.Catalog,
		Clock: c.Clock, Services: c.Services, Log: c.Journal.Log, Owner: c.Router.Owner,
		Acknowledge: c.Freshener.Acknowledge, MemoryFull: c.Local.Memory.Full,
		Env: p.cfg.Cluster.Env, Logger: p.cfg.Cluster.Logger, Metrics: p.cfg.Cluster.Metrics,
	})
	c.Directory.SetLagExchange(p.regions.Monitor)
}

func (p *components) addReads() {
	c := p.cluster
	p.readServer = parts.NewServer(parts.ServerConfig{
		States: c.Local.Shards, Exports: c.Local.Exports, Teams: c.Local.Teams, Freshener: c.Freshener,
		Services: c.Services, Env: p.cfg.Cluster.Env,
	})
	cfg := reads.Config{
		Shards: c.Local.Shards, Router: c.Router, Tops: c.Local.Tops, Teams: c.Local.Teams, Exports: c.Local.Exports,
		LocalCatalog: c.Local.Catalog, FreshCatalog: c.Catalog, Directory: c.Directory, Freshener: c.Freshener,
		Clock: c.Clock, Regions: p.regions.Monitor, Requests: &c.Local.Requests, Env: p.cfg.Cluster.Env,
		History: p.cfg.History,
	}
	p.reader = reads.NewReader(cfg)
}

func (p *components) addBackups() {
	c := p.cluster
	restoring := backup.RestorerConfig{
		Shards: c.Journal.Shards(), Peers: p.peers, Router: c.Router, Freshener: c.Freshener,
		Catalog: c.Catalog, Replicas: c.Local.Replicas, Services: c.Services,
		History: p.cfg.History, States: c.Local.Shards, Room: c.Local.Memory.Budget().Room,
	}
	p.restorer = backup.NewRestorer(restoring)
	p.queues = queues.NewTracker(queues.Config{
		Shards: c.Journal.Shards(), Catalog: c.Catalog, Router: c.Router, Replicas: c.Local.Replicas,
		States: c.Local.Shards, HasOwnScores: p.restorer.HasOwnScores, Services: c.Services,
	})
	making := backup.Config{
		Region:    p.cfg.Cluster.Region,
		Journal:   c.Journal,
		Nodes:     c.Directory.Nodes,
		Router:    c.Router,
		Catalog:   c.Catalog,
		Queues:    p.queues,
		Standings: p.reader,
		Services:  c.Services,
		Env:       p.cfg.Cluster.Env,
	}
	if p.cfg.History.Embedded() {
		making.EmbeddedHistory = p.cfg.History
	}
	p.backups = backup.NewMaker(making)
}

func (p *components) addLeagues() {
	c := p.cluster
	p.leagues = leagues.New(leagues.Config{
		Catalog: c.Catalog, Directory: c.Directory, Shards: c.Local.Shards, Replicas: c.Local.Replicas,
		Services: c.Services, Owner: c.Router.Owner, Acknowledge: c.Freshener.Acknowledge,
		Env: p.cfg.Cluster.Env, Logger: p.cfg.Cluster.Logger, Failures: p.failures,
	})
}

func (p *components) addSeasons() {
	c := p.cluster
	cfg := seasons.Config{
		Region: p.cfg.Cluster.Region, Peers: p.peers, KeepFinal: p.cfg.KeepFinal, Webhook: p.cfg.Webhook,
		Catalog: c.Catalog, Directory: c.Directory, Shards: c.Local.Shards, Replicas: c.Local.Replicas,
		Reader: p.reader, Regions: p.regions.Client, Clock: c.Clock, Services: c.Services,
		Owner: c.Router.Owner, Acknowledge: c.Freshener.Acknowledge,
		RegionFreshness: p.regions.Monitor.FreshnessOf, BackupUnderWay: p.backups.UnderWay,
		Env: p.cfg.Cluster.Env, Logger: p.cfg.Cluster.Logger, Failures: p.failures,
		History: p.cfg.History, Leagues: p.leagues, Room: c.Local.Memory.Budget().Room,
	}
	p.seasons = seasons.New(cfg)
}

func (p *components) addAudit() {
	c := p.cluster
	p.audit = audit.New(audit.Config{
		Region: p.cfg.Cluster.Region, Peers: p.peers,
		History: p.cfg.History, HistoryMaxAge: p.cfg.HistoryMaxAge, Purge: p.cfg.Purge,
		Catalog: c.Catalog, Directory: c.Directory, Router: c.Router, Freshener: c.Freshener,
		Shards: c.Local.Shards, Replicas: c.Local.Replicas, Journal: c.Journal, Reader: p.reader,
		Regions: p.regions.Client, Clock: c.Clock, Services: c.Services,
		SealEverywhere: p.seasons.Sealer.SealEverywhere, Copied: c.Local.Upkeep.Copied,
		Memory: c.Local.Memory.Budget().Background,
		Env:    p.cfg.Cluster.Env, Logger: p.cfg.Cluster.Logger, Metrics: p.cfg.Cluster.Metrics, Failures: p.failures,
	})
}

func (p *components) addVerification() {
	c := p.cluster
	p.verifier = verify.NewVerifier(verify.Config{
		Directory: c.Directory, Replicas: c.Local.Replicas, Journal: c.Journal, DownJournalNodes: c.DownJournalNodes,
		Memory: c.Local.Memory.Budget().Background, Services: c.Services, Logger: p.cfg.Cluster.Logger,
	})
	p.reconciler = verify.NewReconciler(verify.ReconcilerConfig{
		Every: p.cfg.VerifyEvery, Slots: p.verifier, Finals: p.seasons.Checker, Catalog: c.Catalog,
		Directory: c.Directory, Ready: c.Ready, Now: c.Clock.Now, Requests: &c.Local.Requests,
		Env: p.cfg.Cluster.Env, Logger: p.cfg.Cluster.Logger, Metrics: p.cfg.Cluster.Metrics,
	})
}

func (p *components) service() *service.Service {
	c := p.cluster
	shards := c.Journal.Shards()
	return &service.Service{
		Region: p.cfg.Cluster.Region,
		Shards: shards,
		Clock:  c.Clock,
		Scores: service.NewScores(service.ScoresConfig{
			Writer: c.Writer, Catalog: c.Catalog, Reader: p.reader, Voider: p.audit.Voider, Clock: c.Clock,
			Users: p.cfg.Users, Shards: shards, HasPeers: len(p.peers) > 0, Memory: c.Local.Memory.Budget(),
			Seater: p.leagues, Trash: p.trash, AutoCreate: p.cfg.AutoCreate,
			RoomForID: c.Local.Shards.RoomForID, Env: p.cfg.Cluster.Env, Metrics: p.cfg.Cluster.Metrics,
		}),
		Counters: &service.Counters{Writer: c.Writer, Catalog: c.Catalog, Shards: shards},
		Boards: &service.Boards{
			Catalog: c.Catalog, Inspector: p.seasons.Inspector, Clock: c.Clock, HasPeers: len(p.peers) > 0,
			KeepDeleted: p.cfg.KeepDeleted,
		},
		Members: &service.Members{Writer: c.Writer, Reader: p.reader, History: p.cfg.History, Trail: p.audit.Trail},
		Rulings: &service.Rulings{Writer: c.Writer, Catalog: c.Catalog, Finals: p.seasons.Rulings},
		Rewards: &service.Rewards{
			Writer: c.Writer, Catalog: c.Catalog, Reader: p.reader, Clock: c.Clock,
			Region: p.cfg.Cluster.Region, Peers: p.peers,
		},
		Moderation: &service.Moderation{Writer: c.Writer, Eraser: p.audit.Eraser, Clock: c.Clock},
		Operations: &service.Operations{
			Status: p.status, Verifier: p.verifier, Reconciler: p.reconciler,
			Backups: p.backups, Restorer: p.restorer, Catalog: c.Catalog, Eraser: p.audit.Eraser,
			BoardRestorer: &backup.BoardRestorer{
				Shards: shards, Router: c.Router, Catalog: c.Catalog, Erasures: p.audit.Eraser, History: p.cfg.History,
			},
		},
		Reader:     p.reader,
		Periods:    p.seasons.Periods,
		Trail:      p.audit.Trail,
		Receipts:   p.audit.Receipts,
		Anomalies:  p.audit.Anomalies,
		Recomputer: p.audit.Recomputer,
		Queues:     p.queues,
	}
}

func (p *components) status() service.Status {
	status := service.Status{
		Region:    p.cfg.Cluster.Region,
		Nodes:     p.cluster.NodeStatuses(),
		Shards:    p.cluster.ShardStatuses(),
		Peers:     p.regions.Monitor.Statuses(),
		Conflicts: p.regions.Monitor.Conflicts(),
		History:   p.cfg.History.Kind,
	}
	return status
}
