package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/api"
	"github.com/rungdb/rung/cluster/placement"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/ingest/kafka"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/flags"
	"github.com/rungdb/rung/internal/textfile"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

// leaveTimeout, with HTTP's time to drain, fits in the 30 s that Kubernetes allows by default.
const leaveTimeout = 10 * time.Second

// Run owns the order of start and stop. Whatever can be refused is checked before the data
// directory is touched. At the end the node stops reading Kafka, and hands its shards over while it still serves; then HTTP
// drains, and then the actors and the journal.
func (o *options) Run(ctx context.Context) error {
	began, logger := time.Now(), slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: o.LogLevel}))
	o.warnOfIdleFlags(logger)
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("rung_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	budget, err := o.memoryBudget()
	if err != nil {
		return err
	}
	registerMemoryMetrics(budget, registry)
	web := o.apiConfig(budget, logger, registry)
	if err := o.loadCredentials(ctx, &web); err != nil {
		return err
	}
	cfg, err := o.regionConfig(budget, logger, registry)
	if err != nil {
		return err
	}
	listener, err := o.listen(web.Keys != nil)
	if err != nil {
		return err
	}
	defer listener.Close()
	region, err := features.Open(ctx, cfg)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	regionCtx, stopRegion := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRegion()
	webCtx, stopWeb := context.WithCancel(regionCtx)
	go paceGC(regionCtx, budget.HeapLimit(), len(o.Join) > 0)
	server, consumed := api.New(region, web), make(chan struct{})
	group.Go(func() error { return advise(region.Run(regionCtx)) })
	group.Go(func() error {
		defer close(consumed)
		if len(o.Kafka.Brokers) == 0 || o.Salvage {
			return nil
		}
		o.Kafka.Memory = budget
		consumer := kafka.New(o.Kafka, o.Region, server, logger, registry)
		select {
		case <-region.Loaded():
			return consumer.Run(ctx)
		case <-ctx.Done():
			return nil
		}
	})
	group.Go(func() error {
		defer stopWeb()
		select {
		case <-region.Loaded():
			if o.Salvage {
				logger.Info("the data directory is sound now; start rungd without --salvage")
				return nil
			}
			logger.Info("loaded", "shards", region.Shards(), "took", time.Since(began).Round(time.Millisecond))
		case <-ctx.Done():
		}
		<-ctx.Done()
		<-consumed
		leaving, cancel := context.WithTimeout(regionCtx, leaveTimeout)
		defer cancel()
		region.Leave(leaving)
		return nil
	})
	group.Go(func() error {
		defer stopRegion()
		if o.Salvage {
			<-webCtx.Done()
			return nil
		}
		scheme := "http://"
		if web.TLS != nil {
			scheme = "https://"
		}
		logger.Info("listening", "url", scheme+listener.Addr().String(), "data", o.Data)
		return server.Run(webCtx, listener)
	})
	return group.Wait()
}

func advise(err error) error {
	switch {
	case errors.Is(err, journal.ErrReplica):
		return fmt.Errorf("%w\nThe other journal nodes have the data. Once rung verify finds them sound, "+
			"empty this node's data directory and start it again", err)
	case journal.IsDamage(err):
		return fmt.Errorf("%w\nNothing is served from damaged data. Restore a backup into an empty directory, "+
			"or copy this one and run rungd --salvage once, which gives up the writes from the damage on", err)
	}
	return err
}

func (o *options) apiConfig(budget *memory.Budget, logger *slog.Logger, registry *prometheus.Registry) api.Config {
	return api.Config{
		Logger: logger, Metrics: registry, Version: flags.Version, Memory: budget,
		Rates: api.Rates{Key: o.KeyRate, ByKeyName: o.KeyRates, UserReads: o.UserReadRate, MaxUsers: budget.RateLimitedUsers()},
	}
}

func (o *options) listen(withKeys bool) (*net.TCPListener, error) {
	addr, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if !withKeys && !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("--listen %s would let other machines write scores; give --keys-file, or listen on 127.0.0.1", o.Listen)
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

func (o *options) regionConfig(
	budget *memory.Budget, logger *slog.Logger, registry *prometheus.Registry,
) (cfg features.Config, err error) {
	cfg = features.Config{
		Name: o.Name, Zone: o.Zone, Region: o.Region, Listen: o.ClusterListen, Join: o.Join, Peers: o.Peer, Standbys: placement.AllStandbys,
		Journal: journal.Config{
			Dir: o.Data, MaxAge: time.Duration(o.JournalMaxAge), MaxBytes: int64(o.JournalMaxBytes), CheckpointBytes: int64(o.CheckpointBytes),
		},
		Node:   actors.Config{MaxWaiting: cmp.Or(o.MaxWaiting, budget.WaitingEvents()), Memory: budget, Salvage: o.Salvage},
		Logger: logger, Metrics: registry, Clock: clockSource(),
		KeepFinal: time.Duration(o.KeepFinal), HistoryMaxAge: time.Duration(o.HistoryMaxAge), VerifyEvery: time.Duration(o.VerifyEvery),
	}
	if o.HistoryDB != "" {
		cfg.History, err = history.Open(env.System(), o.HistoryDB)
	} else if len(o.Join) == 0 {
		cfg.History, err = history.OpenFile(env.System(), filepath.Join(o.Data, "history.db"))
	}
	if err != nil {
		return cfg, fmt.Errorf("--history-db: %w", err)
	}
	if err := o.webhooks(&cfg); err != nil {
		return cfg, err
	}
	if o.Shards != nil {
		cfg.Journal.Shards = *o.Shards
	}
	if o.Standbys != nil {
		cfg.Standbys = *o.Standbys
	}
	if o.SecretFile != "" {
		if cfg.Secret, err = os.ReadFile(o.SecretFile); err != nil {
			return cfg, fmt.Errorf("--secret-file: %w", err)
		}
	}
	return cfg, nil
}

func (o *options) webhooks(cfg *features.Config) (err error) {
	var secret []byte
	if o.WebhookSecretFile != "" {
		text, err := textfile.Read(o.WebhookSecretFile)
		if err == nil {
			secret, err = webhook.ParseSecret(string(text))
		}
		if err != nil {
			return fmt.Errorf("--webhook-secret-file: %w", err)
		}
	}
	if o.WebhookURL != "" {
		if secret == nil {
			return errors.New("--webhook-url needs --webhook-secret-file")
		}
		cfg.Webhook, err = webhook.New(webhook.Config{URL: o.WebhookURL, Secret: secret, Env: env.System()})
		if err != nil {
			return fmt.Errorf("--webhook-url: %w", err)
		}
	}
	if o.PurgeURL != "" {
		purge := webhook.Config{URL: o.PurgeURL, Secret: secret, Headers: o.PurgeHeader, Env: env.System()}
		if cfg.Purge, err = webhook.New(purge); err != nil {
			return fmt.Errorf("--purge-url: %w", err)
		}
	}
	return nil
}
