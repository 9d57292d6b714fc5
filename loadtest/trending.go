package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
)

type trendingCommand struct {
	boardFlags `set:"members=1000000"`
	roundFlags
}

func (cmd *trendingCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	t, err := c.trendingBoard(ctx, "1m", "1h")
	if err != nil {
		return err
	}
	defer t.close()
	if _, err := t.fill(ctx, p); err != nil {
		return err
	}
	t.rest(ctx)
	for _, part := range []func(context.Context, *target, uint64) error{cmd.hotMember, cmd.hotTop} {
		if err := part(ctx, t, c.Seed<<16); err != nil {
			return err
		}
	}
	return errors.Join(t.check(ctx), cmd.expiry(ctx, c, p))
}

func (c *cli) trendingBoard(ctx context.Context, bucket, upTo string) (*target, error) {
	t, err := c.startRungWith(
		ctx,
		&client.Board{
			Scoring: &client.Scoring{Window: &client.Window{Bucket: bucket, Steps: []client.Step{{UpTo: upTo}}}},
		},
	)
	if err == nil {
		t.fillWith = kindAdd
	}
	return t, err
}

// beside measures one workload while another runs.
func (t *target) beside(
	ctx context.Context,
	w workload,
	p pace,
	other workload,
	otherPace pace,
) (m, its *measurement, _ error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		its, err = t.measure(ctx, other, otherPace)
		return err
	})
	m, err := t.measure(ctx, w, p)
	err = errors.Join(err, group.Wait())
	return m, its, err
}

// turns alternates two kinds of run, and returns the median of each.
func (f roundFlags) turns(
	ctx context.Context,
	t *target,
	k kind,
	run func(second bool) (*measurement, error),
) (medians [2]*measurement, _ error) {
	var runs [2][]*measurement
	for turn := range 2 * f.Rounds {
		m, err := run(turn%2 == 1)
		t.rest(ctx)
		if err != nil {
			return medians, err
		}
		runs[turn%2] = append(runs[turn%2], m)
	}
	for i := range runs {
		medians[i] = median(runs[i], func(m *measurement) float64 { return m.rate(k) })
	}
	return medians, nil
}

func (cmd *trendingCommand) hotMember(ctx context.Context, t *target, seed uint64) error {
	status("one hot member")
	flat := pace{connections: cmd.Connections, duration: cmd.Duration}
	report := newTable("adds a request", "uniform", "all on one member", "ratio", "others' p99 meanwhile")
	for _, batch := range []int{1, 1000} {
		w := workload{population: t.population, seed: seed, batch: batch}
		m, err := cmd.turns(ctx, t, kindAdd, func(hot bool) (*measurement, error) {
			w.seed = w.seed + 1
			w.hot = 0
			if hot {
				w.hot = 1
			}
			return t.measure(ctx, w, flat)
		})
		if err != nil {
			return err
		}
		others, _, err := t.beside(
			ctx,
			workload{population: t.population, seed: seed, batch: 1},
			pace{64, cmd.Duration, 500},
			w,
			flat,
		)
		if err != nil {
			return err
		}
		report.add(
			fmt.Sprint(batch),
			count(m[0].rate(kindAdd))+"/s",
			count(m[1].rate(kindAdd))+"/s",
			ratio(m[1].rate(kindAdd), m[0].rate(kindAdd)),
			millis(others.byKind[kindAdd].percentile(99)),
		)
	}
	return report.print()
}

// hotTop relies on hotMember having put member 0 at the top.
func (cmd *trendingCommand) hotTop(ctx context.Context, t *target, seed uint64) error {
	status("a top that changes")
	reads := workload{population: t.population, seed: seed, reads: 1, read: kindTop, top: 50, batch: 1}
	flat := pace{connections: cmd.Connections, duration: cmd.Duration}
	var changes float64
	m, err := cmd.turns(ctx, t, kindTop, func(changing bool) (*measurement, error) {
		if !changing {
			return t.measure(ctx, reads, flat)
		}
		m, writes, err := t.beside(
			ctx,
			reads,
			flat,
			workload{population: t.population, seed: seed, batch: 1, hot: 1},
			pace{64, cmd.Duration, 1000},
		)
		if err == nil {
			changes += writes.rate(kindAdd) / float64(cmd.Rounds)
		}
		return m, err
	})
	if err == nil {
		fmt.Printf(
			"the top 50: %s/s idle, and %s/s while it changes %s times a second: %s\n",
			count(
				m[0].rate(kindTop),
			),
			count(m[1].rate(kindTop)),
			count(changes),
			ratio(m[1].rate(kindTop), m[0].rate(kindTop)),
		)
	}
	return err
}

// expiry gives every member's first event one time, so that they are all in one bucket.
func (cmd *trendingCommand) expiry(ctx context.Context, c *cli, p population) error {
	status("a bucket that expires")
	window := time.Duration(10+p.size/50_000) * time.Second
	t, err := c.trendingBoard(ctx, "1s", window.String())
	if err != nil {
		return err
	}
	defer t.close()
	leaves := time.Now().Add(window)
	t.rung().at = strconv.FormatInt(time.Now().UnixMilli(), 10)
	if _, err := t.fill(ctx, p); err != nil {
		return err
	}
	// The load's own members stay, as they have later points.
	t.rung().at = ""
	w := workload{population: population{size: min(p.size, 1000)}, seed: c.Seed, reads: 0.9, read: kindRank, batch: 1}
	report := underTable()
	if _, err := t.fill(ctx, w.population); err != nil || time.Until(leaves) < time.Second {
		return cmp.Or(err, errors.New("the bucket expired before it was full"))
	}
	if err := sleep(ctx, time.Until(leaves)-time.Second); err != nil {
		return err
	}
	err = t.under(
		ctx,
		w,
		report,
		fmt.Sprintf("a bucket of %s members expires", count(float64(p.size))),
		func() (bool, error) {
			page, err := t.rung().client.Top(ctx, t.rung().board, client.Query{})
			return page.Total <= w.size, err
		},
	)
	return errors.Join(err, report.print())
}
