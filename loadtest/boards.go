package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rungdb/rung/client"
)

type boardsCommand struct {
	Boards  int           `default:"100000"`
	Members int           `default:"50" help:"Members of each board."`
	Idle    time.Duration `default:"150s" help:"How long the idle node is watched. Go collects garbage at least every two minutes."`
}

func (cmd *boardsCommand) Run(ctx context.Context, c *cli) error {
	if cmd.Boards < 1 || cmd.Members < 1 || cmd.Idle <= 0 {
		return errors.New("--boards, --members and --idle must be over 0")
	}
	t, err := c.startRung(ctx)
	if err != nil {
		return err
	}
	defer t.close()
	node := t.rung().client
	name := func(board int) string { return "guild-" + strconv.Itoa(board) }

	status("filling")
	var events []client.Event
	for n := range cmd.Boards * cmd.Members {
		events = append(events, client.Event{
			Board: name(
				n / cmd.Members,
			),
			Member: string(appendID(nil, n)),
			Set:    client.Int(int64(n)),
			Source: "load",
			Seq:    uint64(n + 1),
		})
		if len(events) == 10_000 || n == cmd.Boards*cmd.Members-1 {
			if _, err := node.Write(ctx, events); err != nil {
				return err
			}
			events = events[:0]
		}
	}
	status("reading every board")
	for board := range cmd.Boards {
		page, err := node.Top(ctx, name(board), client.Query{Limit: 1})
		if err != nil {
			return err
		}
		if best := client.Int(
			int64((board+1)*cmd.Members - 1),
		); page.Total != cmd.Members ||
			page.Entries[0].Score != best {
			return fmt.Errorf(
				"%s has %d members and the top %v; want %d, led by %s",
				name(board),
				page.Total,
				page.Entries,
				cmd.Members,
				best,
			)
		}
	}
	t.rest(ctx)
	status("idling")
	before, busy := t.usage()
	if err := sleep(ctx, cmd.Idle); err != nil {
		return err
	}
	after, idle := t.usage()
	fmt.Printf(
		"%d boards of %d members: %d MiB resident after use, %d MiB after idling; %v of CPU in %v idle (%.2f%% of a core)\n",
		cmd.Boards,
		cmd.Members,
		busy>>20,
		idle>>20,
		(after - before).Round(time.Millisecond),
		cmd.Idle,
		100*(after-before).Seconds()/cmd.Idle.Seconds(),
	)
	return nil
}
