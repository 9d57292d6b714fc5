package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/clock"
)

type statusCommand struct{}

func (*statusCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	region, err := node.Cluster(ctx)
	if err != nil {
		return err
	}
	return errors.Join(report(c, region, func() error { return showRegion(region) }), faultsOf(region))
}

// faultsOf lists what needs an operator.
func faultsOf(region client.Cluster) error {
	var faults []error
	for _, n := range region.Nodes {
		if n.ClockOffset != nil && math.Abs(*n.ClockOffset) > clock.Tolerance.Seconds() {
			faults = append(faults,
				fmt.Errorf("the clock of node %s is off by %+.3f s", printable(n.Name), *n.ClockOffset))
		}
		if n.Journal && n.State == "unreachable" {
			faults = append(faults, fmt.Errorf("journal node %s is unreachable", printable(n.Name)))
		}
	}
	for _, s := range region.Shards {
		if s.Owner == "" {
			faults = append(faults, fmt.Errorf("shard %d has no owner", s.ID))
		}
	}
	needsAttention := len(region.Conflicts) > 0
	for _, p := range region.Peers {
		needsAttention = needsAttention || p.Fault != ""
	}
	if needsAttention {
		faults = append(faults, errors.New("a peer or a global board needs attention"))
	}
	return errors.Join(faults...)
}

func showRegion(region client.Cluster) error {
	fmt.Printf("region %s, %d shards\n", printable(region.Region), len(region.Shards))
	if region.WriteFault != "" {
		fmt.Println("writes fail:", printable(region.WriteFault))
	}
	table := newTable("NODE", "ZONE", "ADDRESS", "JOURNAL", "STATE", "OWNS", "STANDS BY", "CLOCK")
	for _, n := range region.Nodes {
		var owns, standsBy int
		for _, s := range region.Shards {
			if s.Owner == n.Name {
				owns++
			} else if slices.Contains(s.Standbys, n.Name) {
				standsBy++
			}
		}
		var offset string
		if n.ClockOffset != nil {
			offset = fmt.Sprintf("%+.3f s", *n.ClockOffset)
		}
		hasJournal := map[bool]string{true: "yes", false: "no"}[n.Journal]
		table.add(n.Name, n.Zone, n.Address, hasJournal, n.State, strconv.Itoa(owns), strconv.Itoa(standsBy), offset)
	}
	if err := table.flush(); err != nil {
		return err
	}
	for _, s := range region.Shards {
		if s.Owner != "" && s.MovingTo != "" {
			fmt.Printf("shard %d is moving from %s to %s\n", s.ID, printable(s.Owner), printable(s.MovingTo))
		}
	}
	return showPeers(region)
}

func showPeers(region client.Cluster) error {
	if len(region.Peers) == 0 {
		return nil
	}
	fmt.Println()
	table := newTable("PEER", "STATE", "AS OF", "LAG")
	for _, p := range region.Peers {
		var lag string
		if p.State != "retired" {
			lag = fmt.Sprintf("%.1f s", p.Lag)
		}
		table.add(p.Region, p.State, cmp.Or(timeText(p.AsOf), "never"), lag)
	}
	err := table.flush()
	for _, p := range region.Peers {
		if p.Fault != "" {
			fmt.Printf("%s: %s\n", printable(p.Region), printable(p.Fault))
		}
	}
	for _, c := range region.Conflicts {
		fmt.Printf("conflict: board %s is not merged with region %s: %s\n", printable(c.Board),
			printable(c.Region), printable(c.Detail))
	}
	return err
}

type verifyCommand struct{}

func (*verifyCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	found, err := node.Reconcile(ctx)
	if err != nil {
		return err
	}
	err = report(c, found, func() error { return showReconciliation(found) })
	if found.Faults > 0 {
		return fmt.Errorf("found %d fault(s); docs/operating.md says how to repair damaged files", found.Faults)
	}
	return err
}

func showReconciliation(report client.Report) error {
	for _, scan := range report.Files {
		if len(scan.Damage) == 0 {
			fmt.Printf("%s: its files are sound\n", printable(scan.Node))
		}
	}
	for _, v := range report.Shards {
		agreeing, sums := 0, v.Copies[0].Journal
		for _, c := range v.Copies {
			if !c.Rebuilt {
				agreeing++
			}
		}
		fmt.Printf("%s: %d of %d copies agree with the journal: count %d, score sum %s, checksum %s\n",
			v.Name, agreeing, len(v.Copies), sums.Count, sums.ScoreSum, sums.Checksum)
	}
	_, err := fmt.Printf("%d final standings were checked\n", report.Periods)
	for _, finding := range report.Findings {
		fmt.Println(printable(finding))
	}
	return err
}
