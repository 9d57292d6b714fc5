package sim

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/cluster/placement"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/storage"
)

// A node polls the others about every pollEvery ticks, and gives one up after silentAfter.
const (
	pollEvery   = 4
	silentAfter = 12
)

// placer stands in for gossip, the polls and the balancer. Each node has its own view, which lags.
type placer struct {
	node    *node
	plan    *placement.Plan
	reports map[string]report
	// lastOwned is, by slot, the tick at which an owner was last seen.
	lastOwned []int
}

type report struct {
	info   *wire.NodeInfo
	copies []*wire.Copy
	tick   int
}

func newPlacer(n *node) placer {
	return placer{
		node: n, plan: new(placement.Plan), reports: map[string]report{},
		lastOwned: slices.Repeat([]int{n.world.tick}, n.world.slots()),
	}
}

func (n *node) report() report {
	r := report{info: proto.CloneOf(n.info), tick: n.world.tick}
	r.info.Unfit = n.room != storage.Ample && n.seat > 0
	for _, s := range n.slots {
		r.copies = append(r.copies, &wire.Copy{
			Role: wire.Role(s.replica.Role()), Sequence: s.replica.Position().Sequence, Since: s.replica.Head().Fence,
		})
	}
	return r
}

func (p *placer) tick() {
	n, w := p.node, p.node.world
	if !w.chance(0.5) || n.slots[0].replica.Head().Lineage == 0 {
		return
	}
	var live []report
	var infos []*wire.NodeInfo
	for _, other := range w.nodes {
		last, known := p.reports[other.name]
		if other == n || (!known || w.tick-last.tick >= pollEvery) && w.network.connects(n, other) {
			last = other.report()
			known = true
			p.reports[other.name] = last
		}
		if known && w.tick-last.tick <= silentAfter {
			live = append(live, last)
			infos = append(infos, last.info)
		}
	}
	p.plan = p.plan.Next(infos, w.layout)
	for _, s := range n.slots {
		switch p.plan.NextStep(p.view(s, live)) {
		case placement.Load:
			s.load()
		case placement.TakeFromOwner, placement.TakeByForce:
			s.replica.TakeOver()
			s.carryOut()
		case placement.Unload:
			s.unload()
		}
	}
}

func (p *placer) view(s *slot, live []report) placement.View {
	now := p.node.world.tick
	view := placement.View{
		Slot: s.number, Self: p.node.name, Own: p.reports[p.node.name].copies[s.number], AllPolled: true,
		SinceDeposed: time.Duration(now-s.deposedAt) * tickLength,
		Holds: func(name string) bool {
			return slices.ContainsFunc(live, func(r report) bool {
				return r.info.Name == name && r.copies[s.number].Role != wire.Role_ROLE_ABSENT
			})
		},
	}
	for _, r := range live {
		held := r.copies[s.number]
		if held.Role == wire.Role_ROLE_OWNER && (view.Claim == nil || held.Since > view.Claim.Since) {
			view.Owner = r.info
			view.Claim = held
			p.lastOwned[s.number] = now
		}
	}
	view.WithoutOwner = time.Duration(now-p.lastOwned[s.number]) * tickLength
	return view
}
