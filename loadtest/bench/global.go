package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// GlobalCommand holds the flags of rung-load global.
type GlobalCommand struct {
	boardFlags `set:"members=10000000"`
}

// Run carries the command out.
func (cmd *GlobalCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	t, err := startFilled(ctx, c, new(client.Board), p)
	if err != nil {
		return err
	}
	defer t.Close()
	node := t.Rung().Client
	name := t.Rung().Board
	report := load.NewTable("change", "until the global board can be read", "longest write to another board")
	err = watchChange(ctx, t, report, "the board is made global", p.Size, func() error {
		_, err := node.Edit(ctx, name, func(b *client.Board) { b.Global = "sum" })
		return err
	})
	if err != nil {
		return err
	}

	const staged = "staged"
	t.Rung().UseBoard(staged)
	fewer := load.Population{Size: p.Size - p.Size/10, Scores: 1 << 20}
	if _, err := t.Fill(ctx, fewer); err != nil {
		return err
	}
	t.Rung().UseBoard(name)
	t.Rest(ctx)
	err = watchChange(ctx, t, report, "its scores are replaced", fewer.Size, func() error {
		return node.Replace(ctx, name, staged)
	})
	return errors.Join(err, report.Print(), t.Check(ctx))
}

// watchChange writes to another board, in all shards, from before a change until the global board has its new total.
func watchChange(
	ctx context.Context, t *load.Target, report *load.Table, name string, total int, change func() error,
) error {
	load.Status("%s", name)
	node := t.Rung().Client
	watching, stop := context.WithCancel(ctx)
	var writer errgroup.Group
	var longest time.Duration
	writer.Go(func() error {
		for watching.Err() == nil {
			events := make([]client.Event, 100)
			for i := range events {
				events[i] = client.Event{Board: "other", Member: fmt.Sprint("m", i), Add: "1"}
			}
			began := time.Now()
			if _, err := node.Write(ctx, events); err != nil {
				return err
			}
			longest = max(longest, time.Since(began))
		}
		return nil
	})
	began := time.Now()
	err := change()
	if err == nil { // A shard that has yet to hear that the board is global answers with its own scores.
		err = load.Sleep(ctx, 100*time.Millisecond)
	}
	for read := false; err == nil && !read; {
		var page client.Page
		page, err = node.Top(ctx, t.Rung().Board, client.Query{Global: true})
		read = err == nil
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == "busy" {
			err = ctx.Err()
		} else if read && page.Total != total {
			err = fmt.Errorf("the global board has %d members, want %d", page.Total, total)
		}
	}
	took := time.Since(began)
	stop()
	err = errors.Join(err, writer.Wait())
	report.Add(name, fmt.Sprintf("%.1f s", took.Seconds()), load.Millis(longest))
	return err
}
