package main

import (
	"context"
	"errors"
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
	var targets []*target
	for _, nodes := range []int{1, 3, 5} {
		t, err := c.startRegion(ctx, nodes)
		if err != nil {
			return err
		}
		defer t.close()
		t.name, targets = fmt.Sprint(nodes, " node(s)"), append(targets, t)
		status("filling %s", t.name)
		if _, err := t.fill(ctx, p); err != nil {
			return err
		}
		t.rest(ctx)
	}
	adds, err := cmd.run(ctx, targets, addsRow, c.Seed)
	if err != nil {
		return err
	}
	ranks, err := cmd.run(ctx, targets, rankRow, c.Seed+1)
	if err != nil {
		return err
	}
	report := newTable("", "adds/s", "of one node's", "ranks/s", "CPU a rank", "projected nodes for 100,000/s", "for 1,000,000/s")
	for i, t := range targets {
		seconds := ranks[i].cpu.Seconds() / float64(ranks[i].byKind[kindRank].items)
		needed := func(rate float64) string { return count(math.Ceil(rate * seconds / (cmd.Cores / 2))) }
		report.add(t.name, count(adds[i].rate(kindAdd)), ratio(adds[i].rate(kindAdd), adds[0].rate(kindAdd)),
			count(ranks[i].rate(kindRank)), fmt.Sprintf("%.0f µs", seconds*1e6), needed(1e5), needed(1e6))
		err = errors.Join(err, t.check(ctx))
	}
	return errors.Join(err, report.print())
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
		all, urls = append(all, i), append(urls, cluster.URL(i))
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
