package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/anomaly"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/loadtest/load"
)

// AccuracyCommand runs the server's own counting and detecting code in this process, on simulated time.
type AccuracyCommand struct {
	Users  int `default:"100000000" help:"The most users counted."`
	Trials int `default:"16" help:"Counters, and runs of seeded traffic."`
}

// Run carries the command out.
func (cmd *AccuracyCommand) Run(ctx context.Context, c *load.Settings) error {
	if cmd.Users < 1000 || cmd.Trials < 1 {
		return errors.New("--users must be at least 1000, and --trials 1")
	}
	if err := cmd.anomalies(c.Seed); err != nil {
		return err
	}
	return cmd.counters(ctx, c.Seed)
}

func (cmd *AccuracyCommand) counters(ctx context.Context, seed uint64) error {
	const shards = 16
	states := make([]*shard.State, shards)
	defs := make([]*board.Definition, cmd.Trials)
	for i := range states {
		states[i] = shard.New()
	}
	for i := range defs {
		defs[i] = &board.Definition{
			Incarnation: (seed<<16+uint64(i))*load.Scatter | 1,
			Version:     1,
			Counter:     new(board.Counter),
		}
	}
	report := load.NewTable("users", "RMS error", "worst")
	users := make([]string, 0, 10_000)
	for sent, next := 0, 1000; sent < cmd.Users && ctx.Err() == nil; {
		for users = users[:0]; sent < next && len(users) < cap(users); sent++ {
			users = append(users, "user-"+strconv.Itoa(sent))
		}
		var squares, worst float64
		for _, def := range defs {
			for number, runs := range counter.Deal(def, users, shards) {
				draft := states[number].Draft(time.Now(), 0)
				for _, visits := range runs {
					draft.Decide(def,
						&stored.Event{Board: def.Incarnation, Op: stored.Op_OP_VISIT, Visits: stored.VisitsOf(visits)})
				}
				if err := states[number].Apply(cmp.Or(draft.Batch(), new(stored.Batch)), nil); err != nil {
					return err
				}
			}
			if sent == next {
				var census counter.Census
				for _, state := range states {
					state.Boards.CountUsers(def, 1, board.Visits{}, &census)
				}
				counted := census.Count()
				off := math.Abs(float64(counted)/float64(sent) - 1)
				squares += off * off
				worst = max(worst, off)
			}
		}
		if sent == next {
			report.Add(load.Count(float64(sent)), fmt.Sprintf("%.2f%%", 100*math.Sqrt(squares/float64(cmd.Trials))),
				fmt.Sprintf("%.2f%%", 100*worst))
			next = min(10*next, cmd.Users)
		}
	}
	return cmp.Or(ctx.Err(), report.Print())
}

// cast is a kind of member that is planted, with the events and the users of their last five minutes.
type cast struct {
	name          string
	events, users int
}

var casts = []cast{
	{
		"bot: 300 events from 1 user",
		300,
		1,
	},
	{"bot: 40 events from 2 users", 40, 2},
	{"bot: 300 events from 10 users", 300, 10},
	{
		"bot: 300 events from 300 accounts",
		300,
		0,
	},
	{"honest burst: 1,000 events from any user", 1000, 0},
	{"honest burst: 100 events from any user", 100, 0},
}

// anomalies plants ten of each cast among 5,000 members whose steady popularity is Zipf.
func (cmd *AccuracyCommand) anomalies(seed uint64) error {
	const members, events, each = 5000, 600_000, 10
	const span, recent = int64(30 * time.Minute), int64(5 * time.Minute)
	flagged := make([][3]int, len(casts)+1)
	for trial := range uint64(cmd.Trials) {
		random := rand.New(rand.NewPCG(seed, trial))
		popular := rand.NewZipf(random, 1.1, 1, members-1)
		d := anomaly.NewDetector(new(board.Definition), 0, span-recent, span)
		send := func(member int, user uint64, at int64) {
			e := &stored.Event{
				Member:  strconv.Itoa(member),
				Op:      stored.Op_OP_ADD,
				Operand: 1 + random.Int64N(5),
				Arrival: at,
				User:    binary.LittleEndian.AppendUint64(nil, user),
			}
			d.Take(&stored.Record{Event: e})
		}
		for range events {
			send(int(popular.Uint64()), random.Uint64N(100_000), random.Int64N(span))
		}
		planted := map[string]int{}
		for i, member := range random.Perm(members)[:each*len(casts)] {
			c := casts[i/each]
			planted[strconv.Itoa(member)] = 1 + i/each
			for range c.events {
				send(member, random.Uint64N(uint64(cmp.Or(c.users, 100_000))), span-random.Int64N(recent))
			}
		}
		for _, a := range d.Anomalies() {
			flagged[planted[a.Member]][a.Suspicion]++
		}
	}
	report := load.NewTable("members", "of", "flagged high", "medium", "low")
	for i, c := range append([]cast{{name: "honest and steady"}}, casts...) {
		of := each
		if i == 0 {
			of = members - each*len(casts)
		}
		report.Add(c.name, load.Count(float64(of*cmd.Trials)), fmt.Sprint(flagged[i][anomaly.High]),
			fmt.Sprint(flagged[i][anomaly.Medium]), fmt.Sprint(flagged[i][anomaly.Low]))
	}
	return report.Print()
}
