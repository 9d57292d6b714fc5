package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/loadtest/load"
)

const (
	mebibyte = 1 << 20
	// allowedPeakRatio is how far resident memory may pass --memory-limit.
	allowedPeakRatio = 1.15
	// limitLoadTimeout ends a load whose node answers too slowly to finish it.
	limitLoadTimeout = 15 * time.Minute
)

// LimitsCommand holds the flags of rung-load limits.
type LimitsCommand struct {
	Names []string `arg:"" optional:"" name:"name" help:"The loads to run. Default: all."`
	Scale float64  `default:"1" help:"A fraction that shrinks the loads, but not the limits."`
}

// limitLoad is one way to make a node use memory.
type limitLoad struct {
	name       string
	limitBytes int
	// run returns a few words on what the node took and refused. It fails if the node stopped serving others.
	run func(context.Context, *limitedNode) (summary string, _ error)
}

var limitLoads = []limitLoad{
	{"ids", 150 * mebibyte, loadEventIDs},
	{"meta", 200 * mebibyte, loadLargeMeta},
	{"once", 200 * mebibyte, loadOnceActions},
	{"buckets", 200 * mebibyte, loadWindowBuckets},
	{"exports", 400 * mebibyte, loadStalledExports},
	{"watchers", 400 * mebibyte, loadStalledWatchers},
	{"anomalies", 400 * mebibyte, loadAnomalies},
	{"connections", 400 * mebibyte, loadIdleConnections},
	{"boards", 150 * mebibyte, loadRefusedBoards},
	{"growing-meta", 200 * mebibyte, loadGrowingMeta},
}

// Run goes on after a load fails, so that the table shows all of them.
func (cmd *LimitsCommand) Run(ctx context.Context, c *load.Settings) error {
	if !(cmd.Scale > 0 && cmd.Scale <= 1) {
		return fmt.Errorf("--scale must be over 0 and at most 1, found %v", cmd.Scale)
	}
	loads, err := limitLoadsNamed(cmd.Names)
	if err != nil {
		return err
	}
	report := load.NewTable("load", "limit", "peak", "ratio", "check", "what happened")
	var failures []error
	for _, each := range loads {
		if ctx.Err() != nil {
			break
		}
		load.Status("running %s", each.name)
		summary, peak, loadErr := cmd.runLoad(ctx, c, each)
		verdict := "ok"
		if err := errors.Join(loadErr, checkPeak(peak, each.limitBytes)); err != nil {
			verdict = "FAILED"
			failures = append(failures, fmt.Errorf("%s: %w", each.name, err))
		}
		report.Add(each.name, mebibytes(each.limitBytes), mebibytes(peak),
			load.Ratio(float64(peak), float64(each.limitBytes)), verdict, summary)
	}
	return errors.Join(report.Print(), errors.Join(failures...), ctx.Err())
}

// runLoad gives a load a node of its own, and returns the node's peak resident bytes even if the load fails.
func (cmd *LimitsCommand) runLoad(
	ctx context.Context, c *load.Settings, each limitLoad,
) (summary string, peak int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, limitLoadTimeout)
	defer cancel()
	node, err := startLimitedNode(ctx, c, each.limitBytes, cmd.Scale)
	if err != nil {
		return "", 0, err
	}
	defer node.Close()
	summary, loadErr := each.run(ctx, node)
	peak, err = node.peakResident()
	return summary, peak, errors.Join(loadErr, err)
}

func checkPeak(peakBytes, limitBytes int) error {
	allowed := allowedPeakRatio * float64(limitBytes)
	if float64(peakBytes) > allowed {
		return fmt.Errorf("the peak was %s, and %s is allowed", mebibytes(peakBytes), mebibytes(int(allowed)))
	}
	return nil
}

func limitLoadsNamed(names []string) ([]limitLoad, error) {
	if len(names) == 0 {
		return limitLoads, nil
	}
	var known []string
	for _, each := range limitLoads {
		known = append(known, each.name)
	}
	var loads []limitLoad
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no load %q; choose from %s", name, strings.Join(known, ", "))
		}
		loads = append(loads, limitLoads[i])
	}
	return loads, nil
}

func mebibytes(bytes int) string { return load.Count(float64(bytes)/mebibyte) + " MiB" }
