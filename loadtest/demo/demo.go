// Package demo runs a node with simulated traffic, to try the console.
package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/loadtest/load"
)

// Command holds the flags of rung-load demo.
type Command struct {
	Listen   string        `default:"127.0.0.1:7700" help:"The node's address."`
	Players  int           `default:"20000"`
	Duration time.Duration `default:"8h" help:"It stops by itself after this."`
}

var demoBoards = []client.Board{
	{
		Name:     "arena",
		Global:   "sum",
		Reset:    client.Reset{Every: "manual", Grace: "1s"},
		Guard:    client.Guard{Min: "0", MaxDelta: "5000"},
		Public:   true,
		Segments: []string{"country"},
		Bands:    []client.Band{{Name: "champion", Top: 1}, {Name: "elite", Percent: "1"}},
	},
	{
		Name:   "blitz",
		Reset:  client.Reset{Every: "30s", Grace: "2s"},
		League: &client.LeagueRules{Tiers: []string{"bronze", "silver", "gold"}, Size: 10, Promote: 3, Demote: 2},
	},
	{
		Name: "harbour-circuit", Order: "asc", Ties: "earliest", Unit: "duration",
		Snapshots: client.Snapshots{Every: "1m"},
		Guard:     client.Guard{Min: "40"},
	},
	{Name: "trending", Scoring: &client.Scoring{
		Window: &client.Window{
			Bucket: "5s",
			Steps:  []client.Step{{UpTo: "1m", Weight: "1"}, {UpTo: "10m", Weight: "0.3"}},
		},
		Actions: map[string]client.Action{
			"VIEW":  {Weight: "1"},
			"LIKE":  {Weight: "2", Once: true},
			"SHARE": {Weight: "5"},
		},
		Boosts: map[string]client.Score{"newUser": "2"},
	}},
}

var (
	adjectives = []string{
		"swift",
		"quiet",
		"neon",
		"iron",
		"lucky",
		"frost",
		"wild",
		"solar",
		"rapid",
		"amber",
		"lunar",
		"bold",
		"misty",
	}
	animals = []string{
		"otter",
		"falcon",
		"lynx",
		"panda",
		"viper",
		"heron",
		"gecko",
		"bison",
		"raven",
		"koala",
		"orca",
	}
	countries = []string{"BR", "CN", "DE", "FR", "IN", "JP", "US"}
	topics    = []string{
		"dragon raid",
		"patch notes",
		"speedrun",
		"new map",
		"guild wars",
		"winter event",
		"boss guide",
		"fan art",
		"tier list",
		"finals",
	}
)

func handle(n int) string {
	return fmt.Sprintf("%s-%s-%d", adjectives[n%len(adjectives)], animals[n%len(animals)], 10+n%143+n/143)
}

// simulation is players whose skill falls with their number, and topics that rise and fall in turn.
type simulation struct {
	*rand.Rand
	began   time.Time
	players int
}

func (s simulation) player() int { return int(float64(s.players) * math.Pow(s.Float64(), 3)) }

func (s simulation) season() (events []client.Event) {
	for n := range s.players {
		skill := 3300 - 210*math.Log(float64(n+1))
		events = append(
			events,
			client.Event{
				Board:    "arena",
				Member:   handle(n),
				Add:      client.Int(int64(min(max(skill+330*s.NormFloat64(), 0), 5000))),
				Segments: client.Segments{"country": countries[n%len(countries)]},
			},
		)
	}
	return events
}

func (s simulation) moment() (events []client.Event, users []string) {
	for range 12 {
		player := handle(s.player())
		events = append(
			events,
			client.Event{Board: "arena", Member: player, Add: client.Int(1 + s.Int64N(12))},
			client.Event{Board: "blitz", Member: handle(s.IntN(40)), Add: client.Int(1 + s.Int64N(100))},
			client.Event{
				Board:  "harbour-circuit",
				Member: player,
				Best:   client.Float(math.Round(1000*(62+4*math.Abs(s.NormFloat64()+2))) / 1000),
			},
		)
		users = append(users, player)
	}
	hot := int(time.Since(s.began) / (40 * time.Second))
	for range 20 {
		e := client.Event{
			Board:  "trending",
			Member: topics[(hot+int(3*s.ExpFloat64()))%len(topics)],
			User:   handle(s.IntN(s.players)),
		}
		e.Action = []string{"VIEW", "VIEW", "VIEW", "LIKE", "SHARE"}[s.IntN(5)]
		if s.IntN(10) == 0 {
			e.Tags = []string{"newUser"}
		}
		events = append(events, e)
	}
	for bot := range 3 {
		events = append(events,
			client.Event{Board: "trending", Member: "free gems here", Action: "VIEW", User: fmt.Sprint("bot-", bot)})
	}
	return events, users
}

// Run keeps its data in a temporary directory, and removes that at the end.
func (cmd *Command) Run(ctx context.Context, c *load.Settings) error {
	program, err := c.Program()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(c.Dir, "rung-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, cmd.Duration)
	defer cancel()
	node, err := child.StartNode(
		ctx, program, "--listen", cmd.Listen, "--data", dir, "--name", "demo", "--journal-max-bytes", "1GiB")
	if err != nil {
		return err
	}
	defer node.Kill()
	err = simulate(ctx, node.URL, simulation{rand.New(rand.NewPCG(c.Seed, 7)), time.Now(), max(cmd.Players, 1)})
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("%w\nThe node's log:\n%s", err, node.Log())
}

func simulate(ctx context.Context, url string, s simulation) error {
	node, err := client.New(client.Config{URL: url})
	if err != nil {
		return err
	}
	for _, b := range demoBoards {
		if _, _, err := node.Define(ctx, b); err != nil {
			return err
		}
	}
	err = errors.Join(node.DefineCounter(ctx, "players-online", client.Counter{Kind: "online", TTL: "30s"}),
		node.DefineCounter(ctx, "visitors-last-hour", client.Counter{Kind: "unique", Window: "1h"}))
	for season := 1; season <= 7 && err == nil; season++ {
		if _, err = node.Write(ctx, s.season()); err == nil && season < 7 {
			_, err = node.ClosePeriod(ctx, "arena", fmt.Sprint(season))
		}
	}
	if err != nil {
		return err
	}
	fmt.Printf("The console is at %s/ . The traffic is simulated; Ctrl-C ends it and removes its data.\n", url)
	for err == nil {
		events, users := s.moment()
		_, err = node.Write(ctx, events)
		// Whoever tries the console may have deleted a counter.
		for _, counter := range []string{"players-online", "visitors-last-hour"} {
			_ = node.Visit(ctx, counter, users...)
		}
		err = errors.Join(err, load.Sleep(ctx, 100*time.Millisecond))
	}
	return err
}
