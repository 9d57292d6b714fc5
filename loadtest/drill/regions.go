package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/loadtest/load"
)

const linkDelay = 150 * time.Millisecond

// regionDrill is a region of three nodes and two of one, with a delay each way on the links.
type regionDrill struct {
	*child.MultiRegion
	hold time.Duration
	load *globe
}

type regionFault struct {
	name string
	// probes times how long writes take to show everywhere.
	probes bool
	run    func(context.Context, *regionDrill) error
}

var regionFaults = []regionFault{
	{"region-delay", true, func(ctx context.Context, d *regionDrill) error { return load.Sleep(ctx, 3*d.hold) }},
	{"region-cut", false, cutRegionOff},
	{"region-failover", true, failRegionOver},
}

// cutRegionOff restarts the region half way, and expects it to answer stale.
func cutRegionOff(ctx context.Context, d *regionDrill) error {
	const victim = 2
	r := d.Regions[victim]
	r.Partitioned.Store(true)
	defer r.Partitioned.Store(false)
	if err := load.Sleep(ctx, 3*d.hold); err != nil {
		return err
	}
	r.Kill()
	if err := errors.Join(child.StartRegions(ctx, r), d.goOn(ctx, victim), load.Sleep(ctx, 3*d.hold)); err != nil {
		return err
	}
	page, err := d.load.regions[victim].Top(ctx, d.load.prefix+"sum", client.Query{Global: true})
	if err == nil && (!page.Stale || page.Regions[r.Name].Stale) {
		err = fmt.Errorf("cut off, the region describes its answer as %v", page.Regions)
	}
	return err
}

// failRegionOver kills the node that owns the catalog and a third of the shards.
func failRegionOver(ctx context.Context, d *regionDrill) error {
	r := d.Regions[0]
	r.Nodes[0].Kill()
	return errors.Join(d.goOn(ctx, 0), load.Sleep(ctx, d.hold), r.Start(ctx, 0), d.goOn(ctx, 0))
}

func (d *regionDrill) goOn(ctx context.Context, region int) error {
	goal := d.load.batches[region].Load() + 5
	return load.Await(ctx, "writes resume", func() bool { return d.load.batches[region].Load() >= goal })
}

func (cmd *Command) drillRegions(ctx context.Context, c *load.Settings, chosen []regionFault) (passed int, _ error) {
	program, err := c.Program()
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp(c.Dir, "rung-load-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	d := &regionDrill{hold: cmd.hold()}
	layout := []child.RegionSpec{{Name: "eu", Nodes: 3}, {Name: "us", Nodes: 1}, {Name: "cn", Nodes: 1}}
	// With these limits a journal is trimmed past a follower that is cut off.
	if d.MultiRegion, err = child.ConnectRegions(
		child.MultiRegionConfig{
			Program:   program,
			Dir:       dir,
			LinkDelay: linkDelay,
			Regions:   layout,
			Args:      []string{"--checkpoint-bytes", "2MiB", "--journal-max-bytes", "2MiB"},
		},
	); err != nil {
		return 0, err
	}
	defer d.Close()
	starting, cancel := context.WithTimeout(ctx, drillLimit)
	defer cancel()
	report := load.NewTable("drill", "writes", "probes", "shown everywhere, p50", "p99", "all equal to the model after",
		"on the links, a write")
	for err = child.StartRegions(starting, d.Regions...); err == nil && passed < len(chosen); {
		load.Status("%s", chosen[passed].name)
		if err = d.run(ctx, chosen[passed], fmt.Sprint(chosen[passed].name, passed, "-"), c.Seed, report); err != nil {
			err = fmt.Errorf("%s: %w", chosen[passed].name, err)
		} else {
			passed++
		}
	}
	for _, r := range d.Regions {
		err = errors.Join(err, cmd.keepLogs(r.Cluster, r.Name+"-"))
	}
	return passed, errors.Join(err, report.Print())
}

func (d *regionDrill) run(ctx context.Context, f regionFault, prefix string, seed uint64, report *load.Table) error {
	ctx, cancel := context.WithTimeout(ctx, drillLimit)
	defer cancel()
	g := &globe{prefix: prefix}
	bytes := d.LinkBytes.Load()
	for _, r := range d.Regions {
		var urls []string
		for i := range r.Hosts {
			urls = append(urls, r.URL(i))
		}
		c, err := client.New(client.Config{URL: strings.Join(urls, ","), RetryFor: time.Minute})
		if err != nil {
			return err
		}
		g.regions = append(g.regions, c)
	}
	d.load = g
	err := g.start(ctx, seed, f.probes)
	if err == nil {
		err = errors.Join(load.Sleep(ctx, time.Second), f.run(ctx, d))
	}
	ended := time.Now()
	if err != nil {
		cancel()
	}
	if err = errors.Join(err, g.stop()); err != nil {
		return err
	}
	var differs error
	if err := load.Await(
		ctx, "the regions agree", func() bool { differs = g.compare(ctx); return differs == nil },
	); err != nil {
		return errors.Join(err, differs)
	}
	slices.Sort(g.lags)
	lag := func(share float64) string {
		if len(g.lags) == 0 {
			return "-"
		}
		return fmt.Sprintf("%.2f s", g.lags[int(share*float64(len(g.lags)))].Seconds())
	}
	report.Add(
		f.name,
		load.Count(float64(g.writes)),
		fmt.Sprint(len(g.lags)),
		lag(0.5),
		lag(0.99),
		fmt.Sprintf("%.1f s", time.Since(ended).Seconds()),
		fmt.Sprintf("%d B", (d.LinkBytes.Load()-bytes)/int64(g.writes)),
	)
	for _, c := range g.regions {
		err = errors.Join(err, verify(ctx, c))
	}
	return err
}
