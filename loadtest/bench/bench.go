// Package bench measures speed, memory and accuracy, for some kinds of work side by side with Valkey.
package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rungdb/rung/loadtest/load"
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
	kind  load.Kind
	batch int
	ids   bool
	// alone uses one connection, so that the latency is that of the request itself.
	alone bool
}

var (
	rankRow = row{name: "rank, 1 a request", kind: load.KindRank, batch: 1}
	topRow  = row{name: "top 100", kind: load.KindTop, batch: 1}
	pageRow = row{name: "page half way down, 1 connection", kind: load.KindPage, batch: 1, alone: true}
	addRow  = row{name: "durable add, 1 a request", kind: load.KindAdd, batch: 1}
	addsRow = row{name: "durable adds, 1,000 a request", kind: load.KindAdd, batch: 1000}
)

// run gives the targets alternating turns at a row, and returns each one's median.
func (f roundFlags) run(ctx context.Context, targets []*load.Target, r row, seed uint64) ([]*load.Measurement, error) {
	load.Status("%s", r.name)
	p := load.Pace{Connections: f.Connections, Duration: f.Duration}
	if r.alone {
		p.Connections = 1
	}
	runs := make([][]*load.Measurement, len(targets))
	for round := range f.Rounds {
		for i, t := range targets {
			w := load.Workload{
				Population: t.Population,
				Seed:       seed<<16 + uint64(round),
				Read:       r.kind,
				Batch:      r.batch,
				IDs:        r.ids,
			}
			if r.kind != load.KindAdd {
				w.Reads = 1
			}
			m, err := t.Measure(ctx, w, p)
			if err != nil {
				return nil, err
			}
			t.Rest(ctx)
			runs[i] = append(runs[i], m)
		}
	}
	medians := make([]*load.Measurement, len(targets))
	for i := range targets {
		medians[i] = load.Median(runs[i], func(m *load.Measurement) float64 { return m.Rate(r.kind) })
	}
	return medians, nil
}

// comparison is a table with a column for each target, and the first's ratio to each other.
type comparison struct {
	*load.Table
	targets []*load.Target
}

func newComparison(targets []*load.Target) comparison {
	header := []string{""}
	for _, t := range targets {
		header = append(header, t.Name)
	}
	for _, t := range targets[1:] {
		header = append(header, targets[0].Name+" / "+t.Name)
	}
	return comparison{load.NewTable(header...), targets}
}

func (c comparison) figure(name string, of func(i int) (value float64, text string)) {
	cells := []string{name}
	ratios := []string{}
	first, _ := of(0)
	for i := range c.targets {
		value, text := of(i)
		cells = append(cells, text)
		if i > 0 {
			ratios = append(ratios, load.Ratio(first, value))
		}
	}
	c.Add(append(cells, ratios...)...)
}

func (c comparison) Fill(ctx context.Context, populationOf func(i int) load.Population) error {
	rates := make([]float64, len(c.targets))
	for i, t := range c.targets {
		load.Status("filling %s", t.Name)
		var err error
		if rates[i], err = t.Fill(ctx, populationOf(i)); err != nil {
			return err
		}
		t.Rest(ctx)
	}
	c.figure("filling", func(i int) (float64, string) { return rates[i], load.Count(rates[i]) + "/s" })
	c.memory("resident memory, filled")
	return nil
}

func (c comparison) memory(name string) {
	c.figure(name, func(i int) (float64, string) {
		_, resident := c.targets[i].Usage()
		peak, _ := c.targets[i].Processes[0].PeakResident()
		size := float64(c.targets[i].Size)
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
			m, tally := medians[i], medians[i].ByKind[r.kind]
			return m.Rate(r.kind), fmt.Sprintf("%s/s, %.1f µs CPU, p50 %s, p99 %s", load.Count(m.Rate(r.kind)),
				m.CPU.Seconds()*1e6/float64(tally.Items), load.Millis(tally.Percentile(50)),
				load.Millis(tally.Percentile(99)))
		})
	}
	return nil
}

// Command holds the flags of rung-load bench.
type Command struct {
	load.AgainstFlags
	boardFlags `set:"members=10000000"`
	roundFlags
	All bool `help:"Also measure a deep page, adds with ids, the page around a member, and small boards."`
}

// Run carries the command out.
func (cmd *Command) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	err = sideBySide(ctx, c, c.StartRung, cmd.AgainstFlags, func(targets []*load.Target) error {
		memory := newComparison(targets)
		if err := memory.Fill(ctx, func(int) load.Population { return p }); err != nil {
			return err
		}
		if len(targets) > 1 {
			front, err := startFront(ctx, targets[1])
			if err != nil {
				return err
			}
			defer front.Processes[1].Kill()
			targets = append(slices.Clone(targets), front)
		}
		report := newComparison(targets)
		err := report.rows(ctx, cmd.roundFlags, c.Seed, rankRow, topRow,
			row{name: "ranks, 100 a request", kind: load.KindRank, batch: 100}, addRow, addsRow)
		memory.memory("resident memory, after the adds")
		if err == nil && cmd.All { // last, as remembered ids take memory that the sorted set has no use for
			err = report.rows(ctx, cmd.roundFlags, c.Seed, pageRow,
				row{name: "the same adds, with ids on Rung", kind: load.KindAdd, batch: 1000, ids: true})
		}
		if err := errors.Join(err, report.Print(), memory.Print()); err != nil {
			return err
		}
		return cmd.singleRequests(ctx, targets[0], c.Seed)
	})
	if err != nil || !cmd.All {
		return err
	}
	boards := BoardsCommand{AgainstFlags: cmd.AgainstFlags, Boards: max(p.Size/100, 1), Members: 50, Idle: time.Second}
	return boards.Run(ctx, c)
}

// singleRequests sets Rung beside the limit that the kernel and the load generator put on one request at a time.
func (cmd *Command) singleRequests(ctx context.Context, rung *load.Target, seed uint64) error {
	empty, err := startEmpty(ctx, rung.Population)
	if err != nil {
		return err
	}
	defer empty.Close()
	rows := []row{rankRow, addRow}
	if cmd.All {
		rows = append(rows, row{name: "around a member", kind: load.KindAround, batch: 1})
	}
	report := newComparison([]*load.Target{rung, empty})
	return errors.Join(report.rows(ctx, cmd.roundFlags, seed+1, rows...), report.Print())
}

// TiesCommand holds the flags of rung-load ties.
type TiesCommand struct {
	Members int `default:"1000000"`
	roundFlags
}

// Run carries the command out.
func (cmd *TiesCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := boardFlags{Members: cmd.Members}.population()
	if err != nil {
		return err
	}
	var targets []*load.Target
	for _, name := range []string{"distinct", "one score", "one score and time"} {
		t, err := c.StartRung(ctx)
		if err != nil {
			return err
		}
		defer t.Close()
		t.Name = name
		targets = append(targets, t)
	}
	targets[2].Rung().At = "1700000000000"
	report := newComparison(targets)
	err = report.Fill(
		ctx, func(i int) load.Population { return load.Population{Size: p.Size, Scores: uint64(min(i, 1))} })
	if err == nil {
		err = report.rows(ctx, cmd.roundFlags, c.Seed, rankRow, topRow, pageRow, addsRow)
	}
	if err != nil {
		return err
	}
	err = report.Print()
	for _, t := range targets {
		err = errors.Join(err, t.Check(ctx))
	}
	return err
}
