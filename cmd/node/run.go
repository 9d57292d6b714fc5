package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/rungdb/rung/api"
	"github.com/rungdb/rung/cmd/node/wiring"
	"github.com/rungdb/rung/ingest/kafka"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/flags"
	"github.com/rungdb/rung/internal/ratelimit"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
)

// leaveTimeout, with HTTP's time to drain, fits in the 30 s that Kubernetes allows by default.
const leaveTimeout = 10 * time.Second

// Run checks whatever can be refused before the data directory is touched, and then runs the node.
func (o *options) Run(ctx context.Context) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: o.LogLevel}))
	o.warnOfIdleFlags(logger)
	p, err := o.newProcess(logger)
	if err != nil {
		return err
	}
	web := api.Config{
		UserReadRate: o.UserReadRate, Users: p.users, Memory: p.memory, Version: flags.Version,
		Env: p.env, Logger: logger, Metrics: p.metrics,
	}
	if err := o.loadCredentials(ctx, &web); err != nil {
		return err
	}
	cfg, err := o.nodeConfig(p)
	if err != nil {
		return err
	}
	listener, err := o.listen(web.Keys != nil)
	if err != nil {
		return err
	}
	defer listener.Close()
	node, err := wiring.Open(ctx, cfg)
	if err != nil {
		return err
	}

	// The services start together, and stop from the last to the first. So the node first stops reading Kafka, then
	// hands its shards over while it still serves, then drains HTTP, and then closes the journal.
	paceCollector := func(ctx context.Context) error {
		paceGC(ctx, p.memory.HeapLimit())
		return nil
	}
	runNode := func(ctx context.Context) error { return advise(node.Run(ctx)) }
	if o.Salvage {
		return runInOrder(ctx, paceCollector, runNode, p.reportSalvage(node))
	}
	services := []runFunc{paceCollector, runNode, o.serveHTTP(node, listener, web), p.leaveAtEnd(node)}
	if len(o.Kafka.Brokers) > 0 {
		services = append(services, o.consumeKafka(p, node))
	}
	return runInOrder(ctx, services...)
}

// process is what all the services of the command share.
type process struct {
	env     env.Env
	began   time.Time
	logger  *slog.Logger
	metrics *prometheus.Registry
	memory  *memory.Budget
	users   *ratelimit.Users
}

func (o *options) newProcess(logger *slog.Logger) (*process, error) {
	budget, err := o.memoryBudget()
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("rung_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registerMemoryMetrics(budget, registry)
	return &process{
		env: env.System(), began: time.Now(), logger: logger, metrics: registry, memory: budget,
		users: ratelimit.NewUsers(budget.RateLimitedUsers()),
	}, nil
}

// runFunc is a service. It returns when its context has ended, or earlier to end the process.
type runFunc func(ctx context.Context) error

// runInOrder runs some services until ctx ends or one of them returns. It then stops them from the last to the
// first, and waits for each before it stops the next.
func runInOrder(ctx context.Context, services ...runFunc) error {
	running, endRun := context.WithCancel(ctx)
	defer endRun()
	errs := make([]error, len(services))
	stops := make([]func(), len(services))
	for i, run := range services {
		serviceCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var service sync.WaitGroup
		service.Go(func() {
			defer endRun()
			errs[i] = run(serviceCtx)
		})
		stops[i] = func() {
			cancel()
			service.Wait()
		}
	}
	<-running.Done()
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	return errors.Join(errs...)
}

// awaitLoaded returns false if ctx ends first.
func awaitLoaded(ctx context.Context, node *wiring.Node) bool {
	select {
	case <-node.Loaded():
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *process) reportSalvage(node *wiring.Node) runFunc {
	return func(ctx context.Context) error {
		if awaitLoaded(ctx, node) {
			p.logger.Info("the data directory is sound now; start rungd without --salvage")
		}
		return nil
	}
}

func (o *options) serveHTTP(node *wiring.Node, listener *net.TCPListener, cfg api.Config) runFunc {
	server := api.New(node, listener, cfg)
	scheme := "http://"
	if cfg.TLS != nil {
		scheme = "https://"
	}
	return func(ctx context.Context) error {
		cfg.Logger.Info("listening", "url", scheme+listener.Addr().String(), "data", o.Data)
		return server.Run(ctx)
	}
}

func (p *process) leaveAtEnd(node *wiring.Node) runFunc {
	return func(ctx context.Context) error {
		if awaitLoaded(ctx, node) {
			p.logger.Info("loaded", "shards", node.Service().Shards, "took",
				time.Since(p.began).Round(time.Millisecond))
		}
		<-ctx.Done()
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		node.Leave(leaving)
		return nil
	}
}

func (o *options) consumeKafka(p *process, node *wiring.Node) runFunc {
	cfg := o.Kafka
	cfg.Memory = p.memory
	cfg.Env = p.env
	consumer := kafka.New(cfg, o.Region, p.logger, p.metrics)
	return func(ctx context.Context) error {
		if !awaitLoaded(ctx, node) {
			return nil
		}
		return consumer.Run(ctx, node.Service().Scores, node.Service().Queues)
	}
}

// advise adds to an error what the operator can do about it.
func advise(err error) error {
	if !journal.IsDamage(err) {
		return err
	}
	return fmt.Errorf("%w\nNothing is served from damaged data. Restore a backup into an empty directory, "+
		"or copy this one and run rungd --salvage once, which gives up the writes from the damage on", err)
}
