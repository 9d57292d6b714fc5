package cluster

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	balanceEvery = 100 * time.Millisecond
	// unfitAfter rides out a restart of the journal node that a connection goes to.
	unfitAfter = 3 * time.Second
)

// network is a region's part that exists only when there are several nodes.
type network struct {
	*Region
	creds      credentials
	advertised journal.Address
	link       link
	gossip     gossip

	self        atomic.Pointer[wire.NodeInfo]
	shards      atomic.Uint32
	established atomic.Bool
	admitted    atomic.Bool // gossip has started
	joined      atomic.Bool // and has tried every journal node once
	leaving     atomic.Bool
	settled     atomic.Bool // the node has been ready once

	others     atomic.Pointer[[]*peer]
	lastSeen   []atomic.Pointer[wire.NodeInfo] // by place in --join; nil for a journal node that gossip has never shown
	plan       atomic.Pointer[plan]
	poked      chan struct{}
	loading    chan struct{} // bounds the shards being loaded
	background sync.WaitGroup
}

// plan is where the shards should be, as this node sees its region.
type plan struct {
	members []*wire.NodeInfo // those fit to own, by seniority
	placement
	// quorate says that gossip shows a majority of the journal nodes. A node that sees fewer may be
	// the one cut off, and neither insists on its shards nor hurries to take others'.
	quorate bool
}

func newNetwork(r *Region, creds credentials, advertised journal.Address) *network {
	n := &network{
		Region: r, creds: creds, advertised: advertised, poked: make(chan struct{}, 1), loading: make(chan struct{}, runtime.GOMAXPROCS(0)),
		link: link{tls: creds.tls, address: advertised.At(linkPort), serve: r.serveRemote, feed: r.serveFeed},
	}
	n.gossip.net, n.gossip.alive = n, map[string]*wire.NodeInfo{}
	n.others.Store(new([]*peer))
	n.lastSeen = make([]atomic.Pointer[wire.NodeInfo], len(r.cfg.Join))
	n.self.Store(&wire.NodeInfo{
		Name: r.cfg.Name, Zone: r.cfg.Zone, Address: advertised.At(0), Seat: uint32(r.cfg.Journal.Cluster.Seat), Started: time.Now().UnixNano(),
	})
	return n
}

func (n *network) poke() { signal(n.poked) }

func (n *network) run(ctx context.Context) error {
	if err := n.gossip.start(); err != nil {
		return err
	}
	defer n.gossip.stop()
	defer n.background.Wait()
	n.admitted.Store(true)
	n.background.Go(func() { n.gossip.rejoin(ctx) })
	n.background.Go(func() { n.watchJournal(ctx) })
	n.background.Go(func() {
		actors.Every(ctx, 2*time.Second, func(now time.Time) {
			n.store.MarkReplicas()
			n.exports.expire(now)
		})
	})
	ticker := time.NewTicker(balanceEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-n.poked:
		}
		if n.joined.Load() {
			members := n.gossip.members()
			n.trackPeers(ctx, members)
			n.balance(ctx, n.replan(members))
		}
	}
}

// watchJournal gives this node's shards up while it cannot write them, or is leaving.
func (n *network) watchJournal(ctx context.Context) {
	reached := time.Now()
	actors.Every(ctx, balanceEvery, func(now time.Time) {
		if n.store.Reachable() == nil {
			reached = now
		}
		n.setUnfit(n.leaving.Load() || now.Sub(reached) > unfitAfter)
	})
}

func (n *network) replan(members []*wire.NodeInfo) *plan {
	p := new(plan)
	seats := 0
	for _, m := range members {
		if m.Seat > 0 {
			seats++
		}
		if !m.Unfit {
			p.members = append(p.members, m)
		}
	}
	slices.SortFunc(p.members, seniority)
	p.quorate = seats > len(n.cfg.Join)/2
	if old := n.plan.Load(); old != nil && slices.EqualFunc(old.members, p.members, func(a, b *wire.NodeInfo) bool { return proto.Equal(a, b) }) {
		p.placement = old.placement
	} else if len(p.members) > 0 {
		p.placement = place(p.members, n.Shards(), n.cfg.Standbys)
	}
	n.plan.Store(p)
	return p
}

// holders is empty while no node is fit.
func (p *plan) holders(slot int) []string {
	if p == nil || p.placement == nil {
		return nil
	}
	return p.placement[slot]
}

func (p *plan) owner(slot int) string {
	if holders := p.holders(slot); len(holders) > 0 {
		return holders[0]
	}
	return ""
}

func (n *network) shouldHold(slot int) bool {
	return slot == n.catalogSlot() || slices.Contains(n.plan.Load().holders(slot), n.cfg.Name)
}

// ready adds to Region.Ready. A node that has just started is not ready until it has its share and
// its replicas are current, so that a rolling restart may go on to the next.
func (n *network) ready() error {
	if n.leaving.Load() {
		return unavailable("the node is leaving")
	}
	if err := n.store.Reachable(); err != nil {
		return unavailable("%v", err)
	}
	if n.settled.Load() {
		return nil
	}
	p := n.plan.Load()
	if !p.quorate {
		return unavailable("gossip shows no majority of the journal nodes")
	}
	for slot := range n.slots {
		if p.owner(slot) == n.cfg.Name && n.node.Role(slot) != wire.Role_ROLE_OWNER {
			return unavailable("%s has yet to move here", n.slotName(slot))
		}
	}
	if err := n.store.CaughtUp(); err != nil {
		return unavailable("%v", err)
	}
	n.settled.Store(true)
	return nil
}

func (n *network) leave(ctx context.Context) {
	n.leaving.Store(true)
	for wait.Pause(ctx, 20*time.Millisecond) {
		p, done := n.plan.Load(), true
		if p == nil || slices.ContainsFunc(p.members, func(m *wire.NodeInfo) bool { return m.Name == n.cfg.Name }) {
			continue
		}
		for slot := range n.slots {
			done = done && n.node.Role(slot) != wire.Role_ROLE_OWNER && n.heldAsPlanned(p, slot)
		}
		if done || !p.quorate || len(p.members) == 0 {
			return
		}
		n.refresh()
	}
}
