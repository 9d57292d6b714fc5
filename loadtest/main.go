// Command loadtest generates load, checks the scores that result, and compares Rung with a sorted
// set. It is built as rung-load.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/alecthomas/kong"

	"github.com/rungdb/rung/internal/flags"
)

type cli struct {
	Rungd   string           `placeholder:"PATH" help:"The server to start. Default: the one beside this program, or on PATH."`
	Dir     string           `placeholder:"DIR" help:"Where servers that are started keep their data meanwhile. Default: the temporary directory."`
	Seed    uint64           `default:"1" help:"The same seed gives the same requests."`
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	Traffic  trafficCommand  `cmd:"" name:"run" default:"withargs" help:"Fill a board, run one mix of requests, and check every score (the default)."`
	Bench    benchCommand    `cmd:"" help:"Measure each kind of request on a large board."`
	Ties     tiesCommand     `cmd:"" help:"Compare a board on one score with a board of distinct scores."`
	Boards   boardsCommand   `cmd:"" help:"Measure the memory and idle CPU of many small boards."`
	Scale    scaleCommand    `cmd:"" help:"Compare regions of 1, 3 and 5 nodes on this machine."`
	Seasons  seasonsCommand  `cmd:"" help:"Close a large period under load, and measure what periods and the audit trail cost."`
	Trending trendingCommand `cmd:"" help:"Measure a hot member, a changing top and an expiring bucket."`
	Accuracy accuracyCommand `cmd:"" help:"Measure the counters' error, and the hits and false alarms of anomalies."`
	Demo     demoCommand     `cmd:"" help:"Start a node with simulated traffic, to try the console."`
	Huge     hugeCommand     `cmd:"" help:"Fill, crash, load and check a board of 100 million members."`
	Churn    churnCommand    `cmd:"" help:"Watch memory and disk while members come and go."`
	Watchers watchersCommand `cmd:"" help:"Measure many watchers of one board."`
	Limits   limitsCommand   `cmd:"" help:"Check that a node stays within --memory-limit, whatever its callers do."`
	Front    frontCommand    `cmd:"" hidden:""`
	Drill    drillCommand    `cmd:"" help:"Break a cluster under load, and check that no write is lost or doubled."`
}

func main() { flags.Run("rung-load", "Load generator and benchmark for Rung.", new(cli)) }

func (c *cli) rungd() (string, error) {
	if c.Rungd != "" {
		return c.Rungd, nil
	}
	self, _ := os.Executable()
	return firstProgram("--rungd", filepath.Join(filepath.Dir(self), "rungd"), "rungd")
}

func firstProgram(flag string, names ...string) (string, error) {
	var errs error
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err == nil {
			return path, nil
		}
		errs = errors.Join(errs, err)
	}
	return "", fmt.Errorf("install %s, or give its path with %s: %w", filepath.Base(names[0]), flag, errs)
}
