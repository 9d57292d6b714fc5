package bench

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

	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// churnIDSeconds of events fill the memory for ids, so that a run reaches that limit.
const churnIDSeconds = 1100

// ChurnCommand holds the flags of rung-load churn.
type ChurnCommand struct {
	boardFlags `set:"members=100000"`

	Rate int `default:"300" help:"Members replaced a second. Ten times as many others are written, with ids."`

	Duration time.Duration `default:"30m"`
}

// Run gives the node limits that the run reaches: ids go when their memory is full, and the journal is trimmed by size.
func (cmd *ChurnCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil || cmd.Rate < 1 || cmd.Rate > p.Size {
		return errors.Join(err, errors.New("--rate must be 1 to --members"))
	}
	idBytes := 11 * cmd.Rate * churnIDSeconds * shard.IDBytes
	t, err := c.StartRungWith(ctx, nil, "--id-memory", fmt.Sprint(idBytes), "--journal-max-bytes", "256MiB")
	if err != nil {
		return err
	}
	defer t.Close()
	if _, err := t.Fill(ctx, p); err != nil {
		return err
	}
	report := load.NewTable("after", "members replaced", "ids remembered", "resident, mean", "disk, mean")
	began := time.Now()
	var memory, disk, looks uint64
	for second, oldest := 1, 0; time.Since(began) < cmd.Duration; second, oldest = second+1, oldest+cmd.Rate {
		if err := errors.Join(
			cmd.turnOver(ctx, t, oldest), load.Sleep(ctx, time.Until(began.Add(time.Duration(second)*time.Second))),
		); err != nil {
			return err
		}
		_, resident := t.Usage()
		memory += uint64(resident)
		disk += sizeOf(t.Dir)
		looks++
		if time.Since(began) >= time.Duration(len(report.Rows))*cmd.Duration/10 {
			ids, _ := t.Rung().Metric(ctx, "rung_remembered_ids")
			report.Add(time.Since(began).Round(time.Second).String(), load.Count(float64(oldest+cmd.Rate)),
				load.Count(ids), humanize.IBytes(memory/looks), humanize.IBytes(disk/looks))
			memory = 0
			disk = 0
			looks = 0
		}
	}
	page, err := t.Rung().Client.Top(ctx, t.Rung().Board, client.Query{})
	if err == nil && page.Total != p.Size {
		err = fmt.Errorf("the board has %d members, want %d", page.Total, p.Size)
	}
	return errors.Join(report.Print(), err)
}

// turnOver replaces the oldest members by new ones.
func (cmd *ChurnCommand) turnOver(ctx context.Context, t *load.Target, oldest int) error {
	var group errgroup.Group
	group.SetLimit(32)
	node := t.Rung().Client
	name := t.Rung().Board
	var events []client.Event
	for i := range cmd.Rate {
		group.Go(func() error { return node.DeleteMember(ctx, name, string(load.AppendID(nil, oldest+i))) })
		events = append(
			events,
			client.Event{
				Board:  name,
				Member: string(load.AppendID(nil, oldest+t.Size+i)),
				Set:    client.Int(t.FirstScore(oldest + i)),
			},
		)
	}
	for range 10 * cmd.Rate {
		events = append(
			events,
			client.Event{
				Board:  name,
				Member: string(load.AppendID(nil, oldest+cmd.Rate+rand.IntN(t.Size))),
				Add:    client.Int(rand.Int64N(t.MaxStep())),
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
