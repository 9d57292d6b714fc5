package bench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// WatchersCommand holds the flags of rung-load watchers.
type WatchersCommand struct {
	Watchers int           `default:"5000" help:"At most 10,000."`
	Duration time.Duration `default:"15s"`
}

var firstScore = regexp.MustCompile(`"score":(\d+)`)

// Run sets the leader's score to the time, a hundred times a second, so that each page tells its own age.
func (cmd *WatchersCommand) Run(ctx context.Context, c *load.Settings) error {
	if cmd.Watchers < 1 || cmd.Watchers > 10_000 {
		return errors.New("--watchers must be 1 to 10000")
	}
	t, err := c.StartRung(ctx)
	if err != nil {
		return err
	}
	defer t.Close()
	if _, err := t.Fill(ctx, load.Population{Size: 1000, Scores: 1000}); err != nil {
		return err
	}
	p := t.Rung()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	var mu sync.Mutex
	ages := load.NewTallies()[0]
	for range cmd.Watchers {
		conn, err := p.Dial(ctx)
		if err != nil {
			return err
		}
		context.AfterFunc(watching, func() { _ = conn.Close() })
		group.Go(func() error {
			fmt.Fprintf(conn, "GET %s/watch%s\r\n", p.Path, p.Headers)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if found := firstScore.FindSubmatch(lines.Bytes()); found != nil && len(found[1]) > 10 {
					written, _ := strconv.ParseInt(string(found[1]), 10, 64)
					mu.Lock()
					ages.Items++
					_ = ages.Latency.RecordValue(time.Now().UnixMicro() - written) // it is under an hour
					mu.Unlock()
				}
			}
			return nil
		})
	}
	err = load.Await(ctx, "all are watching", func() bool {
		open, _ := p.Metric(ctx, "rung_watchers")
		return int(open) == cmd.Watchers
	})
	before, _ := t.Usage()
	began := time.Now()
	for ; err == nil && time.Since(began) < cmd.Duration; err = cmp.Or(err, load.Sleep(ctx, 10*time.Millisecond)) {
		_, err = p.Client.Submit(
			ctx, &client.Event{Board: p.Board, Member: "leader", Set: client.Int(time.Now().UnixMicro())})
	}
	after, resident := t.Usage()
	encodings, _ := p.Metric(ctx, "rung_watch_encodings_total")
	stop()
	err = errors.Join(err, group.Wait())
	fmt.Printf(
		"%d watchers got %s pages from %.0f encodings; their age was %s at p50 and %s at p99; "+
			"the node used %.0f%% of a core and %d MiB\n",
		cmd.Watchers,
		load.Count(float64(ages.Items)),
		encodings,
		load.Millis(ages.Percentile(50)),
		load.Millis(ages.Percentile(99)),
		100*(after-before).Seconds()/cmd.Duration.Seconds(),
		resident>>20,
	)
	return err
}
