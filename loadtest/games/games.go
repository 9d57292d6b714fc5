// Package games measures what the features of games cost: columns, segments, leagues, snapshots, members' pages, and
// the closing of many boards. Its requests go through the Go client.
package games

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

const (
	batchSize = 1000
	// busyConnections keep a node busy with batches.
	busyConnections = 16
	rounds          = 3
	turn            = 2 * time.Second
)

// Command holds the subcommands of rung-load games.
type Command struct {
	Columns  columnsCommand  `cmd:"" help:"Compare three columns with one."`
	Segments segmentsCommand `cmd:"" help:"Compare a board of countries and guilds with a plain one."`
	League   leagueCommand   `cmd:"" help:"Close a league's period under load."`
	Snapshot snapshotCommand `cmd:"" help:"Measure the memory of a snapshot."`
	Member   memberCommand   `cmd:"" help:"Measure a member's page among many boards."`
	Closing  closingCommand  `cmd:"" help:"Close many boards at one moment."`
	Idle     idleCommand     `cmd:"" help:"Measure idle boards with short periods, and a manual close."`
}

// node is a server that was started for one measurement.
type node struct {
	*load.Target
	client *client.Client
	board  string
}

func startNode(ctx context.Context, c *load.Settings, def *client.Board, args ...string) (node, error) {
	t, err := c.StartRungWith(ctx, def, args...)
	if err != nil {
		return node{}, err
	}
	return node{Target: t, client: t.Rung().Client, board: t.Rung().Board}, nil
}

func memberID(member int) string { return string(load.AppendID(nil, member)) }

// scoreOf gives each member a score of their own.
func scoreOf(member int) client.Score { return client.Int(load.Population{}.FirstScore(member)) }

// fill sends some number of events. They have sources, as remembered ids would count as the board's memory.
func (n node) fill(ctx context.Context, count int, event func(i int) client.Event) error {
	load.Status("writing %s events", load.Count(float64(count)))
	var next atomic.Int64
	return inParallel(ctx, busyConnections, func(ctx context.Context, c *caller) error {
		for {
			first := int(next.Add(batchSize)) - batchSize
			if first >= count {
				return nil
			}
			err := c.write(ctx, n, min(batchSize, count-first), func(i int) client.Event { return event(first + i) })
			if err != nil {
				return err
			}
		}
	})
}

// storedBytes is what the boards count against the memory limit, once the node is at rest.
func (n node) storedBytes(ctx context.Context) (float64, error) {
	n.Rest(ctx)
	return n.Rung().Metric(ctx, "rung_memory_stored_bytes")
}

// memory describes what the node holds for each member.
func (n node) memory(ctx context.Context, members int) (string, error) {
	stored, err := n.storedBytes(ctx)
	_, resident := n.Usage()
	return fmt.Sprintf("%.1f B stored, %.1f resident", stored/float64(members), float64(resident)/float64(members)), err
}

// caller is one of several goroutines that send requests.
type caller struct {
	random *rand.Rand
	source string
	seq    uint64
}

// callers numbers the callers, so that no two have one source or one sequence of requests.
var callers atomic.Uint64

func inParallel(ctx context.Context, count int, work func(context.Context, *caller) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for range count {
		number := callers.Add(1)
		c := &caller{random: rand.New(rand.NewPCG(number, 0)), source: fmt.Sprint("load-", number)}
		group.Go(func() error { return work(ctx, c) })
	}
	return group.Wait()
}

// write sends one batch, to the node's board unless an event names another. It fails if an event is refused.
func (c *caller) write(ctx context.Context, n node, count int, event func(i int) client.Event) error {
	events := make([]client.Event, count)
	for i := range events {
		c.seq++
		events[i] = event(i)
		events[i].Source = c.source
		events[i].Seq = c.seq
		if events[i].Board == "" {
			events[i].Board = n.board
		}
	}
	results, err := n.client.Write(ctx, events)
	for _, result := range results {
		err = errors.Join(err, result.Err())
	}
	return err
}
