package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
)

type churnCommand struct {
	boardFlags `set:"members=100000"`
	Rate       int           `default:"300" help:"Members deleted a second, and as many added. Ten times as many others are written, all with ids."`
	Duration   time.Duration `default:"30m"`
}

// Run gives the node limits that the run reaches: ids go after their ten minutes, and the journal is trimmed by size.
func (cmd *churnCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil || cmd.Rate < 1 || cmd.Rate > p.size {
		return errors.Join(err, errors.New("--rate must be 1 to --members"))
	}
	t, err := c.startRungWith(ctx, nil, "--id-memory", fmt.Sprint(11*cmd.Rate*660*40), "--journal-max-bytes", "256MiB")
	if err != nil {
		return err
	}
	defer t.close()
	if _, err := t.fill(ctx, p); err != nil {
		return err
	}
	report := newTable("after", "members replaced", "ids remembered", "resident, mean", "disk, mean")
	began := time.Now()
	var memory, disk, looks uint64
	for second, oldest := 1, 0; time.Since(began) < cmd.Duration; second, oldest = second+1, oldest+cmd.Rate {
		if err := errors.Join(
			cmd.turnOver(ctx, t, oldest),
			sleep(ctx, time.Until(began.Add(time.Duration(second)*time.Second))),
		); err != nil {
			return err
		}
		_, resident := t.usage()
		memory = memory + uint64(resident)
		disk = disk + sizeOf(t.dir)
		looks = looks + 1
		if time.Since(began) >= time.Duration(len(report.rows))*cmd.Duration/10 {
			ids, _ := t.rung().metric(ctx, "rung_remembered_ids")
			report.add(
				time.Since(began).Round(time.Second).String(),
				count(float64(oldest+cmd.Rate)),
				count(ids),
				humanize.IBytes(memory/looks),
				humanize.IBytes(disk/looks),
			)
			memory = 0
			disk = 0
			looks = 0
		}
	}
	page, err := t.rung().client.Top(ctx, t.rung().board, client.Query{})
	if err == nil && page.Total != p.size {
		err = fmt.Errorf("the board has %d members, want %d", page.Total, p.size)
	}
	return errors.Join(report.print(), err)
}

// turnOver replaces the oldest members by new ones.
func (cmd *churnCommand) turnOver(ctx context.Context, t *target, oldest int) error {
	var group errgroup.Group
	group.SetLimit(32)
	node := t.rung().client
	name := t.rung().board
	var events []client.Event
	for i := range cmd.Rate {
		group.Go(func() error { return node.DeleteMember(ctx, name, string(appendID(nil, oldest+i))) })
		events = append(
			events,
			client.Event{
				Board:  name,
				Member: string(appendID(nil, oldest+t.size+i)),
				Set:    client.Int(t.firstScore(oldest + i)),
			},
		)
	}
	for range 10 * cmd.Rate {
		events = append(
			events,
			client.Event{
				Board:  name,
				Member: string(appendID(nil, oldest+cmd.Rate+rand.IntN(t.size))),
				Add:    client.Int(rand.Int64N(t.maxStep())),
			},
		)
	}
	results, err := node.Write(ctx, events)
	for _, r := range results {
		err = cmp.Or(err, r.Err())
	}
	return errors.Join(err, group.Wait())
}

// sizeOf passes over files that go meanwhile.
func sizeOf(dir string) (bytes uint64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += uint64(info.Size())
			}
		}
		return nil
	})
	return bytes
}
