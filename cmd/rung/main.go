// Command rung is Rung's command line.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/flags"
)

type cli struct {
	URL     string           `default:"http://127.0.0.1:7700" help:"The node, or several separated by commas."`
	CAFile  string           `name:"ca-file" placeholder:"FILE" help:"Trust this PEM certificate for HTTPS."`
	Key     string           `help:"API key. RUNG_KEY keeps it out of the process list."`
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	Import  importCommand  `cmd:"" help:"Send the rows of a CSV, TSV, JSON Lines or Parquet file to a board."`
	Export  exportCommand  `cmd:"" help:"Write a whole board to standard output."`
	Top     topCommand     `cmd:"" help:"Show the top of a board."`
	Rank    rankCommand    `cmd:"" help:"Show one member's rank."`
	Events  eventsCommand  `cmd:"" help:"Show a member's events, or export everybody's."`
	Apply   applyCommand   `cmd:"" help:"Define the boards in a YAML or JSON file."`
	Status  statusCommand  `cmd:"" help:"Show the nodes, and who has each shard."`
	Backup  backupCommand  `cmd:"" help:"Write a backup of a running region to a file."`
	Restore restoreCommand `cmd:"" help:"Load a backup into a running region that has no boards."`
	Verify  verifyCommand  `cmd:"" help:"Check the shards' copies, the journal's files, and final standings."`
}

func main() { flags.Run("rung", "The command line of the Rung leaderboard server.", new(cli)) }

// connect fails at once if nothing listens; later requests ride out a restart.
func (c *cli) connect(ctx context.Context) (*client.Client, error) {
	cfg := client.Config{URL: c.URL, Key: c.Key}
	if c.CAFile != "" {
		if !strings.Contains(strings.ToLower(c.URL), "https://") {
			return nil, fmt.Errorf("--ca-file has no effect with --url %s, which is not encrypted; use https://", c.URL)
		}
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		cfg.TLS = (&tls.Config{RootCAs: x509.NewCertPool()})
		if !cfg.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s has no PEM certificate", c.CAFile)
		}
	}
	node, err := client.New(cfg)
	if err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	if err := node.Ping(ctx); err != nil {
		return nil, fmt.Errorf("no Rung node answers; start rungd, or give --url: %w", err)
	}
	return node, nil
}

// readFlags is shared by the commands that show ranks.
type readFlags struct {
	Ranks  string `enum:"ordinal,competition" default:"ordinal" help:"ordinal (1,2,3,4) or competition (1,2,2,4)."`
	Scope  string `enum:"region,global" default:"region" help:"region, or global for all regions combined."`
	Period string `placeholder:"ID" help:"A period's id, or previous. Default: the current one."`

	Segment string `placeholder:"NAME:VALUE" help:"Rank within one segment, such as country:FR."`
}

func (f readFlags) query() client.Query {
	return client.Query{
		Competition: f.Ranks == "competition", Global: f.Scope == "global", Period: f.Period, Segment: f.Segment,
	}
}

// warnIfStale keeps an answer that may be behind from passing for a current one.
func warnIfStale(stale bool) {
	if stale {
		fmt.Fprintln(os.Stderr, "rung: this is stale: the node cannot confirm that it has every write")
	}
}
