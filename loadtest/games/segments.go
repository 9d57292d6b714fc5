package games

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

const countries, guildSize = 200, 50

type segmentsCommand struct {
	Members uint32 `default:"10000000" help:"Members, in 200 countries and in guilds of 50."`
}

// Run carries the command out.
func (cmd *segmentsCommand) Run(ctx context.Context, c *load.Settings) error {
	members := max(int(cmd.Members)/countries, 1) * countries
	guilds := members / guildSize
	plain, err := startNode(ctx, c, &client.Board{})
	if err != nil {
		return err
	}
	defer plain.Close()
	segmented, err := startNode(ctx, c, &client.Board{Segments: []string{"country", "guild"}})
	if err != nil {
		return err
	}
	defer segmented.Close()
	event := func(i int) client.Event { return client.Event{Member: memberID(i), Set: scoreOf(i)} }
	if err := plain.fill(ctx, members, event); err != nil {
		return err
	}
	err = segmented.fill(ctx, members, func(i int) client.Event {
		e := event(i)
		e.Segments = client.Segments{"country": strconv.Itoa(i % countries), "guild": guildName(i / guildSize)}
		return e
	})
	if err != nil {
		return err
	}
	without, plainErr := plain.memory(ctx, members)
	with, segmentedErr := segmented.memory(ctx, members)
	if err := errors.Join(plainErr, segmentedErr); err != nil {
		return err
	}
	report := load.NewTable("", "plain", "two segments")
	report.Add("memory of a member", without, with)

	anybody := func(c *caller) (func() int, client.Query) {
		return func() int { return c.random.IntN(members) }, client.Query{}
	}
	ofOneCountry := func(c *caller) (func() int, client.Query) {
		country := c.random.IntN(countries)
		return func() int { return c.random.IntN(members/countries)*countries + country },
			client.Query{Segment: "country:" + strconv.Itoa(country)}
	}
	err = addRow(ctx, report, "ranks in a country, 100 a request", lookups(plain, anybody),
		lookups(segmented, ofOneCountry))
	if err != nil {
		return err
	}
	if err := measureTeams(ctx, report, segmented, guilds); err != nil {
		return err
	}
	// The guilds' totals have been read, so these writes keep them too.
	add := func(c *caller) client.Event {
		return client.Event{Member: memberID(c.random.IntN(members)), Add: client.Int(c.random.Int64N(1 << 25))}
	}
	if err := addRow(ctx, report, "writes, 1,000 a request", batches(plain, add), batches(segmented, add)); err != nil {
		return err
	}
	return report.Print()
}

func guildName(guild int) string { return "guild-" + strconv.Itoa(guild) }

func measureTeams(ctx context.Context, report *load.Table, n node, guilds int) error {
	teams := n.client.Teams(n.board, "guild")
	top := func(ctx context.Context, _ *caller) error {
		page, err := teams.Top(ctx, client.Query{Limit: 100})
		if err == nil && page.Total != guilds {
			return fmt.Errorf("there are %d guilds, want %d", page.Total, guilds)
		}
		return err
	}
	one := func(ctx context.Context, c *caller) error {
		_, err := teams.Get(ctx, guildName(c.random.IntN(guilds)), client.Query{})
		return err
	}
	began := time.Now()
	if err := top(ctx, nil); err != nil {
		return err
	}
	report.Add("the first read of the guilds", "", load.Millis(time.Since(began)))
	timings, err := compare(ctx, alone(n, top), alone(n, one))
	if err != nil {
		return err
	}
	report.Add("top 100 guilds, 1 connection", "", timings[0].String())
	report.Add("one guild's rank, 1 connection", "", timings[1].String())
	return nil
}
