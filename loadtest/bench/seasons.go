package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// The load under which background work is measured, in requests a second, and its connections.
const steadyRate, steadyConnections = 10_000, 256

// SeasonsCommand holds the flags of rung-load seasons.
type SeasonsCommand struct {
	boardFlags `set:"members=10000000"`
	Archive    bool `help:"Go on until the period is in SQLite, which takes minutes on a large board."`
	Quiet      bool `help:"Send no other requests meanwhile."`
}

// measureUntil runs the steady load in slices until something is done, and adds a row for all that time.
func measureUntil(
	ctx context.Context, t *load.Target, w load.Workload, report *load.Table, name string, done func() (bool, error),
) error {
	all := &load.Measurement{ByKind: load.NewTallies()}
	began := time.Now()
	for over := false; !over; w.Seed++ {
		m, err := t.Measure(
			ctx, w, load.Pace{Connections: steadyConnections, Duration: time.Second, Rate: steadyRate})
		if err != nil {
			return err
		}
		for k, own := range m.ByKind {
			all.ByKind[k].Items += own.Items
			all.ByKind[k].Latency.Merge(own.Latency)
		}
		all.Refused += m.Refused + m.Unsent
		if over, err = done(); err != nil {
			return err
		}
	}
	reads, writes := all.ByKind[w.Read], all.ByKind[load.KindAdd]
	both := load.NewTallies()[load.KindAdd]
	both.Latency.Merge(reads.Latency)
	both.Latency.Merge(writes.Latency)
	report.Add(name, fmt.Sprintf("%.0f s", time.Since(began).Seconds()),
		load.Count(float64(reads.Items+writes.Items)/time.Since(began).Seconds()), load.Millis(both.Percentile(99)),
		load.Millis(both.Percentile(99.9)), load.Millis(reads.Percentile(99)), load.Millis(writes.Percentile(99)),
		fmt.Sprint(all.Refused))
	return nil
}

func underTable() *load.Table {
	return load.NewTable("while", "for", "requests/s", "p99", "p99.9", "reads p99", "writes p99", "refused or unsent")
}

func once() (bool, error) { return true, nil }

// Run carries the command out.
func (cmd *SeasonsCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	t, err := c.StartRungWith(
		ctx, &client.Board{Reset: client.Reset{Every: "manual", Grace: "0s"}}, "--keep-final", "1s")
	if err != nil {
		return err
	}
	defer t.Close()
	load.Status("filling")
	if _, err := t.Fill(ctx, p); err != nil {
		return err
	}
	t.Rest(ctx)
	node := t.Rung().Client
	name := t.Rung().Board
	var slowest time.Duration
	for i := range 10 {
		began := time.Now()
		page, err := node.Events(ctx, string(load.AppendID(nil, i*p.Size/10)), client.EventQuery{})
		slowest = max(slowest, time.Since(began))
		if err != nil || len(page.Events) != 1 {
			return errors.Join(fmt.Errorf("a member has %d events, want 1", len(page.Events)), err)
		}
	}
	fmt.Printf("finding one member's events among %s took at most %s\n", load.Count(float64(p.Size)),
		load.Millis(slowest))

	t.Rung().Period = "1"
	w := load.Workload{Population: p, Seed: c.Seed << 16, Reads: 0.9, Read: load.KindRank, Batch: 1}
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
	stage := func(name string, done func() (bool, error)) error {
		load.Status("%s", name)
		if cmd.Quiet {
			return awaitQuietly(ctx, report, name, done)
		}
		return measureUntil(ctx, t, w, report, name, done)
	}
	if err := stage("the period is open", once); err != nil {
		return err
	}
	var closing errgroup.Group
	closing.Go(func() error {
		_, err := node.ClosePeriod(ctx, name, "1")
		return err
	})
	err = stage("it closes and becomes final", reached(func() bool { return first.State == "final" }))
	if err := errors.Join(err, closing.Wait()); err != nil {
		return err
	}
	if first.Total != p.Size {
		return fmt.Errorf("the final standings have %d members, want %d", first.Total, p.Size)
	}
	if !cmd.Archive {
		return report.Print()
	}
	w.Read = load.KindTop
	t.Rung().Period = "" // the new period's, as the old one leaves memory
	if err := stage("it goes to SQLite and is read back", reached(func() bool { return first.Stored })); err != nil {
		return err
	}
	err = stage("it is compared with memory and freed", reached(func() bool { return first.Archived }))
	return errors.Join(err, report.Print())
}

func awaitQuietly(ctx context.Context, report *load.Table, name string, done func() (bool, error)) (failure error) {
	began := time.Now()
	err := load.Await(ctx, name, func() (over bool) {
		over, failure = done()
		return over || failure != nil
	})
	report.Add(name, fmt.Sprintf("%.0f s", time.Since(began).Seconds()))
	return errors.Join(err, failure)
}
