package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rungdb/rung/client"
)

type hugeCommand struct {
	boardFlags `set:"members=100000000"`
	Steady     time.Duration `default:"10m" help:"How long the steady load runs. Every shard is checkpointed in that time."`
	Charts     string        `placeholder:"DIR" type:"existingdir" help:"Draw cost-by-size.svg and latency-by-load.svg there."`
}

func (cmd *hugeCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	t, err := c.startRung(ctx)
	if err != nil {
		return err
	}
	defer t.close()
	if err := cmd.grow(ctx, t, p, c.Seed); err != nil {
		return err
	}
	t.tellMemory("filled")
	began := time.Now()
	if err := t.restart(ctx, c); err != nil {
		return err
	}
	fmt.Printf("ready %.0f s after kill -9\n", time.Since(began).Seconds())
	t.rest(ctx)
	w := workload{population: p, seed: c.Seed << 16, zipf: true, reads: 0.9, read: kindRank, batch: 1}
	for _, part := range []func(context.Context, *target, workload) error{cmd.steady, cmd.loads, sample} {
		if err := part(ctx, t, w); err != nil {
			return err
		}
	}
	t.tellMemory("since the restart")
	return nil
}

func (t *target) tellMemory(when string) {
	_, resident := t.usage()
	peak, _ := t.processes[0].PeakResident()
	fmt.Printf("%s: %s resident, at most %s\n", when, humanize.IBytes(uint64(resident)), humanize.IBytes(uint64(peak)))
}

// grow fills the board tenfold at a time, and measures a rank at each size.
func (cmd *hugeCommand) grow(ctx context.Context, t *target, p population, seed uint64) error {
	report := newTable("members", "set a second", "CPU a rank, 1 a request", "100 a request")
	cost := chart{
		title: "CPU time of a rank, by board size",
		x:     "members",
		y:     "µs",
		logX:  true,
		names: []string{"1 a request", "100 a request"},
	}
	for size := min(10_000, p.size); t.size < p.size; size = min(10*size, p.size) {
		status("filling to %s", count(float64(size)))
		rate, err := t.fillFrom(ctx, t.size, population{size, p.scores})
		if err != nil {
			return err
		}
		t.rest(ctx)
		var micros []float64
		for _, batch := range []int{1, 100} {
			m, err := roundFlags{
				3,
				2 * time.Second,
				64,
			}.run(
				ctx,
				[]*target{t},
				row{name: "ranks", kind: kindRank, batch: batch},
				seed,
			)
			if err != nil {
				return err
			}
			micros = append(micros, m[0].cpu.Seconds()*1e6/float64(m[0].byKind[kindRank].items))
		}
		report.add(
			count(float64(size)),
			count(rate),
			fmt.Sprintf("%.1f µs", micros[0]),
			fmt.Sprintf("%.1f µs", micros[1]),
		)
		cost.add(float64(size), micros...)
	}
	return errors.Join(report.print(), cost.draw(cmd.Charts, "cost-by-size.svg"))
}

func (cmd *hugeCommand) steady(ctx context.Context, t *target, w workload) error {
	status("the steady load")
	before, _ := t.rung().metric(ctx, "rung_checkpoint_seconds_count")
	report := underTable()
	began := time.Now()
	asked := false
	err := t.under(ctx, w, report, "the load is steady", func() (_ bool, err error) {
		if !asked {
			asked = true
			err = t.rung().client.Checkpoint(ctx)
		}
		return time.Since(began) >= cmd.Steady, err
	})
	after, _ := t.rung().metric(ctx, "rung_checkpoint_seconds_count")
	fmt.Printf("%.0f checkpoints were written in that time\n", after-before)
	return errors.Join(err, report.print())
}

func (cmd *hugeCommand) loads(ctx context.Context, t *target, w workload) error {
	report := newTable("offered a second", "answered", "p50", "p99", "p99.9")
	latency := chart{
		title: fmt.Sprintf(
			"Latency by load: %s members, 90%% ranks",
			count(float64(w.size)),
		),
		x:     "requests a second",
		y:     "ms",
		logY:  true,
		names: []string{"p50", "p99", "p99.9"},
	}
	t.rest(ctx)
	for _, rate := range []float64{2500, 5000, 10_000, 15_000, 20_000, 25_000, 30_000} {
		w.seed += 1 << 12
		m, err := t.measure(ctx, w, pace{steadyConnections, min(cmd.Steady, 8*time.Second), rate})
		if err != nil {
			return err
		}
		all := m.byKind[kindRank]
		all.latency.Merge(m.byKind[kindAdd].latency)
		report.add(
			count(rate),
			count(m.rate(kindRank)+m.rate(kindAdd)),
			millis(all.percentile(50)),
			millis(all.percentile(99)),
			millis(all.percentile(99.9)),
		)
		latency.add(
			rate,
			all.percentile(50).Seconds()*1e3,
			all.percentile(99).Seconds()*1e3,
			all.percentile(99.9).Seconds()*1e3,
		)
	}
	return errors.Join(report.print(), latency.draw(cmd.Charts, "latency-by-load.svg"))
}

// sample checks ranks and counts against the model's scores, sorted.
func sample(ctx context.Context, t *target, w workload) error {
	const samples = 2000
	sorted := make([]int64, t.size)
	for i := range sorted {
		sorted[i] = t.model[i].Load()
	}
	slices.Sort(sorted)
	under := func(score int64) int {
		n, _ := slices.BinarySearch(sorted, score)
		return n
	}
	random := rand.New(rand.NewPCG(w.seed, 8))
	node := t.rung().client
	name := t.rung().board
	for i := range samples {
		member := random.IntN(t.size)
		if i%2 == 0 {
			member %= 1000 // those that the load has written most
		}
		score := t.model[member].Load()
		got, err := node.Member(ctx, name, string(appendID(nil, member)), client.Query{Competition: true})
		if want := t.size - under(
			score+1,
		) + 1; err != nil || got.Rank != want ||
			string(got.Score) != strconv.FormatInt(score, 10) {
			return errors.Join(
				err,
				fmt.Errorf("member %d has rank %d with %s, want %d with %d", member, got.Rank, got.Score, want, score),
			)
		}
		other := sorted[random.IntN(t.size)]
		least := min(score, other)
		most := max(score, other)
		if got, err := node.Count(
			ctx,
			name,
			client.Int(least),
			client.Int(most),
			client.Query{},
		); err != nil ||
			got != under(most+1)-under(least) {
			return errors.Join(
				err,
				fmt.Errorf("%d scores are from %d to %d, want %d", got, least, most, under(most+1)-under(least)),
			)
		}
	}
	fmt.Printf("%d ranks and as many range counts agree with the acknowledged writes, sorted\n", samples)
	return nil
}
