// Command loadtest generates load, checks the scores that result, and compares Rung with a sorted
// set. It is built as rung-load.
package main

import (
	"github.com/alecthomas/kong"

	"github.com/rungdb/rung/internal/flags"
	"github.com/rungdb/rung/loadtest/bench"
	"github.com/rungdb/rung/loadtest/demo"
	"github.com/rungdb/rung/loadtest/drill"
	"github.com/rungdb/rung/loadtest/games"
	"github.com/rungdb/rung/loadtest/load"
)

type cli struct {
	load.Settings
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	Traffic  bench.TrafficCommand  `cmd:"" name:"run" default:"withargs" help:"Run a mix of requests, and check it."`
	Bench    bench.Command         `cmd:"" help:"Measure each kind of request on a large board."`
	Ties     bench.TiesCommand     `cmd:"" help:"Compare a board on one score with a board of distinct scores."`
	Boards   bench.BoardsCommand   `cmd:"" help:"Measure the memory and idle CPU of many small boards."`
	Scale    bench.ScaleCommand    `cmd:"" help:"Compare regions of 1, 3 and 5 nodes on this machine."`
	Seasons  bench.SeasonsCommand  `cmd:"" help:"Measure a large close under load, and the audit trail."`
	Trending bench.TrendingCommand `cmd:"" help:"Measure a hot member, a changing top and an expiring bucket."`

	Kinds  bench.KindsCommand  `cmd:"" help:"Compare adds with ids, periods, a window or a global scope to plain ones."`
	Global bench.GlobalCommand `cmd:"" help:"Measure other writes while a large board is made global, and replaced."`

	Games games.Command `cmd:"" help:"Measure columns, segments, leagues, snapshots and the closing of many boards."`

	Accuracy bench.AccuracyCommand `cmd:"" help:"Measure the accuracy of counters and anomalies."`

	Demo     demo.Command          `cmd:"" help:"Start a node with simulated traffic, to try the console."`
	Huge     bench.HugeCommand     `cmd:"" help:"Fill, crash, load and check a board of 100 million members."`
	Churn    bench.ChurnCommand    `cmd:"" help:"Watch memory and disk while members come and go."`
	Watchers bench.WatchersCommand `cmd:"" help:"Measure many watchers of one board."`

	Limits drill.LimitsCommand `cmd:"" help:"Check that a node stays within --memory-limit, whatever its callers do."`

	Empty bench.EmptyCommand `cmd:"" hidden:""`
	Front bench.FrontCommand `cmd:"" hidden:""`

	Drill drill.Command `cmd:"" help:"Break a cluster under load, and check that no write is lost or doubled."`
}

// AfterApply is called by kong. It gives the commands the shared flags.
func (c *cli) AfterApply(parsed *kong.Context) error {
	parsed.Bind(&c.Settings)
	return nil
}

func main() { flags.Run("rung-load", "Load generator and benchmark for Rung.", new(cli)) }
