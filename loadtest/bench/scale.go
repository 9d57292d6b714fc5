package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/loadtest/load"
)

// ScaleCommand holds the flags of rung-load scale.
type ScaleCommand struct {
	boardFlags `set:"members=1000000"`
	roundFlags
	Cores float64 `default:"8" help:"Cores of a node in the projection, which keeps them half idle."`
}

// Run carries the command out.
func (cmd *ScaleCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	report := load.NewTable("nodes", "adds/s", "of one node's", "ranks/s", "CPU a rank",
		"projected nodes for 100,000/s", "for 1,000,000/s")
	var alone float64
	for _, nodes := range []int{1, 3, 5} {
		adds, ranks, err := cmd.Measure(ctx, c, nodes, p)
		if err != nil {
			return err
		}
		alone = cmp.Or(alone, adds.Rate(load.KindAdd))
		seconds := ranks.CPU.Seconds() / float64(ranks.ByKind[load.KindRank].Items)
		needed := func(rate float64) string { return load.Count(math.Ceil(rate * seconds / (cmd.Cores / 2))) }
		report.Add(fmt.Sprint(nodes), load.Count(adds.Rate(load.KindAdd)), load.Ratio(adds.Rate(load.KindAdd), alone),
			load.Count(ranks.Rate(load.KindRank)), fmt.Sprintf("%.0f µs", seconds*1e6), needed(1e5), needed(1e6))
	}
	return report.Print()
}

// Measure runs one region at a time, as even idle nodes would take a share of a small machine.
func (cmd *ScaleCommand) Measure(
	ctx context.Context, c *load.Settings, nodes int, p load.Population,
) (adds, ranks *load.Measurement, _ error) {
	t, err := startRegion(ctx, c, nodes)
	if err != nil {
		return nil, nil, err
	}
	defer t.Close()
	t.Name = fmt.Sprint(nodes, " node(s)")
	load.Status("filling %s", t.Name)
	if _, err := t.Fill(ctx, p); err != nil {
		return nil, nil, err
	}
	t.Rest(ctx)
	var medians [2]*load.Measurement
	for i, r := range []row{addsRow, rankRow} {
		m, err := cmd.run(ctx, []*load.Target{t}, r, c.Seed+uint64(i))
		if err != nil {
			return nil, nil, err
		}
		medians[i] = m[0]
	}
	return medians[0], medians[1], t.Check(ctx)
}

func startRegion(ctx context.Context, c *load.Settings, nodes int) (_ *load.Target, err error) {
	if nodes == 1 {
		return c.StartRung(ctx)
	}
	hosts, err := child.LoopbackHosts(nodes)
	if err != nil {
		return nil, err
	}
	cluster, err := c.NewCluster(hosts)
	if err != nil {
		return nil, err
	}
	t := &load.Target{Dir: cluster.Dir, Cleanup: cluster.Kill}
	var all []int
	var urls []string
	for i := range nodes {
		all = append(all, i)
		urls = append(urls, cluster.URL(i))
	}
	if err = cluster.Start(ctx, all...); err == nil {
		t.Protocol, err = load.NewRungProtocol(strings.Join(urls, ","), "")
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	for _, node := range cluster.Nodes {
		t.Processes = append(t.Processes, node.Process)
	}
	return t, nil
}
