package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

type trafficCommand struct {
	URL string `help:"A running node, or several separated by commas; the work goes to a new board there. Default: start a node."`
	Key string `help:"Its API key."`
	againstFlags
	boardFlags `set:"members=100000"`

	Distribution string        `enum:"uniform,zipf" default:"uniform" help:"How members are picked: uniform, or zipf (exponent 1.1)."`
	Reads        float64       `default:"0.9" help:"The share of requests that read, 0 to 1."`
	Read         string        `enum:"rank,top,page" default:"rank" help:"What a read is: rank, top (100 entries) or page (20, half way down)."`
	Batch        int           `default:"1" help:"Events in a write. With --reads 1, members in a rank request."`
	IDs          bool          `name:"ids" help:"Send an id with each event. The sorted set has no such thing."`
	Rate         float64       `help:"Requests a second, with latency counted from when each was due. Default: as fast as possible."`
	Connections  int           `default:"64"`
	Duration     time.Duration `default:"10s"`
}

// boardFlags describe the board that is filled first.
type boardFlags struct {
	Members int    `default:"${members}" help:"Members, with ids of 16 bytes."`
	Scores  uint32 `help:"How many different scores they start with. Default: all differ."`
}

func (f boardFlags) population() (population, error) {
	if f.Members < 1 || f.Members > math.MaxInt32 {
		return population{}, fmt.Errorf("--members must be 1 to %d, found %d", math.MaxInt32, f.Members)
	}
	return population{f.Members, uint64(f.Scores)}, nil
}

// Validate is called by kong.
func (cmd *trafficCommand) Validate() error {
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

func (cmd *trafficCommand) Run(ctx context.Context, c *cli) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	w := workload{
		population: p, seed: c.Seed, zipf: cmd.Distribution == "zipf", reads: cmd.Reads,
		read: kind(slices.Index(kindNames[:], cmd.Read)), batch: cmd.Batch, ids: cmd.IDs,
	}
	open := c.startRung
	if cmd.URL != "" {
		open = func(context.Context) (*target, error) { return useRung(cmd.URL, cmd.Key) }
	}
	return c.sideBySide(ctx, open, cmd.againstFlags, func(targets []*target) error {
		report := newTable("server", "request", "items/s", "p50", "p90", "p99", "p99.9", "max")
		for _, t := range targets {
			if _, err := t.fill(ctx, p); err != nil {
				return err
			}
			t.rest(ctx)
			m, err := t.measure(ctx, w, pace{cmd.Connections, cmd.Duration, cmd.Rate})
			if err != nil {
				return err
			}
			t.rest(ctx)
			for k, tally := range m.byKind {
				if tally.items > 0 {
					row := []string{t.name, kindNames[k], count(m.rate(kind(k)))}
					for _, percentile := range []float64{50, 90, 99, 99.9, 100} {
						row = append(row, millis(tally.percentile(percentile)))
					}
					report.add(row...)
				}
			}
			if m.refused+m.unsent > 0 {
				fmt.Printf(
					"%s did not keep up: %d requests were refused as overload, and %d never sent\n",
					t.name,
					m.refused,
					m.unsent,
				)
			}
		}
		return report.print()
	})
}

// sideBySide runs work on Rung and on whatever it is set against, and then checks their scores.
func (c *cli) sideBySide(
	ctx context.Context,
	open func(context.Context) (*target, error),
	against againstFlags,
	work func([]*target) error,
) error {
	rung, err := open(ctx)
	if err != nil {
		return err
	}
	defer rung.close()
	targets := []*target{rung}
	if against.Against != "" {
		valkey, err := c.startValkey(ctx, against.ValkeyServer)
		if err != nil {
			return err
		}
		defer valkey.close()
		targets = append(targets, valkey)
	}
	if err := work(targets); err != nil {
		return err
	}
	for _, t := range targets {
		err = errors.Join(err, t.check(ctx))
	}
	return err
}
