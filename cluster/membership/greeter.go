package membership

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/wire"
)

// protocol rises when a node of the release before would misread this one's calls or journal records.
const protocol = 2

const greetAgainAfter = 100 * time.Millisecond

// GreetFunc asks a node to describe itself.
type GreetFunc func(ctx context.Context, node transport.Address) (*wire.Greeting, error)

// Greeter describes this node to others, and checks that it fits them before it touches its data.
type Greeter struct {
	cfg    Config
	gossip *Gossip
	// shards is 0 until the node knows the region's count.
	shards atomic.Uint32
	// hasData says that this node's disk holds the region's journal, and oldFormat that it holds a part in format 1.
	hasData, oldFormat atomic.Bool
}

// NewGreeter returns a greeter for the node that gossip describes.
func NewGreeter(gossip *Gossip) *Greeter { return &Greeter{cfg: gossip.cfg, gossip: gossip} }

// SetData says what this node's directory or flags tell of the region. shards may be 0.
func (g *Greeter) SetData(shards int, hasData, oldFormat bool) {
	g.shards.Store(uint32(shards))
	g.hasData.Store(hasData)
	g.oldFormat.Store(oldFormat)
}

// Shards is the region's shard count, or 0 if no node that has answered knows it.
func (g *Greeter) Shards() int { return int(g.shards.Load()) }

// Greeting describes this node.
func (g *Greeter) Greeting() *wire.Greeting {
	return &wire.Greeting{
		Self:        g.gossip.Self(),
		Region:      g.cfg.Region,
		Shards:      g.shards.Load(),
		Seats:       uint32(len(g.cfg.Location.Seats)),
		Established: g.hasData.Load(),
		Members:     g.gossip.Nodes(),
		Standbys:    int32(g.cfg.Standbys),
		Protocol:    protocol,
		OldFormat:   g.oldFormat.Load(),
	}
}

// headcount counts the other journal nodes.
type headcount struct {
	answered, withData int
	// oldSeats have data of format 1.
	oldSeats []int
}

// Start says how a node's journal is to begin.
type Start struct {
	// Founding says that no journal node has a journal yet. Those in OldSeats have data of format 1 to make it from.
	Founding bool
	OldSeats []int
}

// CheckFit greets the journal nodes once, and fails if this node does not belong with those that answer.
// It reports whether the region may be a new one.
func (g *Greeter) CheckFit(ctx context.Context, greet GreetFunc) (isNew bool, _ error) {
	count, err := g.greetAll(ctx, greet, true)
	return g.cfg.Location.Seat > 0 && !g.hasData.Load() && !g.oldFormat.Load() &&
		count.withData+len(count.oldSeats) == 0, err
}

// AwaitJournalNodes returns when it is safe to start the journal.
//
// A region is founded only by all its journal nodes together, so that two empty ones never start afresh beside a third
// that holds the data. An empty node that finds any with data can simply wait for a leader to admit it.
func (g *Greeter) AwaitJournalNodes(
	ctx context.Context, greet GreetFunc, report func(waitingFor string),
) (Start, error) {
	if g.hasData.Load() {
		return Start{}, nil
	}
	count, err := g.greetUntil(ctx, greet, report, func(count headcount) bool {
		return count.withData > 0 || g.cfg.Location.Seat > 0 && g.allAnswered(count)
	})
	start := Start{Founding: count.withData == 0, OldSeats: count.oldSeats}
	if g.oldFormat.Load() {
		start.OldSeats = append(start.OldSeats, g.cfg.Location.Seat)
	}
	return start, err
}

// AwaitEmptyNodes is for a region of one node that is to become a cluster. It fails if another node has data too.
func (g *Greeter) AwaitEmptyNodes(ctx context.Context, greet GreetFunc, report func(waitingFor string)) error {
	count, err := g.greetUntil(ctx, greet, report, g.allAnswered)
	if others := count.withData + len(count.oldSeats); err == nil && others > 0 {
		return fmt.Errorf("this node's data directory belongs to a region of one node, and %d of the other nodes in "+
			"--join have data too; all but one directory must be empty", others)
	}
	return err
}

func (g *Greeter) allAnswered(count headcount) bool {
	return count.answered == len(g.cfg.Location.Seats)-1
}

func (g *Greeter) greetUntil(
	ctx context.Context, greet GreetFunc, report func(waitingFor string), enough func(headcount) bool,
) (headcount, error) {
	for {
		count, err := g.greetAll(ctx, greet, false)
		if err != nil || enough(count) {
			return count, err
		}
		report(fmt.Sprintf("waiting for the journal nodes in --join: %d other(s) answer, %d with the region's data",
			count.answered, count.withData+len(count.oldSeats)))
		if !g.cfg.Env.Sleep(ctx, greetAgainAfter) {
			return count, ctx.Err()
		}
	}
}

// greetAll takes a node that does not fit for this node's mistake only at the first attempt. A node
// that appears later has made a mistake of its own.
func (g *Greeter) greetAll(ctx context.Context, greet GreetFunc, firstAttempt bool) (count headcount, _ error) {
	seats := g.cfg.Location.Seats
	greetings := make([]*wire.Greeting, len(seats))
	errs := make([]error, len(seats))
	var calls sync.WaitGroup
	for i, address := range seats {
		if i+1 != g.cfg.Location.Seat {
			calls.Go(func() { greetings[i], errs[i] = greet(ctx, address) })
		}
	}
	calls.Wait()

	var withOtherSecret string
	for i, greeting := range greetings {
		if transport.IsWrongSecret(errs[i]) {
			withOtherSecret = seats[i].At(0)
		}
		if greeting == nil {
			continue
		}
		err := g.checkSettings(greeting, i+1)
		if err == nil {
			err = g.checkName(ctx, greet, greeting)
		}
		if err != nil {
			// Of two nodes that start at once, the later gives way.
			if firstAttempt || greeting.Established || greeting.Self.Started < g.gossip.Self().Started {
				return count, err
			}
			continue
		}
		g.shards.CompareAndSwap(0, greeting.Shards)
		count.answered++
		if greeting.Established {
			count.withData++
		}
		if greeting.OldFormat {
			count.oldSeats = append(count.oldSeats, i+1)
		}
	}
	if firstAttempt && withOtherSecret != "" && count.answered == 0 {
		return count, fmt.Errorf("the node at %s has another secret; --secret-file must be the same on all nodes",
			withOtherSecret)
	}
	return count, nil
}

func (g *Greeter) checkSettings(other *wire.Greeting, seat int) error {
	seats := g.cfg.Location.Seats
	address := seats[seat-1].At(0)
	shards := g.shards.Load()
	switch {
	case other.Region != g.cfg.Region:
		return fmt.Errorf("the node at %s is in region %q, and --region is %q", address, other.Region, g.cfg.Region)
	case other.Protocol != protocol:
		return fmt.Errorf("the node at %s runs a release that this one cannot share a region with; "+
			"stop all nodes, and then start them on one release", address)
	case shards != 0 && other.Shards != 0 && other.Shards != shards:
		return fmt.Errorf("the node at %s has %d shards, and this one %d; --shards must be the same on all nodes",
			address, other.Shards, shards)
	case int(other.Seats) != len(seats) || int(other.Self.Seat) != seat:
		return fmt.Errorf("the node at %s is entry %d of %d in its own --join, and entry %d of %d here; "+
			"the list must be the same on all nodes", address, other.Self.Seat, other.Seats, seat, len(seats))
	case int(other.Standbys) != g.cfg.Standbys && g.cfg.Standbys >= 0 && other.Standbys >= 0:
		g.cfg.Logger.Warn("--standbys differs between nodes; it should do so only during a rolling restart",
			"node", other.Self.Name, "has", other.Standbys)
	}
	return nil
}

// checkName fails if a node that the other knows of has this node's name.
func (g *Greeter) checkName(ctx context.Context, greet GreetFunc, other *wire.Greeting) error {
	self := g.gossip.Self()
	for _, node := range append(other.Members, other.Self) {
		if node.Name != self.Name || node.Address == self.Address {
			continue
		}
		// Gossip may still list this node's own predecessor, at an address that has since changed.
		address, err := transport.ParseAddress(node.Address)
		if err != nil {
			continue
		}
		namesake, err := greet(ctx, address)
		if err == nil && namesake.Self.Name == self.Name {
			return fmt.Errorf("the node at %s is already named %q; give each node its own --name", node.Address,
				self.Name)
		}
	}
	return nil
}
