package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rungdb/rung/loadtest/load"
)

// TrafficCommand holds the flags of rung-load run.
type TrafficCommand struct {
	URL string `help:"Running nodes, separated by commas, that get a new board. Default: start a node."`
	Key string `help:"Its API key."`
	load.AgainstFlags
	boardFlags `set:"members=100000"`

	Distribution string  `enum:"uniform,zipf" default:"uniform" help:"uniform, or zipf with the exponent 1.1."`
	Reads        float64 `default:"0.9" help:"The share of requests that read, 0 to 1."`

	Read string `enum:"rank,top,page" default:"rank" help:"rank, top (100 entries) or page (20, half way down)."`

	Batch int  `default:"1" help:"Events in a write. With --reads 1, members in a rank request."`
	IDs   bool `name:"ids" help:"Send an id with each event. The sorted set has no such thing."`

	Rate float64 `help:"Requests a second, with latency counted from when each was due. Default: as fast as possible."`

	Connections int           `default:"64"`
	Duration    time.Duration `default:"10s"`
}

// boardFlags describe the board that is filled first.
type boardFlags struct {
	Members int    `default:"${members}" help:"Members, with ids of 16 bytes."`
	Scores  uint32 `help:"How many different scores they start with. Default: all differ."`
}

func (f boardFlags) population() (load.Population, error) {
	if f.Members < 1 || f.Members > math.MaxInt32 {
		return load.Population{}, fmt.Errorf("--members must be 1 to %d, found %d", math.MaxInt32, f.Members)
	}
	return load.Population{Size: f.Members, Scores: uint64(f.Scores)}, nil
}

// Validate is called by kong.
func (cmd *TrafficCommand) Validate() error {
	switch {
	case cmd.Reads < 0 || cmd.Reads > 1:
		return errors.New("--reads must be 0 to 1")
	case cmd.Batch < 1 || cmd.Batch > 10_000:
		return errors.New("--batch must be 1 to 10000")
	case cmd.Connections < 1 || cmd.Duration <= 0 || cmd.Rate < 0:
		return errors.New("--connections and --duration must be over 0, and --rate not under it")
	}
	return nil
}

// Run carries the command out.
func (cmd *TrafficCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	w := load.Workload{
		Population: p, Seed: c.Seed, Zipf: cmd.Distribution == "zipf", Reads: cmd.Reads,
		Read: load.Kind(slices.Index(load.KindNames[:], cmd.Read)), Batch: cmd.Batch, IDs: cmd.IDs,
	}
	open := c.StartRung
	if cmd.URL != "" {
		open = func(context.Context) (*load.Target, error) { return load.UseRung(cmd.URL, cmd.Key) }
	}
	return sideBySide(ctx, c, open, cmd.AgainstFlags, func(targets []*load.Target) error {
		report := load.NewTable("server", "request", "items/s", "p50", "p90", "p99", "p99.9", "max")
		for _, t := range targets {
			if _, err := t.Fill(ctx, p); err != nil {
				return err
			}
			t.Rest(ctx)
			m, err := t.Measure(ctx, w, load.Pace{Connections: cmd.Connections, Duration: cmd.Duration, Rate: cmd.Rate})
			if err != nil {
				return err
			}
			t.Rest(ctx)
			for k, tally := range m.ByKind {
				if tally.Items > 0 {
					row := []string{t.Name, load.KindNames[k], load.Count(m.Rate(load.Kind(k)))}
					for _, percentile := range []float64{50, 90, 99, 99.9, 100} {
						row = append(row, load.Millis(tally.Percentile(percentile)))
					}
					report.Add(row...)
				}
			}
			if m.Refused+m.Unsent > 0 {
				fmt.Printf("%s did not keep up: %d requests were refused as overload, and %d never sent\n", t.Name,
					m.Refused, m.Unsent)
			}
		}
		return report.Print()
	})
}

// sideBySide runs work on Rung and on whatever it is set against, and then checks their scores.
func sideBySide(ctx context.Context, c *load.Settings, open func(context.Context) (*load.Target, error),
	against load.AgainstFlags,
	work func([]*load.Target) error,
) error {
	rung, err := open(ctx)
	if err != nil {
		return err
	}
	defer rung.Close()
	targets := []*load.Target{rung}
	if against.Against != "" {
		valkey, err := c.StartValkey(ctx, against.ValkeyServer)
		if err != nil {
			return err
		}
		defer valkey.Close()
		targets = append(targets, valkey)
	}
	if err := work(targets); err != nil {
		return err
	}
	for _, t := range targets {
		err = errors.Join(err, t.Check(ctx))
	}
	return err
}
