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

type snapshotCommand struct {
	Members uint32 `default:"1000000"`
}

// Run carries the command out.
func (cmd *snapshotCommand) Run(ctx context.Context, c *load.Settings) error {
	members := max(int(cmd.Members), 1)
	n, err := startNode(ctx, c, &client.Board{})
	if err != nil {
		return err
	}
	defer n.Close()
	err = n.fill(ctx, members, func(i int) client.Event { return client.Event{Member: memberID(i), Set: scoreOf(i)} })
	if err != nil {
		return err
	}
	before, err := n.storedBytes(ctx)
	if err != nil {
		return err
	}
	if _, err := n.client.Edit(ctx, n.board, func(b *client.Board) { b.Snapshots.Every = "1m" }); err != nil {
		return err
	}
	load.Status("waiting for the next full minute")
	var failed error
	err = load.Await(ctx, "the last member has a previous rank", func() bool {
		var page client.Page
		page, failed = n.client.Top(ctx, n.board, client.Query{Offset: members - 1, Limit: 1})
		return failed != nil || page.Entries[0].PreviousRank == members
	})
	if err := errors.Join(err, failed); err != nil {
		return err
	}
	applied := time.Now()
	// No other snapshot may begin before the node is at rest.
	if _, err := n.client.Edit(ctx, n.board, func(b *client.Board) { b.Snapshots.Every = "week" }); err != nil {
		return err
	}
	after, err := n.storedBytes(ctx)
	fmt.Printf("a snapshot of %d members takes %.1f B for each, and reached the last %.0f s past the minute\n", members,
		(after-before)/float64(members), applied.Sub(applied.Truncate(time.Minute)).Seconds())
	return err
}

const ownBoards, playersOfBoard = 20, 10_000

type memberCommand struct {
	Boards uint32 `default:"100000" help:"Boards that the member is not on."`
}

// Run carries the command out.
func (cmd *memberCommand) Run(ctx context.Context, c *load.Settings) error {
	n, err := startNode(ctx, c, nil)
	if err != nil {
		return err
	}
	defer n.Close()
	err = n.fill(ctx, ownBoards*playersOfBoard, func(i int) client.Event {
		return client.Event{
			Board:  "mode-" + strconv.Itoa(i%ownBoards),
			Member: memberID(i / ownBoards),
			Set:    scoreOf(i),
		}
	})
	if err != nil {
		return err
	}
	pages := alone(n, func(ctx context.Context, c *caller) error {
		page, err := n.client.Entity("member").Overview(ctx, memberID(c.random.IntN(playersOfBoard)), client.Query{})
		if err == nil && len(page.Boards) != ownBoards {
			return fmt.Errorf("the member is on %d boards, want %d", len(page.Boards), ownBoards)
		}
		return err
	})
	report := load.NewTable("other boards", "a member's page across 20 boards, 1 connection")
	if err := addRow(ctx, report, "0", pages); err != nil {
		return err
	}
	err = n.fill(ctx, int(cmd.Boards)*guildSize, func(i int) client.Event {
		return client.Event{Board: guildName(i / guildSize), Member: memberID(playersOfBoard + i), Set: scoreOf(i)}
	})
	if err != nil {
		return err
	}
	n.Rest(ctx)
	if err := addRow(ctx, report, load.Count(float64(cmd.Boards)), pages); err != nil {
		return err
	}
	return report.Print()
}
