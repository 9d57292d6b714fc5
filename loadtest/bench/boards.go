package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// BoardsCommand holds the flags of rung-load boards.
type BoardsCommand struct {
	load.AgainstFlags
	Boards  int           `default:"100000"`
	Members int           `default:"50" help:"Members of each board."`
	Idle    time.Duration `default:"150s" help:"How long the idle node is watched. Go collects every two minutes."`
}

// Run carries the command out.
func (cmd *BoardsCommand) Run(ctx context.Context, c *load.Settings) error {
	if cmd.Boards < 1 || cmd.Members < 1 || cmd.Idle <= 0 {
		return errors.New("--boards, --members and --idle must be over 0")
	}
	t, err := c.StartRung(ctx)
	if err != nil {
		return err
	}
	defer t.Close()
	node := t.Rung().Client
	name := func(board int) string { return "guild-" + strconv.Itoa(board) }

	load.Status("filling")
	var events []client.Event
	for n := range cmd.Boards * cmd.Members {
		events = append(events, client.Event{
			Board:  name(n / cmd.Members),
			Member: string(load.AppendID(nil, n)),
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
	load.Status("reading every board")
	for board := range cmd.Boards {
		page, err := node.Top(ctx, name(board), client.Query{Limit: 1})
		if err != nil {
			return err
		}
		if best := client.Int(int64((board+1)*cmd.Members - 1)); page.Total != cmd.Members ||
			page.Entries[0].Score != best {
			return fmt.Errorf("%s has %d members and the top %v; want %d, led by %s", name(board), page.Total,
				page.Entries, cmd.Members, best)
		}
	}
	t.Rest(ctx)
	load.Status("idling")
	before, busy := t.Usage()
	if err := load.Sleep(ctx, cmd.Idle); err != nil {
		return err
	}
	after, idle := t.Usage()
	fmt.Printf(
		"%d boards of %d members: %d MiB resident after use, %d MiB after idling; "+
			"%v of CPU in %v idle (%.2f%% of a core)\n",
		cmd.Boards,
		cmd.Members,
		busy>>20,
		idle>>20,
		(after - before).Round(time.Millisecond),
		cmd.Idle,
		100*(after-before).Seconds()/cmd.Idle.Seconds(),
	)
	if cmd.Against == "" {
		return nil
	}
	return cmd.fillSortedSets(ctx, c, name)
}

func (cmd *BoardsCommand) fillSortedSets(ctx context.Context, c *load.Settings, name func(int) string) error {
	t, err := c.StartValkey(ctx, cmd.ValkeyServer)
	if err != nil {
		return err
	}
	defer t.Close()
	conn, err := t.Protocol.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	valkey := &valkeyConn{Conn: conn, reader: bufio.NewReader(conn)}
	const pipelined = 1000
	for first, all := 0, cmd.Boards*cmd.Members; first < all; first += pipelined {
		count := min(pipelined, all-first)
		for n := first; n < first+count; n++ {
			valkey.command("ZADD", name(n/cmd.Members), strconv.Itoa(n), string(load.AppendID(nil, n)))
		}
		if _, err := valkey.exchange(count); err != nil {
			return err
		}
	}
	t.Rest(ctx)
	_, resident := t.Usage()
	fmt.Printf("%s holds them in %d MiB\n", t.Name, resident>>20)
	return nil
}
