package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// protocol rises when a node of the release before would misread this one's calls or journal records.
const protocol = 1

// openNetwork refuses whatever would not fit the region, before the data directory is touched.
func openNetwork(ctx context.Context, r *Region) (*network, error) {
	creds, err := deriveCredentials(r.cfg.Secret)
	if err != nil {
		return nil, err
	}
	where, advertised, err := locate(r.cfg.Listen, r.cfg.Join)
	if err != nil {
		return nil, err
	}
	where.TLS, where.Password = creds.tls, creds.password
	r.cfg.Journal.Cluster = &where
	r.clock = clock.InCluster(r.cfg.Clock, len(where.Seats), where.Seat)
	n := newNetwork(r, creds, advertised)
	shards, established, err := journal.Inspect(r.cfg.Journal)
	if err != nil {
		return nil, err
	}
	n.shards.Store(uint32(cmp.Or(shards, r.cfg.Journal.Shards)))
	n.established.Store(established)
	if err := checkPorts(where.Listen); err != nil {
		return nil, err
	}
	if err := n.link.start(where.Listen, r.logger, n.greeting); err != nil {
		return nil, err
	}
	m, err := n.meet(ctx, true)
	if err == nil {
		err = r.dialPeers(creds.tls)
	}
	if err == nil && where.Seat > 0 && !established && m.established == 0 {
		err = r.checkPeerShards(ctx, &n.link, int(n.shards.Load()))
	}
	if err != nil {
		n.link.stop()
		return nil, err
	}
	return n, nil
}

// openBorder gives a region of one node the link by which other regions reach it.
func openBorder(ctx context.Context, r *Region) (*link, error) {
	creds, err := deriveCredentials(r.cfg.Secret)
	if err != nil {
		return nil, err
	}
	listen, err := resolveListen(r.cfg.Listen)
	if err != nil {
		return nil, err
	}
	shards, _, err := journal.Inspect(r.cfg.Journal)
	if err == nil {
		err = checkPorts(listen)
	}
	if err != nil {
		return nil, err
	}
	greeting := &wire.Greeting{
		Self: &wire.NodeInfo{Name: r.cfg.Name}, Region: r.cfg.Region, Shards: uint32(cmp.Or(shards, r.cfg.Journal.Shards, journal.DefaultShards)),
	}
	l := &link{tls: creds.tls, address: listen.At(linkPort), serve: r.serveRemote, feed: r.serveFeed}
	if err := l.start(listen, r.logger, func() *wire.Greeting { return greeting }); err != nil {
		return nil, err
	}
	if err = r.dialPeers(creds.tls); err == nil && shards == 0 {
		err = r.checkPeerShards(ctx, l, r.cfg.Journal.Shards)
	}
	if err != nil {
		l.stop()
		return nil, err
	}
	return l, nil
}

func (n *network) greeting() *wire.Greeting {
	g := &wire.Greeting{
		Self: n.self.Load(), Region: n.cfg.Region, Shards: n.shards.Load(), Seats: uint32(len(n.cfg.Join)),
		Established: n.established.Load(), Standbys: int32(n.cfg.Standbys), Protocol: protocol,
	}
	if n.admitted.Load() {
		g.Members = n.gossip.members()
	}
	return g
}

// meeting counts the other journal nodes that answered.
type meeting struct{ answered, established int }

// meet greets the journal nodes, and fails if this node does not belong with them. Only at the
// first attempt is a stranger taken for this node's mistake; a later one has made its own.
func (n *network) meet(ctx context.Context, first bool) (m meeting, _ error) {
	where := n.cfg.Journal.Cluster
	greetings, errs := make([]*wire.Greeting, len(where.Seats)), make([]error, len(where.Seats))
	var group sync.WaitGroup
	for i, seat := range where.Seats {
		if i+1 != where.Seat {
			group.Go(func() { greetings[i], errs[i] = n.link.greet(ctx, seat) })
		}
	}
	group.Wait()
	var stranger string
	for i, g := range greetings {
		if errs[i] != nil && strings.Contains(errs[i].Error(), "x509:") {
			stranger = n.cfg.Join[i]
		}
		if g == nil || errs[i] != nil {
			continue
		}
		if err := n.fit(ctx, g, i+1); err != nil {
			// Of two nodes that start at once, the later gives way.
			if first || g.Established || g.Self.Started < n.self.Load().Started {
				return m, err
			}
			continue
		}
		n.shards.CompareAndSwap(0, g.Shards)
		if m.answered++; g.Established {
			m.established++
		}
	}
	if first && stranger != "" && m.answered == 0 {
		return m, fmt.Errorf("the node at %s has another secret; --secret-file must be the same on all nodes", stranger)
	}
	return m, nil
}

func (n *network) fit(ctx context.Context, g *wire.Greeting, seat int) error {
	self, shards, at := n.self.Load(), n.shards.Load(), n.cfg.Join[seat-1]
	switch {
	case g.Region != n.cfg.Region:
		return fmt.Errorf("the node at %s is in region %q, and --region is %q", at, g.Region, n.cfg.Region)
	case g.Protocol != protocol:
		return fmt.Errorf("the node at %s runs a release that this one cannot share a region with; "+
			"stop all nodes, and then start them on one release", at)
	case shards != 0 && g.Shards != 0 && g.Shards != shards:
		return fmt.Errorf("the node at %s has %d shards, and this one %d; --shards must be the same on all nodes", at, g.Shards, shards)
	case int(g.Seats) != len(n.cfg.Join) || int(g.Self.Seat) != seat:
		return fmt.Errorf("the node at %s is entry %d of %d in its own --join, and entry %d of %d here; the list must be the same on all nodes",
			at, g.Self.Seat, g.Seats, seat, len(n.cfg.Join))
	case int(g.Standbys) != n.cfg.Standbys && n.cfg.Standbys != AllStandbys && g.Standbys != AllStandbys:
		n.logger.Warn("--standbys differs between nodes; it should do so only during a rolling restart", "node", g.Self.Name, "has", g.Standbys)
	}
	for _, m := range append(g.Members, g.Self) {
		if m.Name != self.Name || m.Address == self.Address {
			continue
		}
		// Gossip may still list this node's own predecessor, at an address that has since changed.
		if address, err := parseAddress(m.Address); err == nil {
			if namesake, err := n.link.greet(ctx, address); err == nil && namesake.Self.Name == self.Name {
				return fmt.Errorf("the node at %s is already named %q; give each node its own --name", m.Address, self.Name)
			}
		}
	}
	return nil
}

// openJournal waits until it is safe to start the journal, and until that can be used.
//
// A journal node with an empty disk has forgotten what it voted for and stored. It joins only a
// majority that remembers, or all the others; and a region is founded only by all its journal nodes
// together, so that two empty ones never start afresh beside a third that holds the data.
func (n *network) openJournal(ctx context.Context) (err error) {
	where := n.cfg.Journal.Cluster
	others, founding := len(where.Seats)-1, false
	for !n.established.Load() {
		m, err := n.meet(ctx, false)
		if err != nil {
			return err
		}
		if where.Seat == 0 && m.established > 0 || where.Seat > 0 && (m.answered == others || m.established > len(where.Seats)/2) {
			founding = m.established == 0
			break
		}
		n.waitFor(fmt.Sprintf("waiting for the journal nodes in --join: %d other(s) answer, %d with the region's data", m.answered, m.established))
		if !wait.Pause(ctx, 200*time.Millisecond) {
			return nil
		}
	}
	n.shards.CompareAndSwap(0, journal.DefaultShards)
	n.cfg.Journal.Shards = int(n.shards.Load())
	if n.store, err = journal.Open(ctx, n.cfg.Journal); err != nil {
		return err
	}
	n.waitFor("waiting for a majority of the journal nodes to elect a leader")
	if err := n.store.Establish(ctx, founding && where.Seat == 1); err != nil {
		return err
	}
	n.established.Store(n.store.Established())
	n.waitFor("loading shards")
	return nil
}

func (n *network) waitFor(what string) {
	if *n.waiting.Swap(&what) != what {
		n.logger.Info(what)
	}
}

// setUnfit tells the others whether this node should own shards.
func (n *network) setUnfit(unfit bool) {
	if self := proto.CloneOf(n.self.Load()); self.Unfit != unfit {
		self.Unfit = unfit
		n.self.Store(self)
		n.gossip.announce()
	}
}
