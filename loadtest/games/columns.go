package games

import (
	"context"
	"fmt"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

const ranksInRequest = 100

type columnsCommand struct {
	Members uint32 `default:"1000000"`
}

// Run carries the command out.
func (cmd *columnsCommand) Run(ctx context.Context, c *load.Settings) error {
	members := max(int(cmd.Members), 1)
	three := client.Board{Columns: []client.Column{{Name: "points"}, {Name: "time", Order: "asc"}, {Name: "coins"}}}
	kinds := []struct {
		name  string
		def   client.Board
		score func(n int) client.Score
	}{
		{"one column", client.Board{}, scoreOf},
		{"three", three, func(n int) client.Score { return client.Row(scoreOf(n), scoreOf(n+1), scoreOf(n+2)) }},
		{"three, the first tied", three, func(n int) client.Score { return client.Row("7", scoreOf(n), scoreOf(n+1)) }},
	}
	header := []string{""}
	memory := []string{"memory of a member"}
	var ranks, writes []work
	for _, kind := range kinds {
		n, err := startNode(ctx, c, &kind.def)
		if err != nil {
			return err
		}
		defer n.Close()
		err = n.fill(ctx, members, func(i int) client.Event {
			return client.Event{Member: memberID(i), Set: kind.score(i)}
		})
		if err != nil {
			return err
		}
		held, err := n.memory(ctx, members)
		if err != nil {
			return err
		}
		header = append(header, kind.name)
		memory = append(memory, held)
		ranks = append(ranks, lookups(n, func(c *caller) (func() int, client.Query) {
			return func() int { return c.random.IntN(members) }, client.Query{}
		}))
		writes = append(writes, batches(n, func(c *caller) client.Event {
			return client.Event{Member: memberID(c.random.IntN(members)), Set: kind.score(c.random.Int())}
		}))
	}
	report := load.NewTable(header...)
	report.Add(memory...)
	if err := addRow(ctx, report, "ranks, 100 a request", ranks...); err != nil {
		return err
	}
	if err := addRow(ctx, report, "writes, 1,000 a request", writes...); err != nil {
		return err
	}
	return report.Print()
}

// lookups ranks many members in a request. For each request, plan gives a way to pick them, and the query.
func lookups(n node, plan func(*caller) (pick func() int, q client.Query)) work {
	request := func(ctx context.Context, c *caller) error {
		pick, q := plan(c)
		members := make([]string, ranksInRequest)
		for i := range members {
			members[i] = memberID(pick())
		}
		page, err := n.client.Lookup(ctx, n.board, members, q)
		if err == nil && len(page.Missing) > 0 {
			return fmt.Errorf("%s is not ranked", page.Missing[0])
		}
		return err
	}
	return work{node: n, connections: busyConnections, items: ranksInRequest, request: request}
}

func batches(n node, event func(*caller) client.Event) work {
	request := func(ctx context.Context, c *caller) error {
		return c.write(ctx, n, batchSize, func(int) client.Event { return event(c) })
	}
	return work{node: n, connections: busyConnections, items: batchSize, request: request}
}

// alone makes one request at a time, so that the latency is that of the request itself.
func alone(n node, request func(context.Context, *caller) error) work {
	return work{node: n, connections: 1, items: 1, request: request}
}
