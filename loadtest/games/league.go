package games

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// players is the number of connections that score and read their cohorts while a league closes.
const players = 16

type leagueCommand struct {
	Members uint32 `default:"3000000"`
}

// Run carries the command out.
func (cmd *leagueCommand) Run(ctx context.Context, c *load.Settings) error {
	members := max(int(cmd.Members), 1)
	n, err := startNode(ctx, c, &client.Board{
		Reset:  client.Reset{Every: "manual", Grace: "0s"},
		League: &client.LeagueRules{Tiers: []string{"bronze", "silver", "gold"}, Size: 30, Promote: 7, Demote: 5},
	})
	if err != nil {
		return err
	}
	defer n.Close()
	began := time.Now()
	err = n.fill(ctx, members, func(i int) client.Event { return client.Event{Member: memberID(i), Set: scoreOf(i)} })
	if err != nil {
		return err
	}
	filled := time.Since(began)
	memory, err := n.memory(ctx, members)
	if err != nil {
		return err
	}
	fmt.Printf("%d members scored in %.0f s; each takes %s\n", members, filled.Seconds(), memory)
	top, err := n.client.Top(ctx, n.board, client.Query{Limit: 1})
	if err != nil {
		return err
	}

	league := n.client.League(n.board)
	playing := work{node: n, connections: players, items: 1, request: func(ctx context.Context, c *caller) error {
		member := memberID(c.random.IntN(members))
		if c.random.IntN(10) == 0 {
			return c.write(ctx, n, 1, func(int) client.Event { return client.Event{Member: member, Add: "1"} })
		}
		_, err := league.Cohort(ctx, member, client.Query{Period: "1"})
		return err
	}}
	before, err := compare(ctx, playing)
	if err != nil {
		return err
	}
	load.Status("closing")
	closed := make(chan struct{})
	var closing errgroup.Group
	var took time.Duration
	closing.Go(func() error {
		defer close(closed)
		began := time.Now()
		defer func() { took = time.Since(began) }()
		if _, err := n.client.ClosePeriod(ctx, n.board, "1"); err != nil {
			return err
		}
		return awaitPeriod(ctx, n, n.board, func(p client.Period) bool { return p.State == "final" })
	})
	during, err := playing.runUntil(ctx, closed)
	if err := errors.Join(err, closing.Wait()); err != nil {
		return err
	}
	fmt.Printf("while the period is open: %s\nit closed and promoted in %.1f s: %s requests/s, p50 %s, p99 %s\n",
		before[0], took.Seconds(), load.Count(float64(len(during.latencies))/took.Seconds()),
		load.Millis(during.percentile(50)), load.Millis(during.percentile(99)))
	return checkPromoted(ctx, n, top.Entries[0].Member)
}

// awaitPeriod waits until something holds of a board's first period.
func awaitPeriod(ctx context.Context, n node, board string, holds func(client.Period) bool) error {
	var failed error
	err := load.Await(ctx, "the period has closed", func() bool {
		var periods []client.Period
		periods, _, failed = n.client.Periods(ctx, board, client.Query{})
		return failed != nil || len(periods) > 0 && holds(periods[0])
	})
	return errors.Join(err, failed)
}

func checkPromoted(ctx context.Context, n node, winner string) error {
	if _, err := n.client.Submit(ctx, &client.Event{Board: n.board, Member: winner, Add: "1"}); err != nil {
		return err
	}
	var cohort client.Cohort
	var failed error
	err := load.Await(ctx, "the winner has a seat", func() bool {
		cohort, failed = n.client.League(n.board).Cohort(ctx, winner, client.Query{})
		return failed != nil || !cohort.Pending
	})
	if err = errors.Join(err, failed); err == nil && cohort.Tier != "silver" {
		return fmt.Errorf("the winner is in %s, want silver", cohort.Tier)
	}
	return err
}
