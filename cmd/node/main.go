// Command node is the Rung server. It is built and installed as rungd.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/membership"
	"github.com/rungdb/rung/ingest/kafka"
	"github.com/rungdb/rung/internal/flags"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/regions"
	"github.com/rungdb/rung/service"
)

type options struct {
	Listen string `default:"127.0.0.1:7700" help:"HTTP address. One that is not loopback needs --keys-file."`

	Data string `default:"./data" help:"Directory of the journal and checkpoints."`

	KeysFile string `placeholder:"FILE" help:"API keys: lines of ROLE KEY NAME [boards=A,B*]. Changes apply at once."`

	TokenSecretFile string `placeholder:"FILE" help:"Secrets of players' tokens, one a line. Changes apply at once."`

	Shards *int `placeholder:"16" help:"Shard count, 1 to 1024. Fixed when the data directory is created."`

	TLSCert string `name:"tls-cert" placeholder:"FILE" help:"Serve HTTPS with this PEM chain. Changes apply at once."`

	KeyRate int `placeholder:"N" help:"Requests a second that this node takes with each key. Default: no limit."`

	KeyRates map[string]int `placeholder:"NAME=N;…" help:"The same for keys by name; 0 is no limit."`

	UserReadRate int `default:"100" help:"Reads a second for each user that a token or the header Rung-User names."`

	TLSKey string `name:"tls-key" placeholder:"FILE" help:"Its private key."`

	Name          string `default:"${host}" help:"This node's name, unique in its region."`
	Zone          string `help:"Where it runs. A shard's copies are spread over zones."`
	Region        string `default:"local" help:"The region's name."`
	ClusterListen string `placeholder:"HOST:PORT" help:"Use PORT to PORT+2 between nodes and regions."`

	Join []string `placeholder:"HOST:PORT" help:"The 3 or 5 journal nodes' cluster addresses, the same on every node."`

	SecretFile string `placeholder:"FILE" help:"At least 16 bytes that all nodes and regions share."`

	Standbys *int `placeholder:"N" help:"A shard's copies besides its owner's. Default: one on every other node."`

	ElectionTimeout when.Duration `default:"500ms" help:"How long a silent leader is waited for, 200ms to 10s."`

	Peer []regions.RemoteRegion `sep:";" placeholder:"REGION=HOST:PORT,…" help:"Another region. Repeatable."`

	JournalMaxAge when.Duration `default:"7d" help:"How long events are kept beyond what recovery needs."`

	JournalMaxBytes flags.Size `placeholder:"SIZE" help:"Their most space. Default: a quarter of the disk, to 16GiB."`

	CheckpointBytes flags.Size `default:"128MiB" help:"Journal growth that brings a checkpoint of a small state."`

	IDMemory flags.Size `name:"id-memory" placeholder:"SIZE" help:"Memory for ids. Default: 1/8 of all, to 1GiB."`

	MemoryLimit flags.Size `placeholder:"SIZE" help:"Default: 80% of the container's or the machine's memory."`

	MaxWaiting int `placeholder:"N" help:"Events that may wait before writes get 429. Default: by --memory-limit."`

	Salvage bool `help:"Make the data that of one sound node, losing what follows any damage, and exit."`

	HistoryDB string `name:"history-db" placeholder:"URL" help:"mysql://… or clickhouse://…. Default: SQLite files."`

	AutoCreate service.AutoCreate `enum:"all,templates,none" default:"all" help:"Boards that a first write makes."`

	KeepFinal     when.Duration `default:"7d" help:"How long a final period stays in memory."`
	KeepDeleted   when.Duration `default:"7d" help:"How long a deleted board can be brought back."`
	HistoryMaxAge when.Duration `default:"365d" help:"How long events are kept in --history-db."`
	VerifyEvery   when.Duration `default:"1d" help:"How often the region is reconciled; 0s for never."`

	BackupDir   string        `placeholder:"DIR" help:"Where this node keeps scheduled backups of the region."`
	BackupEvery when.Duration `default:"1d" help:"How often it makes one."`
	BackupKeep  int           `default:"7" help:"How many it keeps."`

	WebhookURL string `name:"webhook-url" placeholder:"URL" help:"Is told of each period that becomes final."`

	WebhookSecretFile string `placeholder:"FILE" help:"Its signing secret: base64 of at least 16 bytes."`

	PurgeURL string `name:"purge-url" placeholder:"URL" help:"Is posted to after a hide or erasure. May have {board}."`

	PurgeHeader []string     `sep:"none" placeholder:"'NAME: VALUE'" help:"Is sent with that. Repeatable."`
	Kafka       kafka.Config `embed:"" prefix:"kafka-"`

	LogLevel slog.Level       `default:"info" help:"debug, info, warn or error."`
	Version  kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() { flags.Run("rungd", "The Rung leaderboard server.", new(options)) }

// Validate is called by kong.
func (o *options) Validate() error {
	if o.Shards != nil && (*o.Shards < 1 || *o.Shards > journal.MaxShards) {
		return fmt.Errorf("--shards must be 1 to %d, found %d", journal.MaxShards, *o.Shards)
	}
	names := map[string]string{"--name": o.Name, "--zone": cmp.Or(o.Zone, "none"), "--region": o.Region}
	for flag, name := range names {
		if err := board.CheckText(flag, name, membership.MaxNameBytes); err != nil {
			return err
		}
	}
	if o.Standbys != nil && *o.Standbys < 0 {
		return fmt.Errorf("--standbys must be 0 or more, found %d", *o.Standbys)
	}
	if (o.ClusterListen != "" || len(o.Join)+len(o.Peer) > 0) && (o.ClusterListen == "" || o.SecretFile == "") {
		return errors.New(
			"a cluster needs all of --cluster-listen, --join and --secret-file, " +
				"and a region with --peer the first and the last",
		)
	}
	if err := o.checkPeers(); err != nil {
		return err
	}
	if (o.TLSCert == "") != (o.TLSKey == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	if o.Salvage && len(o.Join) > 0 {
		return errors.New("--salvage makes a region of one node, so it does not go with --join; " +
			"a cluster with a sound majority repairs a damaged node by itself")
	}
	if timeout := time.Duration(o.ElectionTimeout); timeout < 4*journal.Tick || timeout > 10*time.Second {
		return fmt.Errorf("--election-timeout must be 200ms to 10s, found %v", timeout)
	}
	if second := when.Duration(time.Second); o.HistoryMaxAge < second || o.VerifyEvery != 0 && o.VerifyEvery < second {
		return errors.New("--history-max-age and --verify-every must be at least 1s")
	}
	if o.BackupEvery < when.Duration(time.Second) || o.BackupKeep < 1 {
		return errors.New("--backup-every must be at least 1s, and --backup-keep at least 1")
	}
	if err := o.Kafka.Check(); err != nil {
		return err
	}
	if slices.Min(append(slices.Collect(maps.Values(o.KeyRates)), o.KeyRate, o.UserReadRate)) < 0 {
		return errors.New("--key-rate, --key-rates and --user-read-rate must be 0 or more")
	}
	if o.MaxWaiting < 0 {
		return fmt.Errorf("--max-waiting must be at least 1, found %d", o.MaxWaiting)
	}
	return nil
}

func (o *options) checkPeers() error {
	named := map[string]bool{o.Region: true}
	for _, p := range o.Peer {
		if named[p.Name] {
			return fmt.Errorf("--peer %s: each region needs a name of its own, and --region is %s", p.Name, o.Region)
		}
		named[p.Name] = true
	}
	if len(o.Peer) > regions.MaxRemoteRegions {
		return fmt.Errorf("--peer may name %d regions, found %d", regions.MaxRemoteRegions, len(o.Peer))
	}
	if len(o.Peer) > 0 {
		return regions.CheckName(o.Region)
	}
	return nil
}
