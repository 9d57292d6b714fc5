package placement

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/wire"
)

// Plan is where the shards should be, as this node sees its region. It is never changed.
type Plan struct {
	fit         []*wire.NodeInfo // the nodes that may own shards, by seniority
	assignment  assignment       // nil while there are none
	catalogSlot int
	// noneIsFit says that fit has all the live nodes instead.
	noneIsFit bool
	// hasMajority says that this node sees a majority of the journal nodes. A node that sees fewer may be
	// the one that is cut off, so it neither insists on its shards nor hurries to take others'.
	hasMajority bool
}

// Layout is what a plan depends on besides the live nodes.
type Layout struct{ JournalNodes, Shards, Standbys int }

// Next returns the plan for some live nodes. It keeps the assignment while the fit nodes are the same.
func (p *Plan) Next(live []*wire.NodeInfo, layout Layout) *Plan {
	next := &Plan{catalogSlot: layout.Shards}
	journalNodes := 0
	for _, node := range live {
		if node.Seat > 0 {
			journalNodes++
		}
		if !node.Unfit {
			next.fit = append(next.fit, node)
		}
	}
	next.hasMajority = journalNodes > layout.JournalNodes/2
	if len(next.fit) == 0 && next.hasMajority { // With all disks full, the shards must still be loaded for reads.
		next.fit = slices.Clone(live)
		next.noneIsFit = true
	}
	slices.SortFunc(next.fit, bySeniority)
	if slices.EqualFunc(p.fit, next.fit, func(a, b *wire.NodeInfo) bool { return proto.Equal(a, b) }) {
		next.assignment = p.assignment
	} else if len(next.fit) > 0 {
		next.assignment = assign(next.fit, layout.Shards, layout.Standbys)
	}
	return next
}

// holders is empty while no node is fit.
func (p *Plan) holders(slot int) []string {
	if p.assignment == nil {
		return nil
	}
	return p.assignment[slot]
}

// Owner is the name of the node that should own a slot, or empty.
func (p *Plan) Owner(slot int) string {
	if holders := p.holders(slot); len(holders) > 0 {
		return holders[0]
	}
	return ""
}

func (p *Plan) includes(name string) bool {
	return slices.ContainsFunc(p.fit, func(node *wire.NodeInfo) bool { return node.Name == name })
}
