package cluster

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/wire"
)

const (
	pollEvery   = 500 * time.Millisecond
	pollTimeout = 2 * time.Second
)

// peer is another node, or this one. Routing goes by what peers say that they hold, not by where
// gossip would place it; so a node that gossip has lost is used for as long as it answers.
type peer struct {
	member  atomic.Pointer[wire.NodeInfo]
	address string // of its link; empty for this node

	// copies is nil while it does not answer, and then nothing but a poll is sent to it: the queue
	// to a frozen node would grow without bound.
	copies    atomic.Pointer[[]*wire.Copy]
	downSince atomic.Int64 // Unix nanoseconds; 0 while it answers, or has yet to be asked
	// wallClockAhead is how far its clock was ahead of the region's time at its last answer, in nanoseconds.
	wallClockAhead atomic.Int64
	leases         rounds
	again          chan struct{}
	stop           context.CancelFunc
}

// here stands for this node.
var here = new(peer)

func (p *peer) copyOf(slot int) *wire.Copy {
	if copies := p.copies.Load(); copies != nil {
		return (*copies)[slot]
	}
	return nil
}

func (p *peer) lost() {
	p.copies.Store(nil)
	p.downSince.CompareAndSwap(0, time.Now().UnixNano())
}

func (n *network) poll(ctx context.Context, p *peer) {
	for ctx.Err() == nil {
		asking, cancel := context.WithTimeout(ctx, pollTimeout)
		asked, clockWhenAsked := time.Now(), n.clock.Read()
		reply, err := n.link.call(asking, p.address, &wire.Call{Body: &wire.Call_Poll{Poll: new(wire.Empty)}})
		cancel()
		if err == nil && len(reply.Copies) == len(n.slots) {
			if seat := int(p.member.Load().Seat); seat > 0 {
				n.clock.Observe(seat, time.Unix(0, reply.Time), clockWhenAsked)
			}
			p.wallClockAhead.Store(reply.Time - n.Now().UnixNano())
			p.copies.Store(&reply.Copies)
			p.downSince.Store(0)
			for slot, c := range reply.Copies {
				n.learn(slot, c, asked)
			}
		} else {
			p.lost()
		}
		wait.Pause(ctx, 20*time.Millisecond) // however many ask
		select {
		case <-p.again:
		case <-ctx.Done():
		case <-time.After(pollEvery):
		}
	}
}

// refresh has the peers polled now, after one turned out not to hold what it was thought to.
func (r *Region) refresh() {
	for _, p := range r.peers() {
		signal(p.again)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *Region) peers() []*peer {
	if r.net == nil {
		return nil
	}
	return *r.net.others.Load()
}

// trackPeers follows gossip, but drops a peer only when it has stopped answering too.
func (n *network) trackPeers(ctx context.Context, members []*wire.NodeInfo) {
	peers := slices.DeleteFunc(slices.Clone(n.peers()), func(p *peer) bool {
		listed := slices.ContainsFunc(members, func(m *wire.NodeInfo) bool { return m.Address == p.member.Load().Address })
		if gone := !listed && p.downSince.Load() != 0; !gone {
			return false
		}
		n.logger.Info("a node has gone", "node", p.member.Load().Name)
		p.stop()
		return true
	})
	for _, m := range members {
		if m.Seat > 0 && int(m.Seat) <= len(n.lastSeen) {
			n.lastSeen[m.Seat-1].Store(m)
		}
		address, err := parseAddress(m.Address)
		if err != nil || m.Address == n.self.Load().Address {
			continue
		}
		if i := slices.IndexFunc(peers, func(p *peer) bool { return p.address == address.At(linkPort) }); i >= 0 {
			peers[i].member.Store(m)
			continue
		}
		n.logger.Info("a node has joined", "node", m.Name)
		polling, stop := context.WithCancel(ctx)
		p := &peer{address: address.At(linkPort), again: make(chan struct{}, 1), stop: stop}
		p.member.Store(m)
		peers = append(peers, p)
		n.background.Go(func() { n.poll(polling, p) })
	}
	n.others.Store(&peers)
}

// ownerOf returns the reachable node with the latest claim to a slot, or nil.
func (r *Region) ownerOf(slot int) (owner *peer, claim *wire.Copy) {
	if r.node.Role(slot) == wire.Role_ROLE_OWNER {
		owner, claim = here, r.node.Copy(slot)
	}
	for _, p := range r.peers() {
		if c := p.copyOf(slot); c.GetRole() == wire.Role_ROLE_OWNER && (claim == nil || c.Since > claim.Since) {
			owner, claim = p, c
		}
	}
	return owner, claim
}

// holderOf returns a node to read a slot from: this one, the owner or a standby; or nil.
func (r *Region) holderOf(slot int) *peer {
	if r.node.Role(slot) != wire.Role_ROLE_ABSENT {
		return here
	}
	if owner, _ := r.ownerOf(slot); owner != nil {
		return owner
	}
	for _, p := range r.peers() {
		if p.copyOf(slot).GetRole() != wire.Role_ROLE_ABSENT {
			return p
		}
	}
	return nil
}

// ask makes a call. errNoReply means that it may have been carried out.
func (r *Region) ask(ctx context.Context, p *peer, call *wire.Call) (reply *wire.Reply, err error) {
	if p == here {
		reply = r.serve(ctx, call)
	} else if p.copies.Load() == nil {
		return nil, unavailable("node %s does not answer", p.member.Load().Name)
	} else if reply, err = r.net.link.call(ctx, p.address, call); err != nil {
		if ctx.Err() == nil {
			p.lost()
		}
		return nil, err
	}
	return reply, reply.Refusal.Err()
}

// askOwner makes a call to a slot's owner. While the slot has none, or is moving, it tries again
// until patience runs out; a call that may have been carried out is not repeated.
func (r *Region) askOwner(ctx context.Context, call *wire.Call, patience time.Duration) (reply *wire.Reply, _ error) {
	err := r.persist(ctx, patience, func() (err error) {
		owner, _ := r.ownerOf(int(call.Slot))
		if owner == nil {
			return r.ownerless(int(call.Slot))
		}
		reply, err = r.ask(ctx, owner, call)
		return err
	})
	return reply, err
}

// askOwnerPatiently waits for an owner as long as a write does.
func (r *Region) askOwnerPatiently(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, writePatience+callTimeout)
	defer cancel()
	return r.askOwner(ctx, call, writePatience)
}

func (r *Region) ownerless(slot int) *problem.Error {
	if r.net == nil {
		return unavailable("%s", r.node.Copy(slot).Fault)
	}
	return unavailable("%s has no owner that this node can reach", r.slotName(slot))
}

// persist repeats an attempt that was surely not carried out.
func (r *Region) persist(ctx context.Context, patience time.Duration, attempt func() error) error {
	began := time.Now()
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 100*time.Millisecond) {
		err := attempt()
		if err == nil || r.net == nil || problem.From(err).Code != problem.Unavailable || time.Since(began) > patience {
			return err
		}
		if r.refresh(); !wait.Pause(ctx, delay) {
			return err
		}
	}
}
