package bench

import (
	"context"
	"fmt"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// KindsCommand holds the flags of rung-load kinds.
type KindsCommand struct {
	boardFlags `set:"members=1000000"`
	roundFlags
}

// Run carries the command out. Each kind takes alternating turns with a plain board on another node.
func (cmd *KindsCommand) Run(ctx context.Context, c *load.Settings) error {
	p, err := cmd.population()
	if err != nil {
		return err
	}
	plain, err := startFilled(ctx, c, new(client.Board), p)
	if err != nil {
		return err
	}
	defer plain.Close()
	report := load.NewTable(addsRow.name, "adds/s", "on a plain board", "ratio")
	for _, kind := range []struct {
		name string
		def  *client.Board
		ids  bool
	}{
		{"with ids", new(client.Board), true},
		{"with periods", &client.Board{Reset: client.Reset{Every: "3650d"}}, false},
		{"with a window", windowed("1m", "1h"), false},
		{"on a global board", &client.Board{Global: "sum"}, false},
	} {
		t, err := startFilled(ctx, c, kind.def, p)
		if err != nil {
			return err
		}
		t.AlwaysIDs = kind.ids
		medians, err := cmd.run(ctx, []*load.Target{t, plain}, addsRow, c.Seed)
		if err == nil {
			err = t.Check(ctx)
		}
		t.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", kind.name, err)
		}
		own, usual := medians[0].Rate(load.KindAdd), medians[1].Rate(load.KindAdd)
		report.Add(kind.name, load.Count(own), load.Count(usual), load.Ratio(own, usual))
	}
	return report.Print()
}

// startFilled starts a node with one board, and fills that by adds, which every kind of board takes.
func startFilled(ctx context.Context, c *load.Settings, def *client.Board, p load.Population) (*load.Target, error) {
	t, err := c.StartRungWith(ctx, def)
	if err != nil {
		return nil, err
	}
	t.FillWith = load.KindAdd
	if _, err := t.Fill(ctx, p); err != nil {
		t.Close()
		return nil, err
	}
	t.Rest(ctx)
	return t, nil
}
