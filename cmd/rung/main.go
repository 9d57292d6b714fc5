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

const defaultURL = "http://127.0.0.1:7700"

type cli struct {
	URL     string           `default:"${url}" help:"The node, or several separated by commas."`
	CAFile  string           `name:"ca-file" placeholder:"FILE" help:"Trust this PEM certificate for HTTPS."`
	Key     string           `help:"API key. RUNG_KEY keeps it out of the process list."`
	JSON    bool             `name:"json" help:"Print JSON instead of text."`
	Gzip    bool             `help:"Compress requests and answers, for a slow link."`
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	Top    topCommand    `cmd:"" group:"Scores" help:"Show the top of a board."`
	Rank   rankCommand   `cmd:"" group:"Scores" help:"Show one member's rank."`
	Import importCommand `cmd:"" group:"Scores" help:"Send the rows of a file, or a Redis sorted set, to a board."`
	Export exportCommand `cmd:"" group:"Scores" help:"Write a whole board to standard output."`

	Boards   boardsCommand   `cmd:"" group:"Boards" help:"List the boards."`
	Define   defineCommand   `cmd:"" group:"Boards" help:"Create a board, or change some of its rules."`
	Apply    applyCommand    `cmd:"" group:"Boards" help:"Define the boards in a YAML or JSON file."`
	Delete   deleteCommand   `cmd:"" group:"Boards" help:"Delete a board."`
	Undelete undeleteCommand `cmd:"" group:"Boards" help:"Bring a deleted board back."`

	Member memberCommand `cmd:"" group:"Members" help:"Show a member's profile, and their place on each board."`
	Events eventsCommand `cmd:"" group:"Members" help:"Show a member's events, or export everybody's."`
	Void   voidCommand   `cmd:"" group:"Members" help:"Take an event back, or all of a user's."`
	Hide   hideCommand   `cmd:"" group:"Members" help:"Take a member off all boards, and keep their scores."`
	Unhide unhideCommand `cmd:"" group:"Members" help:"Show a hidden member again."`
	Erase  eraseCommand  `cmd:"" group:"Members" help:"Erase a member for good."`

	Periods    periodsCommand    `cmd:"" group:"Periods" help:"List a board's periods."`
	Close      closeCommand      `cmd:"" group:"Periods" help:"End a period now."`
	Finalize   finalizeCommand   `cmd:"" group:"Periods" help:"End a period's review now."`
	Disqualify disqualifyCommand `cmd:"" group:"Periods" help:"Take a member out of final standings."`
	Reinstate  reinstateCommand  `cmd:"" group:"Periods" help:"Bring a member back into final standings."`

	Status  statusCommand  `cmd:"" group:"Operating" help:"Show the nodes, and who has each shard."`
	Backup  backupCommand  `cmd:"" group:"Operating" help:"Write a backup of a running region to a file."`
	Restore restoreCommand `cmd:"" group:"Operating" help:"Load a backup into a running region that has no boards."`
	Verify  verifyCommand  `cmd:"" group:"Operating" help:"Check the shards' copies, the files, and final standings."`
	Keys    keysCommand    `cmd:"" group:"Operating" help:"Make API keys."`

	Completion completionCommand `cmd:"" help:"Print the script that completes commands in a shell."`
}

func main() {
	c := new(cli)
	parser := flags.NewParser("rung", "The command line of the Rung leaderboard server.", c,
		kong.Vars{"url": defaultURL},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindToProvider(c.connect), // Only a command whose Run takes a client connects.
	)
	completeIfAsked(parser)
	flags.RunParser(parser)
}

// connect fails at once if nothing listens; later requests ride out a restart.
func (c *cli) connect(ctx context.Context) (*client.Client, error) {
	cfg := client.Config{URL: c.URL, Key: c.Key, Gzip: c.Gzip}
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
