package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/clock"
)

type statusCommand struct{}

func (*statusCommand) Run(ctx context.Context, c *cli) error {
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	region, err := node.Cluster(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "region %s, %d shards\n", printable(region.Region), len(region.Shards))
	fmt.Fprintln(table, "NODE\tZONE\tADDRESS\tJOURNAL\tSTATE\tOWNS\tSTANDS BY\tCLOCK")
	for _, n := range region.Nodes {
		var owns, standsBy int
		for _, s := range region.Shards {
			if s.Owner == n.Name {
				owns++
			} else if slices.Contains(s.Standbys, n.Name) {
				standsBy++
			}
		}
		offset := "-"
		if n.ClockOffset != nil {
			offset = fmt.Sprintf("%+.3f s", *n.ClockOffset)
			if math.Abs(*n.ClockOffset) > clock.Tolerance.Seconds() {
				err = errors.Join(err, fmt.Errorf("the clock of node %s is off by %s", printable(n.Name), offset))
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%d\t%s\n",
			printable(n.Name), printable(cmp.Or(n.Zone, "-")), cmp.Or(n.Address, "-"),
			map[bool]string{true: "yes", false: "no"}[n.Journal], n.State, owns, standsBy, offset)
		if n.Journal && n.State == "unreachable" {
			err = errors.Join(err, fmt.Errorf("journal node %s is unreachable", printable(n.Name)))
		}
	}
	for _, s := range region.Shards {
		if s.Owner == "" {
			err = errors.Join(err, fmt.Errorf("shard %d has no owner", s.ID))
		} else if s.MovingTo != "" {
			fmt.Fprintf(table, "shard %d is moving from %s to %s\n", s.ID, printable(s.Owner), printable(s.MovingTo))
		}
	}
	return errors.Join(table.Flush(), err, showPeers(region))
}

func showPeers(region client.Cluster) (err error) {
	if len(region.Peers) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPEER\tSTATE\tAS OF\tLAG")
	for _, p := range region.Peers {
		asOf, lag := "never", "-"
		if !p.AsOf.IsZero() {
			asOf = p.AsOf.Format(time.RFC3339)
		}
		if p.State != "retired" {
			lag = fmt.Sprintf("%.1f s", p.Lag)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", printable(p.Region), p.State, asOf, lag)
		if p.Fault != "" {
			fmt.Fprintf(table, "  %s\n", printable(p.Fault))
			err = errors.New("a peer or a global board needs attention")
		}
	}
	for _, c := range region.Conflicts {
		fmt.Fprintf(table, "conflict: board %s is not merged with region %s: %s\n", printable(c.Board),
			printable(c.Region), printable(c.Detail))
		err = errors.New("a peer or a global board needs attention")
	}
	return errors.Join(table.Flush(), err)
}

type verifyCommand struct{}

func (*verifyCommand) Run(ctx context.Context, c *cli) error {
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	report, err := node.Reconcile(ctx)
	if err != nil {
		return err
	}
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
	fmt.Printf("%d final standings were checked\n", report.Periods)
	for _, finding := range report.Findings {
		fmt.Println(printable(finding))
	}
	if report.Faults > 0 {
		return fmt.Errorf("found %d fault(s); docs/operating.md says how to repair damaged files", report.Faults)
	}
	return nil
}
