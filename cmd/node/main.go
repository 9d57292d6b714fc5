// Command node is the Rung server. It is built and installed as rungd.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/api"
	"github.com/rungdb/rung/internal/flags"
	"github.com/rungdb/rung/internal/textfile"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/journal"
)

type options struct {
	Listen   string `default:"127.0.0.1:7700" help:"HTTP address. One that is not loopback needs --keys-file."`
	Data     string `default:"./data" help:"Directory of the journal and checkpoints."`
	KeysFile string `placeholder:"FILE" help:"API keys, one ROLE KEY NAME a line; roles are read, write and admin."`
	Shards   *int   `placeholder:"16" help:"Shard count, 1 to 1024. Fixed when the data directory is created."`

	JournalMaxAge   when.Duration `default:"7d" help:"How long events are kept beyond what recovery needs."`
	JournalMaxBytes flags.Size    `placeholder:"SIZE" help:"The most that they may take. Default: a quarter of the disk, up to 16GiB."`
	CheckpointBytes flags.Size    `default:"128MiB" help:"Journal growth, over all shards, that brings a checkpoint of a small state."`
	IDMemory        flags.Size    `name:"id-memory" default:"1GiB" help:"Memory for event ids, at 40 bytes each."`
	MaxWaiting      int           `default:"250000" help:"Events that may wait for the journal before writes get 429."`
	Salvage         bool          `help:"Cut damaged journals at the damage, losing what follows it, and exit."`

	LogLevel slog.Level       `default:"info" help:"debug, info, warn or error."`
	Version  kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() { flags.Run("rungd", "The Rung leaderboard server.", new(options)) }

// Validate is called by kong.
func (o *options) Validate() error {
	if o.Shards != nil && (*o.Shards < 1 || *o.Shards > journal.MaxShards) {
		return fmt.Errorf("--shards must be 1 to %d, found %d", journal.MaxShards, *o.Shards)
	}
	if o.MaxWaiting < 1 {
		return fmt.Errorf("--max-waiting must be at least 1, found %d", o.MaxWaiting)
	}
	return nil
}

// Run owns the order of start and stop. Whatever can be refused is checked before the data
// directory is touched, and HTTP drains before the actors, which drain before the journal.
func (o *options) Run(ctx context.Context) (err error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: o.LogLevel}))
	keys, err := o.keys()
	if err != nil {
		return err
	}
	listener, err := o.listen(keys != nil)
	if err != nil {
		return err
	}
	defer listener.Close()

	began := time.Now()
	store, err := journal.Open(ctx, o.journalConfig(logger))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("rung_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	node := actors.New(store, actors.Config{
		MaxWaiting: o.MaxWaiting, IDBytes: int64(o.IDMemory), Salvage: o.Salvage, Logger: logger, Metrics: registry,
	})
	server := api.New(node, api.Config{Keys: keys, Logger: logger, Metrics: registry, Version: flags.Version})

	group, ctx := errgroup.WithContext(ctx)
	nodeCtx, stopNode := context.WithCancel(context.WithoutCancel(ctx))
	go paceGC(nodeCtx)
	group.Go(func() error { return advise(node.Run(nodeCtx)) })
	group.Go(func() error {
		defer stopNode()
		if o.Salvage {
			if awaitLoaded(ctx, node) {
				logger.Info("the data directory is sound now; start rungd without --salvage")
			}
			return nil
		}
		logger.Info("listening", "url", "http://"+listener.Addr().String(), "data", o.Data, "shards", store.Shards())
		group.Go(func() error {
			if awaitLoaded(ctx, node) {
				logger.Info("ready", "took", time.Since(began).Round(time.Millisecond))
			}
			return nil
		})
		return server.Run(ctx, listener)
	})
	return group.Wait()
}

func awaitLoaded(ctx context.Context, node *actors.Node) bool {
	select {
	case <-node.Loaded():
		return true
	case <-ctx.Done():
		return false
	}
}

func advise(err error) error {
	if journal.IsDamage(err) {
		return fmt.Errorf("%w\nNothing is served from damaged data. Put a backup of the data directory in its place, "+
			"or copy the directory and run rungd --salvage once, which gives up the writes from the damage on", err)
	}
	return err
}

func (o *options) keys() (*api.Keys, error) {
	if o.KeysFile == "" {
		return nil, nil
	}
	text, err := textfile.Read(o.KeysFile)
	if err != nil {
		return nil, fmt.Errorf("--keys-file: %w", err)
	}
	keys, err := api.ParseKeys(string(text))
	if err != nil {
		return nil, fmt.Errorf("--keys-file %s: %w", o.KeysFile, err)
	}
	return keys, nil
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

func (o *options) journalConfig(logger *slog.Logger) journal.Config {
	cfg := journal.Config{
		Dir: o.Data, MaxAge: time.Duration(o.JournalMaxAge), MaxBytes: int64(o.JournalMaxBytes),
		CheckpointBytes: int64(o.CheckpointBytes), Logger: logger,
	}
	if o.Shards != nil {
		cfg.Shards = *o.Shards
	}
	return cfg
}
