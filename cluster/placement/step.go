package placement

import (
	"slices"
	"time"

	"github.com/rungdb/rung/internal/wire"
)

const (
	// A node that has just lost a slot leaves it alone, so that two nodes which disagree do not pass it back and forth.
	// It waits less if it sees no owner at all.
	leaveOwnerAloneFor = 2 * time.Second
	leaveSlotAloneFor  = time.Second
	// minorityDelay is how long a node that sees no majority leaves a slot that has no owner.
	minorityDelay = 15 * time.Second
	// standInDelay is how long a node waits before it stands in for the planned owner. A slot also seems to have no
	// owner in the middle of a move.
	standInDelay = 600 * time.Millisecond
)

// Step is what a node should do next about one slot.
type Step int

// A move is make-before-break: the new node loads a copy, catches up and appends a fence. An old copy goes only once
// the new ones are there.
const (
	Wait Step = iota
	Load
	// TakeFromOwner and TakeByForce both append a fence. The second finds no owner that answers.
	TakeFromOwner
	TakeByForce
	Unload
)

// View is what a node knows of one slot.
type View struct {
	Slot int
	// Self is the node's name, and Own its copy.
	Self string
	Own  *wire.Copy
	// Owner is the node that answers and has the latest claim, and Claim its copy. Both are nil if there is none.
	Owner *wire.NodeInfo
	Claim *wire.Copy
	// Holds reports that the named node last said that it has a copy.
	Holds func(name string) bool
	// WithoutOwner is how long the node has seen no owner, and SinceDeposed how long ago it lost the slot.
	WithoutOwner, SinceDeposed time.Duration
	// AllPolled says that every node has been asked what it holds.
	AllPolled bool
}

// ShouldHold reports that the plan gives a node a copy of a slot. Every node holds the catalog.
func (p *Plan) ShouldHold(name string, slot int) bool {
	return slot == p.catalogSlot || slices.Contains(p.holders(slot), name)
}

// NextStep takes a node one step towards the plan.
func (p *Plan) NextStep(v View) Step {
	switch {
	case v.Own.Role == wire.Role_ROLE_ABSENT && p.ShouldHold(v.Self, v.Slot):
		return Load
	case v.Own.Role != wire.Role_ROLE_STANDBY:
	case v.Owner == nil && p.shouldTakeByForce(v):
		return TakeByForce
	case v.Owner != nil && p.shouldTakeFromOwner(v):
		return TakeFromOwner
	case v.Owner != nil && !p.ShouldHold(v.Self, v.Slot) && p.includes(v.Self) && p.isHeld(v.Slot, v.Holds):
		return Unload
	}
	return Wait
}

func (p *Plan) isHeld(slot int, holds func(name string) bool) bool {
	return !slices.ContainsFunc(p.holders(slot), func(name string) bool { return !holds(name) })
}

// shouldTakeFromOwner waits for the copy to catch up, as writes stop from the fence until it has.
func (p *Plan) shouldTakeFromOwner(v View) bool {
	return p.Owner(v.Slot) == v.Self && p.hasMajority && !p.noneIsFit && v.Own.Sequence >= v.Claim.Sequence &&
		(v.SinceDeposed >= leaveOwnerAloneFor || v.Owner.Unfit)
}

// shouldTakeByForce says whether a node should take a slot that has no owner. That falls to the planned owner or, so
// that writes do not wait for that node to load, to the most senior node that has a copy.
func (p *Plan) shouldTakeByForce(v View) bool {
	switch {
	case !p.hasMajority && v.WithoutOwner < minorityDelay:
		return false
	case v.SinceDeposed < leaveSlotAloneFor || !v.AllPolled:
		return false
	case p.Owner(v.Slot) == v.Self:
		return true
	case v.WithoutOwner <= standInDelay || v.Holds(p.Owner(v.Slot)):
		return false
	}
	senior := slices.IndexFunc(p.fit, func(node *wire.NodeInfo) bool { return v.Holds(node.Name) })
	return senior >= 0 && p.fit[senior].Name == v.Self
}
