package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
)

// The load under which background work is measured, in requests a second, and its connections.
const steadyRate, steadyConnections = 10_000, 256

type seasonsCommand struct {
	boardFlags `set:"members=10000000"`
	roundFlags
	Archive  bool   `help:"Go on until the period is in SQLite, which takes minutes on a large board."`
	Baseline string `placeholder:"PATH" help:"Another rungd, whose writes to a plain board are measured too."`
}

// under runs the steady load in slices until something is done, and adds a row for all that time.
func (t *target) under(ctx context.Context, w workload, report *table, name string, done func() (bool, error)) error {
	all := &measurement{byKind: newTallies()}
	began := time.Now()
	for over := false; !over; w.seed++ {
		m, err := t.measure(ctx, w, pace{connections: steadyConnections, duration: 5 * time.Second, rate: steadyRate})
		if err != nil {
			return err
		}
		for k, own := range m.byKind {
			all.byKind[k].items += own.items
			all.byKind[k].latency.Merge(own.latency)
		}
		all.refused += m.refused + m.unsent
		if over, err = done(); err != nil {
			return err
		}
	}
	reads, writes := all.byKind[w.read], all.byKind[kindAdd]
	both := newTallies()[kindAdd]
	both.latency.Merge(reads.latency)
	both.latency.Merge(writes.latency)
	report.add(
		name,
		fmt.Sprintf("%.0f s", time.Since(began).Seconds()),
		count(float64(reads.items+writes.items)/time.Since(began).Seconds()),
		millis(
			both.percentile(99),
		),
		millis(both.percentile(99.9)),
		millis(reads.percentile(99)),
		millis(writes.percentile(99)),
		fmt.Sprint(all.refused),
	)
	return nil
}

func underTable() *table {
	return newTable("while", "for", "requests/s", "p99", "p99.9", "reads p99", "writes p99", "refused or unsent")
}

func once() (bool, error) { return true, nil }

func (cmd *seasonsCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	return errors.Join(cmd.closing(ctx, c, p), cmd.writePath(ctx, c, population{min(p.size, 1_000_000), p.scores}))
}

func (cmd *seasonsCommand) closing(ctx context.Context, c *cli, p population) error {
	t, err := c.startRungWith(
		ctx,
		&client.Board{Reset: client.Reset{Every: "manual", Grace: "0s"}},
		"--keep-final",
		"1s",
	)
	if err != nil {
		return err
	}
	defer t.close()
	status("filling")
	if _, err := t.fill(ctx, p); err != nil {
		return err
	}
	t.rest(ctx)
	node := t.rung().client
	name := t.rung().board
	var slowest time.Duration
	for i := range 10 {
		began := time.Now()
		page, err := node.Events(ctx, string(appendID(nil, i*p.size/10)), client.EventQuery{})
		slowest = max(slowest, time.Since(began))
		if err != nil || len(page.Events) != 1 {
			return errors.Join(fmt.Errorf("a member has %d events, want 1", len(page.Events)), err)
		}
	}
	fmt.Printf("finding one member's events among %s took at most %s\n", count(float64(p.size)), millis(slowest))

	t.rung().period = "1"
	w := workload{population: p, seed: c.Seed << 16, reads: 0.9, read: kindRank, batch: 1}
	report := underTable()
	var first client.Period
	reached := func(is func() bool) func() (bool, error) {
		return func() (bool, error) {
			periods, _, err := node.Periods(ctx, name, client.Query{})
			if err != nil {
				return false, err
			}
			first = periods[0]
			return is(), nil
		}
	}
	if err := t.under(ctx, w, report, "the period is open", once); err != nil {
		return err
	}
	var closing errgroup.Group
	closing.Go(func() error {
		_, err := node.ClosePeriod(ctx, name, "1")
		return err
	})
	status("closing")
	if err = errors.Join(
		t.under(ctx, w, report, "it closes and becomes final", reached(func() bool { return first.State == "final" })),
		closing.Wait(),
	); err != nil {
		return err
	} else if first.Total != p.size {
		return fmt.Errorf("the final standings have %d members, want %d", first.Total, p.size)
	} else if !cmd.Archive {
		return report.print()
	}
	status("archiving")
	w.read = kindTop
	t.rung().period = "" // the new period's, as the old one leaves memory
	if err := t.under(
		ctx,
		w,
		report,
		"it goes to SQLite, is checked and freed",
		reached(func() bool { return first.Archived }),
	); err != nil {
		return err
	}
	return report.print()
}

func (cmd *seasonsCommand) writePath(ctx context.Context, c *cli, p population) error {
	var targets []*target
	for _, kind := range []struct {
		name, program string
		def           client.Board
	}{{"periods", c.Rungd, client.Board{Reset: client.Reset{Every: "3650d"}}}, {name: "plain", program: c.Rungd}, {name: "baseline", program: cmd.Baseline}} {
		if kind.name == "baseline" && cmd.Baseline == "" {
			continue
		}
		t, err := (&cli{Rungd: kind.program, Dir: c.Dir}).startRungWith(ctx, &kind.def)
		if err != nil {
			return err
		}
		defer t.close()
		t.name, targets = kind.name, append(targets, t)
	}
	report := newComparison(targets)
	err := report.fill(ctx, func(int) population { return p })
	if err == nil {
		err = report.rows(ctx, cmd.roundFlags, c.Seed, addsRow, addRow)
	}
	return errors.Join(err, report.print())
}
