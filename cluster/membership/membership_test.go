package membership

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/wire"
)

var seats = []transport.Address{{Host: "a", Port: 1}, {Host: "b", Port: 1}, {Host: "c", Port: 1}}

func configOf(seat int) Config {
	address := seats[seat-1]
	return Config{
		Name: address.Host, Region: "eu", Env: env.System(), Logger: slog.New(slog.DiscardHandler),
		Location: transport.Location{Listen: address, Advertised: address, Seats: seats, Seat: seat},
	}
}

func greeterOf(cfg Config, shards int, hasData bool) *Greeter {
	greeter := NewGreeter(NewGossip(cfg))
	greeter.SetData(shards, hasData, false)
	return greeter
}

// among answers for some nodes, and has all others down.
func among(nodes ...*Greeter) GreetFunc {
	return func(_ context.Context, address transport.Address) (*wire.Greeting, error) {
		for _, node := range nodes {
			if node.cfg.Location.Advertised == address {
				return node.Greeting(), nil
			}
		}
		return nil, errors.New("connection refused")
	}
}

func TestANodeThatDoesNotFitIsRefused(t *testing.T) {
	running := greeterOf(configOf(1), 16, true)
	for want, spoil := range map[string]func(*Config) (shards int){
		"is in region":  func(cfg *Config) int { cfg.Region = "us"; return 16 },
		"has 16 shards": func(*Config) int { return 8 },
		"already named": func(cfg *Config) int { cfg.Name = "a"; return 16 },
		"its own --join": func(cfg *Config) int {
			cfg.Location.Seats = []transport.Address{seats[2], seats[1], seats[0]}
			return 16
		},
	} {
		cfg := configOf(2)
		shards := spoil(&cfg)
		_, err := greeterOf(cfg, shards, false).CheckFit(t.Context(), among(running))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAnEmptyJournalNodeStartsOnlyWhenThatIsSafe(t *testing.T) {
	empty := func(seat int) *Greeter { return greeterOf(configOf(seat), 0, false) }
	withData := func(seat int) *Greeter { return greeterOf(configOf(seat), 8, true) }
	for name, c := range map[string]struct {
		others         []*Greeter
		starts, founds bool
	}{
		"beside one empty node":       {[]*Greeter{empty(2)}, false, false},
		"beside one node with data":   {[]*Greeter{withData(2)}, true, false},
		"beside two empty nodes":      {[]*Greeter{empty(2), empty(3)}, true, true},
		"beside a majority with data": {[]*Greeter{withData(2), withData(3)}, true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			start, err := empty(1).AwaitJournalNodes(ctx, among(c.others...), func(string) {})
			if (err == nil) != c.starts || c.starts && start.Founding != c.founds {
				t.Errorf("%s: founds is %v, with the error %v", name, start.Founding, err)
			}
		})
	}
}

func TestOnlyTheLatestStartOfANodeIsListed(t *testing.T) {
	gossip := NewGossip(configOf(1))
	gossip.update("b/2", &wire.NodeInfo{Name: "b", Address: "b:1", Seat: 2, Started: 2})
	gossip.update("b/1", &wire.NodeInfo{Name: "b", Address: "b:1", Seat: 2, Started: 1})
	if nodes := gossip.Nodes(); len(nodes) != 1 || nodes[0].Started != 2 {
		t.Errorf("the live nodes are %v", nodes)
	}
	gossip.update("b/1", nil)
	gossip.update("b/2", nil)
	if nodes := gossip.JournalNodes(); nodes[1].Started != 2 || nodes[2].Name != "c:1" {
		t.Errorf("after b has gone, the journal nodes are %v", nodes)
	}
}
