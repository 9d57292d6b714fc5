package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/rungdb/rung/internal/child"
)

type scaleCommand struct {
	boardFlags `set:"members=1000000"`
	roundFlags
	Cores float64 `default:"8" help:"Cores of a node in the projection, which keeps them half idle."`
}

func (cmd *scaleCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	report := newTable(
		"nodes",
		"adds/s",
		"of one node's",
		"ranks/s",
		"CPU a rank",
		"projected nodes for 100,000/s",
		"for 1,000,000/s",
	)
	var alone float64
	for _, nodes := range []int{1, 3, 5} {
		adds, ranks, err := cmd.measure(ctx, c, nodes, p)
		if err != nil {
			return err
		}
		alone = cmp.Or(alone, adds.rate(kindAdd))
		seconds := ranks.cpu.Seconds() / float64(ranks.byKind[kindRank].items)
		needed := func(rate float64) string { return count(math.Ceil(rate * seconds / (cmd.Cores / 2))) }
		report.add(fmt.Sprint(nodes), count(adds.rate(kindAdd)), ratio(adds.rate(kindAdd), alone),
			count(ranks.rate(kindRank)), fmt.Sprintf("%.0f µs", seconds*1e6), needed(1e5), needed(1e6))
	}
	return report.print()
}

// measure runs one region at a time, as even idle nodes would take a share of a small machine.
func (cmd *scaleCommand) measure(
	ctx context.Context,
	c *cli,
	nodes int,
	p population,
) (adds, ranks *measurement, _ error) {
	t, err := c.startRegion(ctx, nodes)
	if err != nil {
		return nil, nil, err
	}
	defer t.close()
	t.name = fmt.Sprint(nodes, " node(s)")
	status("filling %s", t.name)
	if _, err := t.fill(ctx, p); err != nil {
		return nil, nil, err
	}
	t.rest(ctx)
	var medians [2]*measurement
	for i, r := range []row{addsRow, rankRow} {
		m, err := cmd.run(ctx, []*target{t}, r, c.Seed+uint64(i))
		if err != nil {
			return nil, nil, err
		}
		medians[i] = m[0]
	}
	return medians[0], medians[1], t.check(ctx)
}

func (c *cli) startRegion(ctx context.Context, nodes int) (_ *target, err error) {
	if nodes == 1 {
		return c.startRung(ctx)
	}
	hosts, err := child.LoopbackHosts(nodes)
	if err != nil {
		return nil, err
	}
	cluster, err := c.newCluster(hosts)
	if err != nil {
		return nil, err
	}
	t := &target{dir: cluster.Dir, cleanup: cluster.Kill}
	var all []int
	var urls []string
	for i := range nodes {
		all = append(all, i)
		urls = append(urls, cluster.URL(i))
	}
	if err = cluster.Start(ctx, all...); err == nil {
		t.protocol, err = newRungProtocol(strings.Join(urls, ","), "")
	}
	if err != nil {
		t.close()
		return nil, err
	}
	for _, node := range cluster.Nodes {
		t.processes = append(t.processes, node.Process)
	}
	return t, nil
}

// newCluster prepares one in a new directory, which the caller removes.
func (c *cli) newCluster(hosts []child.Host) (*child.Cluster, error) {
	program, err := c.rungd()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.Dir, "rung-load-")
	if err != nil {
		return nil, err
	}
	return child.NewCluster(program, dir, hosts)
}
