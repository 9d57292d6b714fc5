package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster/membership"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
)

// Config describes this node's part in its region.
type Config struct {
	Name, Zone, Region string
	// Join is empty for a region of one node, which needs Listen and Secret only to be reached by other regions.
	Listen string
	Join   []string
	Secret []byte
	// Standbys may be placement.AllStandbys.
	Standbys int
	// ElectionTimeout is how long the journal nodes wait for a silent leader.
	ElectionTimeout time.Duration

	// The cluster fills in what these two share with it, such as the logger.
	Journal journal.Config
	Actors  actors.Config

	ClockSource clock.Source
	Env         env.Env
	Logger      *slog.Logger
	Metrics     prometheus.Registerer
}

func (cfg *Config) alone() bool { return len(cfg.Join) == 0 }

// Starting is a node that has passed its checks and taken its ports, and has yet to touch its data.
type Starting struct {
	cfg      Config
	services *transport.Services
	location transport.Location
	gossip   *membership.Gossip
	greeter  *membership.Greeter
	link     *transport.Link // nil without --cluster-listen
	contents journal.Contents
	isNew    bool
	waiting  atomic.Pointer[string]
}

// Open makes every check that can be made at once. If it fails, no data has been changed. Close must follow it.
func Open(ctx context.Context, cfg Config) (*Starting, error) {
	cfg.Journal.Env = cfg.Env
	cfg.Journal.Logger = cfg.Logger
	cfg.Journal.Metrics = cfg.Metrics
	s := &Starting{cfg: cfg, services: new(transport.Services)}
	s.waiting.Store(new("the node is loading its shards"))
	if cfg.Listen == "" {
		return s, nil
	}
	if err := s.startLink(); err != nil {
		return nil, err
	}
	if cfg.alone() {
		return s, nil
	}
	var err error
	s.isNew, err = s.greeter.CheckFit(ctx, s.link.Greet)
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Starting) startLink() error {
	cfg := &s.cfg
	credentials, err := transport.DeriveCredentials(cfg.Secret)
	if err != nil {
		return err
	}
	s.location, err = transport.Locate(cfg.Listen, cfg.Join)
	if err != nil {
		return err
	}
	if !cfg.alone() {
		cfg.Journal.Cluster = s.journalCluster(credentials.TLS)
	}
	s.contents, err = journal.Inspect(cfg.Journal)
	if err != nil {
		return err
	}
	if err := transport.CheckPorts(s.location.Listen); err != nil {
		return err
	}

	s.gossip = membership.NewGossip(membership.Config{
		Name: cfg.Name, Zone: cfg.Zone, Region: cfg.Region, Location: s.location, Standbys: cfg.Standbys,
		GossipKey: credentials.GossipKey, Env: cfg.Env, Logger: cfg.Logger,
	})
	s.greeter = membership.NewGreeter(s.gossip)
	shards := cmp.Or(s.contents.Shards, cfg.Journal.Shards)
	if cfg.alone() {
		s.isNew = s.contents.Shards == 0
		shards = cmp.Or(shards, journal.DefaultShards) // There is nobody to learn another count from.
	}
	s.greeter.SetData(shards, s.contents.Established, s.contents.OldFormat)
	s.link = transport.NewLink(transport.LinkConfig{
		Name: cfg.Name, Location: s.location, TLS: credentials.TLS, Services: s.services,
		Greeting: s.greeter.Greeting, Env: cfg.Env, Logger: cfg.Logger,
	})
	return s.link.Start()
}

func (s *Starting) journalCluster(mutualTLS *tls.Config) *journal.Cluster {
	cluster := &journal.Cluster{
		Seat:            s.location.Seat,
		Listen:          s.location.Listen.At(transport.JournalPort),
		Self:            s.location.Advertised.At(transport.JournalPort),
		TLS:             mutualTLS,
		ElectionTimeout: s.cfg.ElectionTimeout,
	}
	for _, seat := range s.location.Seats {
		cluster.Seats = append(cluster.Seats, seat.At(transport.JournalPort))
	}
	if cluster.Seat > 0 {
		cluster.Self = cluster.Seats[cluster.Seat-1]
	}
	return cluster
}

// Close gives the node's ports up.
func (s *Starting) Close() {
	if s.link != nil {
		s.link.Stop()
	}
}

// Link is nil for a node without --cluster-listen.
func (s *Starting) Link() *transport.Link { return s.link }

// NewRegionShards returns the shard count that the region is about to be created with, or 0 if it exists
// or has no link. That count can never be changed.
func (s *Starting) NewRegionShards() int {
	if !s.isNew {
		return 0
	}
	return cmp.Or(s.greeter.Shards(), journal.DefaultShards)
}

// Waiting says what the node is waiting for until it has loaded.
func (s *Starting) Waiting() error { return problem.New(problem.Unavailable, "%s", *s.waiting.Load()) }

func (s *Starting) reportWaiting(reason string) {
	if *s.waiting.Swap(&reason) != reason {
		s.cfg.Logger.Info(reason)
	}
}

// Join opens the journal, waiting for the other journal nodes if there are any. The cluster must then be run.
func (s *Starting) Join(ctx context.Context) (*Cluster, error) {
	if s.cfg.alone() {
		store, err := journal.Open(ctx, s.cfg.Journal)
		if err != nil {
			return nil, err
		}
		return newCluster(s, store, clock.Alone(s.cfg.ClockSource)), nil
	}
	if s.contents.Growing {
		if err := s.greeter.AwaitEmptyNodes(ctx, s.link.Greet, s.reportWaiting); err != nil {
			return nil, err
		}
	}
	start, err := s.greeter.AwaitJournalNodes(ctx, s.link.Greet, s.reportWaiting)
	if err != nil {
		return nil, err
	}
	cfg := s.cfg.Journal
	cfg.Shards = cmp.Or(s.greeter.Shards(), journal.DefaultShards)
	cfg.Cluster.Founding = start.Founding
	cfg.Cluster.OldSeats = start.OldSeats
	cfg.OnEstablished = func() { s.greeter.SetData(cfg.Shards, true, false) }
	s.greeter.SetData(cfg.Shards, s.contents.Established, s.contents.OldFormat)
	s.reportWaiting("waiting for a majority of the journal nodes to elect a leader")
	store, err := journal.Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s.reportWaiting("loading shards")
	return newCluster(s, store, clock.InCluster(s.cfg.ClockSource, len(s.location.Seats), s.location.Seat)), nil
}
