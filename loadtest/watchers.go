package main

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
)

type watchersCommand struct {
	Watchers int           `default:"5000" help:"At most 10,000."`
	Duration time.Duration `default:"15s"`
}

var firstScore = regexp.MustCompile(`"score":(\d+)`)

// Run sets the leader's score to the time, a hundred times a second, so that each page tells its own age.
func (cmd *watchersCommand) Run(ctx context.Context, c *cli) error {
	if cmd.Watchers < 1 || cmd.Watchers > 10_000 {
		return errors.New("--watchers must be 1 to 10000")
	}
	t, err := c.startRung(ctx)
	if err != nil {
		return err
	}
	defer t.close()
	if _, err := t.fill(ctx, population{1000, 1000}); err != nil {
		return err
	}
	p := t.rung()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	var mu sync.Mutex
	ages := newTallies()[0]
	for range cmd.Watchers {
		conn, err := p.dial(ctx)
		if err != nil {
			return err
		}
		context.AfterFunc(watching, func() { _ = conn.Close() })
		group.Go(func() error {
			fmt.Fprintf(conn, "GET %s/watch%s\r\n", p.path, p.headers)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if found := firstScore.FindSubmatch(lines.Bytes()); found != nil && len(found[1]) > 10 {
					written, _ := strconv.ParseInt(string(found[1]), 10, 64)
					mu.Lock()
					ages.items++
					_ = ages.latency.RecordValue(time.Now().UnixMicro() - written) // it is under an hour
					mu.Unlock()
				}
			}
			return nil
		})
	}
	err = await(ctx, "all are watching", func() bool {
		open, _ := p.metric(ctx, "rung_watchers")
		return int(open) == cmd.Watchers
	})
	before, _ := t.usage()
	for began := time.Now(); err == nil && time.Since(began) < cmd.Duration; err = cmp.Or(err, sleep(ctx, 10*time.Millisecond)) {
		_, err = p.client.Submit(
			ctx,
			&client.Event{Board: p.board, Member: "leader", Set: client.Int(time.Now().UnixMicro())},
		)
	}
	after, resident := t.usage()
	encodings, _ := p.metric(ctx, "rung_watch_encodings_total")
	stop()
	err = errors.Join(err, group.Wait())
	fmt.Printf(
		"%d watchers got %s pages from %.0f encodings; their age was %s at p50 and %s at p99; the node used %.0f%% of a core and %d MiB\n",
		cmd.Watchers,
		count(
			float64(ages.items),
		),
		encodings,
		millis(ages.percentile(50)),
		millis(ages.percentile(99)),
		100*(after-before).Seconds()/cmd.Duration.Seconds(),
		resident>>20,
	)
	return err
}
