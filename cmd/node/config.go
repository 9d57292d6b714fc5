package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/backup"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/cluster/placement"
	"github.com/rungdb/rung/cmd/node/wiring"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/textfile"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/journal"
)

func (o *options) listen(withKeys bool) (*net.TCPListener, error) {
	addr, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if !withKeys && !addr.IP.IsLoopback() {
		return nil, fmt.Errorf(
			"--listen %s would let other machines write scores; give --keys-file, or listen on 127.0.0.1", o.Listen)
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

func (o *options) nodeConfig(p *process) (cfg wiring.Config, err error) {
	cfg = wiring.Config{
		Peers:         o.Peer,
		AutoCreate:    o.AutoCreate,
		KeepFinal:     time.Duration(o.KeepFinal),
		HistoryMaxAge: time.Duration(o.HistoryMaxAge),
		VerifyEvery:   time.Duration(o.VerifyEvery),
		Users:         p.users,
		KeepDeleted:   time.Duration(o.KeepDeleted),
		Backups:       backup.Plan{Dir: o.BackupDir, Every: time.Duration(o.BackupEvery), Keep: o.BackupKeep},
	}
	if o.BackupDir != "" {
		if err := os.MkdirAll(o.BackupDir, 0o700); err != nil {
			return cfg, fmt.Errorf("--backup-dir: %w", err)
		}
	}
	if o.HistoryDB != "" {
		cfg.History, err = history.Open(p.env, o.HistoryDB)
	} else if len(o.Join) == 0 {
		cfg.History, err = history.OpenFile(p.env, wiring.HistoryPath(o.Data))
	}
	if err != nil {
		return cfg, fmt.Errorf("--history-db: %w", err)
	}
	if err := o.webhooks(&cfg); err != nil {
		return cfg, err
	}
	cfg.Cluster, err = o.clusterConfig(p)
	return cfg, err
}

func (o *options) clusterConfig(p *process) (cfg cluster.Config, err error) {
	cfg = cluster.Config{
		Name: o.Name, Zone: o.Zone, Region: o.Region, Listen: o.ClusterListen, Join: o.Join,
		Standbys: placement.AllStandbys, ElectionTimeout: time.Duration(o.ElectionTimeout),
		Journal: journal.Config{
			Dir:             o.Data,
			MaxAge:          time.Duration(o.JournalMaxAge),
			MaxBytes:        int64(o.JournalMaxBytes),
			CheckpointBytes: int64(o.CheckpointBytes),
		},
		Actors: actors.Config{
			MaxWaiting: cmp.Or(o.MaxWaiting, p.memory.WaitingEvents()),
			Memory:     p.memory,
		},
		ClockSource: clockSource(), Env: p.env, Logger: p.logger, Metrics: p.metrics,
	}
	if o.Salvage {
		cfg.Journal.Salvage = actors.EmptyState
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

func (o *options) webhooks(cfg *wiring.Config) (err error) {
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
