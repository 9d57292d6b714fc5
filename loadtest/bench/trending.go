package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// TrendingCommand holds the flags of rung-load trending.
type TrendingCommand struct {
	boardFlags `set:"members=1000000"`
	roundFlags
}

// Run carries the command out.
func (cmd *TrendingCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	t, err := trendingBoard(ctx, c, "1m", "1h")
	if err != nil {
		return err
	}
	defer t.Close()
	if _, err := t.Fill(ctx, p); err != nil {
		return err
	}
	t.Rest(ctx)
	for _, part := range []func(context.Context, *load.Target, uint64) error{cmd.hotMember, cmd.hotTop} {
		if err := part(ctx, t, c.Seed<<16); err != nil {
			return err
		}
	}
	return errors.Join(t.Check(ctx), cmd.expiry(ctx, c, p))
}

func windowed(bucket, upTo string) *client.Board {
	window := &client.Window{Bucket: bucket, Steps: []client.Step{{UpTo: upTo}}}
	return &client.Board{Scoring: &client.Scoring{Window: window}}
}

func trendingBoard(ctx context.Context, c *load.Settings, bucket, upTo string) (*load.Target, error) {
	t, err := c.StartRungWith(ctx, windowed(bucket, upTo))
	if err == nil {
		t.FillWith = load.KindAdd
	}
	return t, err
}

// measureBeside measures one workload while another runs.
func measureBeside(ctx context.Context, t *load.Target, w load.Workload,
	p load.Pace,
	other load.Workload,
	otherPace load.Pace,
) (m, its *load.Measurement, _ error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		its, err = t.Measure(ctx, other, otherPace)
		return err
	})
	m, err := t.Measure(ctx, w, p)
	err = errors.Join(err, group.Wait())
	return m, its, err
}

// turns alternates two kinds of run, and returns the median of each.
func (f roundFlags) turns(
	ctx context.Context, t *load.Target, k load.Kind, run func(second bool) (*load.Measurement, error),
) (medians [2]*load.Measurement, _ error) {
	var runs [2][]*load.Measurement
	for turn := range 2 * f.Rounds {
		m, err := run(turn%2 == 1)
		t.Rest(ctx)
		if err != nil {
			return medians, err
		}
		runs[turn%2] = append(runs[turn%2], m)
	}
	for i := range runs {
		medians[i] = load.Median(runs[i], func(m *load.Measurement) float64 { return m.Rate(k) })
	}
	return medians, nil
}

func (cmd *TrendingCommand) hotMember(ctx context.Context, t *load.Target, seed uint64) error {
	load.Status("one hot member")
	flat := load.Pace{Connections: cmd.Connections, Duration: cmd.Duration}
	report := load.NewTable("adds a request", "uniform", "all on one member", "ratio", "others' p99 meanwhile")
	for _, batch := range []int{1, 1000} {
		w := load.Workload{Population: t.Population, Seed: seed, Batch: batch}
		m, err := cmd.turns(ctx, t, load.KindAdd, func(hot bool) (*load.Measurement, error) {
			w.Seed++
			w.Hot = 0
			if hot {
				w.Hot = 1
			}
			return t.Measure(ctx, w, flat)
		})
		if err != nil {
			return err
		}
		others, _, err := measureBeside(ctx, t, load.Workload{Population: t.Population, Seed: seed, Batch: 1},
			load.Pace{Connections: 64, Duration: cmd.Duration, Rate: 500},
			w,
			flat,
		)
		if err != nil {
			return err
		}
		report.Add(fmt.Sprint(batch), load.Count(m[0].Rate(load.KindAdd))+"/s",
			load.Count(m[1].Rate(load.KindAdd))+"/s", load.Ratio(m[1].Rate(load.KindAdd), m[0].Rate(load.KindAdd)),
			load.Millis(others.ByKind[load.KindAdd].Percentile(99)))
	}
	return report.Print()
}

// hotTop relies on hotMember having put member 0 at the top.
func (cmd *TrendingCommand) hotTop(ctx context.Context, t *load.Target, seed uint64) error {
	load.Status("a top that changes")
	reads := load.Workload{Population: t.Population, Seed: seed, Reads: 1, Read: load.KindTop, Top: 50, Batch: 1}
	flat := load.Pace{Connections: cmd.Connections, Duration: cmd.Duration}
	var changes float64
	m, err := cmd.turns(ctx, t, load.KindTop, func(changing bool) (*load.Measurement, error) {
		if !changing {
			return t.Measure(ctx, reads, flat)
		}
		m, writes, err := measureBeside(ctx, t, reads,
			flat,
			load.Workload{Population: t.Population, Seed: seed, Batch: 1, Hot: 1},
			load.Pace{Connections: 64, Duration: cmd.Duration, Rate: 1000},
		)
		if err == nil {
			changes += writes.Rate(load.KindAdd) / float64(cmd.Rounds)
		}
		return m, err
	})
	if err == nil {
		fmt.Printf("the top 50: %s/s idle, and %s/s while it changes %s times a second: %s\n",
			load.Count(m[0].Rate(load.KindTop)), load.Count(m[1].Rate(load.KindTop)), load.Count(changes),
			load.Ratio(m[1].Rate(load.KindTop), m[0].Rate(load.KindTop)))
	}
	return err
}

// expiry gives every member's first event one time, so that they are all in one bucket.
func (cmd *TrendingCommand) expiry(ctx context.Context, c *load.Settings, p load.Population) error {
	load.Status("a bucket that expires")
	window := time.Duration(10+p.Size/50_000) * time.Second
	t, err := trendingBoard(ctx, c, "1s", window.String())
	if err != nil {
		return err
	}
	defer t.Close()
	leaves := time.Now().Add(window)
	t.Rung().At = strconv.FormatInt(time.Now().UnixMilli(), 10)
	if _, err := t.Fill(ctx, p); err != nil {
		return err
	}
	// The load's own members stay, as they have later points.
	t.Rung().At = ""
	w := load.Workload{
		Population: load.Population{Size: min(p.Size, 1000)},
		Seed:       c.Seed,
		Reads:      0.9,
		Read:       load.KindRank,
		Batch:      1,
	}
	report := underTable()
	if time.Until(leaves) < time.Second {
		return errors.New("the bucket expired before it was full")
	}
	if err := load.Sleep(ctx, time.Until(leaves)-time.Second); err != nil {
		return err
	}
	if _, err := t.Fill(ctx, w.Population); err != nil {
		return err
	}
	err = measureUntil(ctx, t, w,
		report,
		fmt.Sprintf("a bucket of %s members expires", load.Count(float64(p.Size))),
		func() (bool, error) {
			page, err := t.Rung().Client.Top(ctx, t.Rung().Board, client.Query{})
			return page.Total <= w.Size, err
		},
	)
	return errors.Join(err, report.Print())
}
