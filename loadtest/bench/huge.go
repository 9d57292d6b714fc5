package bench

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
	"github.com/rungdb/rung/loadtest/load"
)

// HugeCommand holds the flags of rung-load huge.
type HugeCommand struct {
	boardFlags `set:"members=100000000"`

	Steady time.Duration `default:"10m" help:"How long the steady load runs. Every shard is checkpointed in that time."`

	Charts string `placeholder:"DIR" type:"existingdir" help:"Draw the charts there."`
}

// Run carries the command out.
func (cmd *HugeCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	t, err := c.StartRung(ctx)
	if err != nil {
		return err
	}
	defer t.Close()
	if err := cmd.grow(ctx, t, p, c.Seed); err != nil {
		return err
	}
	tellMemory(t, "filled")
	began := time.Now()
	if err := t.Restart(ctx, c); err != nil {
		return err
	}
	fmt.Printf("ready %.0f s after kill -9\n", time.Since(began).Seconds())
	t.Rest(ctx)
	w := load.Workload{Population: p, Seed: c.Seed << 16, Zipf: true, Reads: 0.9, Read: load.KindRank, Batch: 1}
	for _, part := range []func(context.Context, *load.Target, load.Workload) error{cmd.steady, cmd.loads, sample} {
		if err := part(ctx, t, w); err != nil {
			return err
		}
	}
	tellMemory(t, "since the restart")
	return nil
}

func tellMemory(t *load.Target, when string) {
	_, resident := t.Usage()
	peak, _ := t.Processes[0].PeakResident()
	fmt.Printf("%s: %s resident, at most %s\n", when, humanize.IBytes(uint64(resident)), humanize.IBytes(uint64(peak)))
}

// grow fills the board tenfold at a time, and measures a rank at each size.
func (cmd *HugeCommand) grow(ctx context.Context, t *load.Target, p load.Population, seed uint64) error {
	report := load.NewTable("members", "set a second", "CPU a rank, 1 a request", "100 a request")
	cost := chart{
		title: "CPU time of a rank, by board size",
		x:     "members",
		y:     "µs",
		logX:  true,
		names: []string{"1 a request", "100 a request"},
	}
	for size := min(10_000, p.Size); t.Size < p.Size; size = min(10*size, p.Size) {
		load.Status("filling to %s", load.Count(float64(size)))
		rate, err := t.FillFrom(ctx, t.Size, load.Population{Size: size, Scores: p.Scores})
		if err != nil {
			return err
		}
		t.Rest(ctx)
		var micros []float64
		for _, batch := range []int{1, 100} {
			m, err := roundFlags{
				3,
				2 * time.Second,
				64,
			}.run(ctx, []*load.Target{t}, row{name: "ranks", kind: load.KindRank, batch: batch}, seed)
			if err != nil {
				return err
			}
			micros = append(micros, m[0].CPU.Seconds()*1e6/float64(m[0].ByKind[load.KindRank].Items))
		}
		report.Add(load.Count(float64(size)), load.Count(rate), fmt.Sprintf("%.1f µs", micros[0]),
			fmt.Sprintf("%.1f µs", micros[1]))
		cost.Add(float64(size), micros...)
	}
	return errors.Join(report.Print(), cost.draw(cmd.Charts, "cost-by-size.svg"))
}

func (cmd *HugeCommand) steady(ctx context.Context, t *load.Target, w load.Workload) error {
	load.Status("the steady load")
	before, _ := t.Rung().Metric(ctx, "rung_checkpoint_seconds_count")
	report := underTable()
	began := time.Now()
	asked := false
	err := measureUntil(ctx, t, w, report, "the load is steady", func() (_ bool, err error) {
		if !asked {
			asked = true
			err = t.Rung().Client.Checkpoint(ctx)
		}
		return time.Since(began) >= cmd.Steady, err
	})
	after, _ := t.Rung().Metric(ctx, "rung_checkpoint_seconds_count")
	fmt.Printf("%.0f checkpoints were written in that time\n", after-before)
	return errors.Join(err, report.Print())
}

func (cmd *HugeCommand) loads(ctx context.Context, t *load.Target, w load.Workload) error {
	report := load.NewTable("offered a second", "answered", "p50", "p99", "p99.9")
	latency := chart{
		title: fmt.Sprintf("Latency by load: %s members, 90%% ranks", load.Count(float64(w.Size))),
		x:     "requests a second",
		y:     "ms",
		logY:  true,
		names: []string{"p50", "p99", "p99.9"},
	}
	t.Rest(ctx)
	// A turn is long enough to have cycles of the garbage collector in it, as they decide the tail.
	turn := min(cmd.Steady, time.Minute)
	for _, rate := range []float64{5000, 10_000, 20_000, 25_000, 30_000} {
		w.Seed += 1 << 12
		m, err := t.Measure(ctx, w, load.Pace{Connections: steadyConnections, Duration: turn, Rate: rate})
		if err != nil {
			return err
		}
		all := m.ByKind[load.KindRank]
		all.Latency.Merge(m.ByKind[load.KindAdd].Latency)
		report.Add(load.Count(rate), load.Count(m.Rate(load.KindRank)+m.Rate(load.KindAdd)),
			load.Millis(all.Percentile(50)), load.Millis(all.Percentile(99)), load.Millis(all.Percentile(99.9)))
		latency.Add(rate, all.Percentile(50).Seconds()*1e3, all.Percentile(99).Seconds()*1e3,
			all.Percentile(99.9).Seconds()*1e3)
	}
	return errors.Join(report.Print(), latency.draw(cmd.Charts, "latency-by-load.svg"))
}

// sample checks ranks and counts against the model's scores, sorted.
func sample(ctx context.Context, t *load.Target, w load.Workload) error {
	const samples = 2000
	sorted := make([]int64, t.Size)
	for i := range sorted {
		sorted[i] = t.Model[i].Load()
	}
	slices.Sort(sorted)
	under := func(score int64) int {
		n, _ := slices.BinarySearch(sorted, score)
		return n
	}
	random := rand.New(rand.NewPCG(w.Seed, 8))
	node := t.Rung().Client
	name := t.Rung().Board
	for i := range samples {
		member := random.IntN(t.Size)
		if i%2 == 0 {
			member %= 1000 // those that the load has written most
		}
		score := t.Model[member].Load()
		got, err := node.Member(ctx, name, string(load.AppendID(nil, member)), client.Query{Competition: true})
		if want := t.Size - under(score+1) + 1; err != nil || got.Rank != want ||
			string(got.Score) != strconv.FormatInt(score, 10) {
			return errors.Join(err,
				fmt.Errorf("member %d has rank %d with %s, want %d with %d", member, got.Rank, got.Score, want, score))
		}
		other := sorted[random.IntN(t.Size)]
		least := min(score, other)
		most := max(score, other)
		if got, err := node.Count(ctx, name, client.Int(least), client.Int(most), client.Query{}); err != nil ||
			got != under(most+1)-under(least) {
			return errors.Join(
				err, fmt.Errorf("%d scores are from %d to %d, want %d", got, least, most, under(most+1)-under(least)))
		}
	}
	fmt.Printf("%d ranks and as many range counts agree with the acknowledged writes, sorted\n", samples)
	return nil
}
