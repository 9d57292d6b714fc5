package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// roundFlags say how often and how long each kind of request is run.
type roundFlags struct {
	Rounds      int           `default:"3" help:"Turns that each server takes at each row. The median is shown."`
	Duration    time.Duration `default:"5s" help:"Length of a turn."`
	Connections int           `default:"64"`
}

// Validate is called by kong.
func (f *roundFlags) Validate() error {
	if f.Rounds < 1 || f.Duration <= 0 || f.Connections < 1 {
		return errors.New("--rounds, --duration and --connections must be over 0")
	}
	return nil
}

// row is one kind of request in a benchmark.
type row struct {
	name  string
	kind  kind
	batch int
	ids   bool
	// alone uses one connection, so that the latency is that of the request itself.
	alone bool
}

var (
	rankRow = row{name: "rank, 1 a request", kind: kindRank, batch: 1}
	topRow  = row{name: "top 100", kind: kindTop, batch: 1}
	pageRow = row{name: "page half way down, 1 connection", kind: kindPage, batch: 1, alone: true}
	addRow  = row{name: "durable add, 1 a request", kind: kindAdd, batch: 1}
	addsRow = row{name: "durable adds, 1,000 a request", kind: kindAdd, batch: 1000}
)

// run gives the targets alternating turns at a row, and returns each one's median.
func (f roundFlags) run(ctx context.Context, targets []*target, r row, seed uint64) ([]*measurement, error) {
	status("%s", r.name)
	p := pace{connections: f.Connections, duration: f.Duration}
	if r.alone {
		p.connections = 1
	}
	runs := make([][]*measurement, len(targets))
	for round := range f.Rounds {
		for i, t := range targets {
			w := workload{
				population: t.population,
				seed:       seed<<16 + uint64(round),
				read:       r.kind,
				batch:      r.batch,
				ids:        r.ids,
			}
			if r.kind != kindAdd {
				w.reads = 1
			}
			m, err := t.measure(ctx, w, p)
			if err != nil {
				return nil, err
			}
			t.rest(ctx)
			runs[i] = append(runs[i], m)
		}
	}
	medians := make([]*measurement, len(targets))
	for i := range targets {
		medians[i] = median(runs[i], func(m *measurement) float64 { return m.rate(r.kind) })
	}
	return medians, nil
}

// comparison is a table with a column for each target, and the first's ratio to each other.
type comparison struct {
	*table
	targets []*target
}

func newComparison(targets []*target) comparison {
	header := []string{""}
	for _, t := range targets {
		header = append(header, t.name)
	}
	for _, t := range targets[1:] {
		header = append(header, targets[0].name+" / "+t.name)
	}
	return comparison{newTable(header...), targets}
}

func (c comparison) figure(name string, of func(i int) (value float64, text string)) {
	cells := []string{name}
	ratios := []string{}
	first, _ := of(0)
	for i := range c.targets {
		value, text := of(i)
		cells = append(cells, text)
		if i > 0 {
			ratios = append(ratios, ratio(first, value))
		}
	}
	c.add(append(cells, ratios...)...)
}

func (c comparison) fill(ctx context.Context, populationOf func(i int) population) error {
	rates := make([]float64, len(c.targets))
	for i, t := range c.targets {
		status("filling %s", t.name)
		var err error
		if rates[i], err = t.fill(ctx, populationOf(i)); err != nil {
			return err
		}
		t.rest(ctx)
	}
	c.figure("filling", func(i int) (float64, string) { return rates[i], count(rates[i]) + "/s" })
	c.memory("resident memory, filled")
	return nil
}

func (c comparison) memory(name string) {
	c.figure(name, func(i int) (float64, string) {
		_, resident := c.targets[i].usage()
		peak, _ := c.targets[i].processes[0].PeakResident()
		size := float64(c.targets[i].size)
		return float64(resident), fmt.Sprintf("%.1f B/member, peak %.1f", float64(resident)/size, float64(peak)/size)
	})
}

func (c comparison) rows(ctx context.Context, f roundFlags, seed uint64, rows ...row) error {
	for n, r := range rows {
		medians, err := f.run(ctx, c.targets, r, seed<<8+uint64(n))
		if err != nil {
			return err
		}
		c.figure(r.name, func(i int) (float64, string) {
			m, tally := medians[i], medians[i].byKind[r.kind]
			return m.rate(r.kind), fmt.Sprintf("%s/s, %.1f µs CPU, p50 %s, p99 %s", count(m.rate(r.kind)),
				m.cpu.Seconds()*1e6/float64(tally.items), millis(tally.percentile(50)), millis(tally.percentile(99)))
		})
	}
	return nil
}

type benchCommand struct {
	againstFlags
	boardFlags `set:"members=10000000"`
	roundFlags
	All bool `help:"Also measure a deep page, and adds with ids."`
}

func (cmd *benchCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	return c.sideBySide(ctx, c.startRung, cmd.againstFlags, func(targets []*target) error {
		memory := newComparison(targets)
		if err := memory.fill(ctx, func(int) population { return p }); err != nil {
			return err
		}
		if len(targets) > 1 {
			front, err := startFront(ctx, targets[1])
			if err != nil {
				return err
			}
			defer front.processes[1].Kill()
			targets = append(slices.Clone(targets), front)
		}
		report := newComparison(targets)
		err := report.rows(
			ctx,
			cmd.roundFlags,
			c.Seed,
			rankRow,
			topRow,
			row{name: "ranks, 100 a request", kind: kindRank, batch: 100},
			addRow,
			addsRow,
		)
		memory.memory("resident memory, after the adds")
		if err == nil && cmd.All { // last, as remembered ids take memory that the sorted set has no use for
			err = report.rows(
				ctx,
				cmd.roundFlags,
				c.Seed,
				pageRow,
				row{name: "the same adds, with ids on Rung", kind: kindAdd, batch: 1000, ids: true},
			)
		}
		return errors.Join(err, report.print(), memory.print())
	})
}

type tiesCommand struct {
	Members int `default:"1000000"`
	roundFlags
}

func (cmd *tiesCommand) Run(ctx context.Context, c *cli) error {
	p, err := boardFlags{Members: cmd.Members}.population()
	if err != nil {
		return err
	}
	var targets []*target
	for _, name := range []string{"distinct", "one score", "one score and time"} {
		t, err := c.startRung(ctx)
		if err != nil {
			return err
		}
		defer t.close()
		t.name, targets = name, append(targets, t)
	}
	targets[2].rung().at = "1700000000000"
	report := newComparison(targets)
	err = report.fill(ctx, func(i int) population { return population{p.size, uint64(min(i, 1))} })
	if err == nil {
		err = report.rows(ctx, cmd.roundFlags, c.Seed, rankRow, topRow, pageRow, addsRow)
	}
	if err != nil {
		return err
	}
	err = report.print()
	for _, t := range targets {
		err = errors.Join(err, t.check(ctx))
	}
	return err
}
