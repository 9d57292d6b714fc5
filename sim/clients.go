package sim

import (
	"slices"

	"github.com/rungdb/rung/journal/consensus"
	"github.com/rungdb/rung/journal/entry"
)

// maxOperations bounds the calls under way, and abandonReadAfter is in ticks.
const (
	maxOperations    = 12
	abandonReadAfter = 40
)

// clients stand in for the callers and for routing. They send an operation to any node that believes itself the owner.
type clients struct {
	world      *world
	operations []*operation
	reads      []*read
	hasDefined bool
	// final has the reads after the faults have ended, by node.
	final map[string]*read
}

func (c *clients) hasBoards() bool { return c.world.model.boards == 2 }
func (c *clients) idle() bool      { return len(c.operations) == 0 && c.hasDefined }

func (c *clients) issue(op *operation) {
	op.world = c.world
	c.operations = append(c.operations, op)
}

// begin starts the calls of one tick.
func (c *clients) begin() {
	w := c.world
	if !c.hasDefined {
		c.hasDefined = true
		c.issue(&operation{kind: define, slot: w.layout.Shards, board: plainBoard})
		c.issue(&operation{kind: define, slot: w.layout.Shards, board: seasonalBoard})
	}
	if !c.hasBoards() {
		return
	}
	for i := 0; i < 2 && len(c.operations) < maxOperations; i++ {
		if op := w.model.nextOperation(); op != nil {
			c.issue(op)
		}
	}
	if n := pick(w.random, w.nodes); n.runs() {
		c.beginRead(n)
	}
}

func (c *clients) step() {
	w := c.world
	c.operations = slices.DeleteFunc(c.operations, func(op *operation) bool { return op.isDone })
	for _, op := range c.operations {
		if n := pick(w.random, w.nodes); !op.isSent && n.consensus != nil && n.slots[op.slot].isOwner {
			op.isSent = true
			n.slots[op.slot].waiting = append(n.slots[op.slot].waiting, op)
		}
	}
	c.reads = slices.DeleteFunc(c.reads, func(r *read) bool {
		r.isOver = r.node.consensus != r.process || w.tick > r.began+abandonReadAfter || r.node.runs() && r.try()
		return r.isOver
	})
}

// read is a strong read through one node. It checks all members whose shards the node holds.
type read struct {
	node    *node
	process *consensus.Node
	number  uint64
	began   int
	// before is the model when the read began, and heads where the journal ended when it was confirmed.
	before []member
	heads  *entry.Heads

	isOver, wasAnswered bool
}

func (c *clients) beginRead(n *node) *read {
	r := &read{
		node:    n,
		process: n.consensus,
		number:  n.consensus.Read(),
		began:   c.world.tick,
		before:  c.world.model.copyMembers(),
	}
	c.reads = append(c.reads, r)
	return r
}

// readFinally reports that a node has answered a read since the first call for it.
func (c *clients) readFinally(n *node) bool {
	if c.final == nil {
		c.final = map[string]*read{}
	}
	if r := c.final[n.name]; r == nil || r.isOver && !r.wasAnswered {
		c.final[n.name] = c.beginRead(n)
	}
	return c.final[n.name].wasAnswered
}

// try reports whether the read has been answered.
func (r *read) try() bool {
	n := r.node
	if n.confirmed < r.number || n.consensus.Heads() == nil || n.boards() == nil {
		return false
	}
	if r.heads == nil {
		r.heads = n.consensus.Heads().Clone()
	}
	for number, s := range n.slots {
		if s.state != nil && s.replica.Position().Sequence < r.heads.Slots[number].Sequence {
			return false
		}
	}
	n.world.model.checkRead(n, r.before)
	n.world.summary.Reads++
	r.wasAnswered = true
	return true
}
