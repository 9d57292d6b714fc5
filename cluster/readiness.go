package cluster

import (
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

var errLeaving = unavailable("the node is leaving")

func unavailable(format string, args ...any) *problem.Error {
	return problem.New(problem.Unavailable, format, args...)
}

// Ready returns nil if this node can read and write every shard.
func (c *Cluster) Ready() error {
	if !c.isLoaded() {
		return c.start.Waiting()
	}
	if err := c.Journal.Writable(); err != nil {
		return problem.New(problem.DiskFull, "%v", err)
	}
	for slot := range c.Directory.Slots() {
		if err := c.checkWritable(slot); err != nil {
			return err
		}
	}
	if _, err := c.Catalog.Local(); err != nil {
		return err
	}
	if c.cfg.alone() {
		return nil
	}
	return c.checkMembership()
}

func (c *Cluster) checkWritable(slot int) error {
	own := c.Directory.Self().Copy(slot)
	owner, claim := c.Directory.OwnerOf(slot)
	switch {
	case own.Role == wire.Role_ROLE_ABSENT && (c.cfg.alone() || c.balancer.ShouldHold(slot)):
		return unavailable("%s", own.Fault)
	case owner == nil:
		return c.Directory.NoOwner(slot)
	case claim.Fault != "":
		return unavailable("%s: %s", c.Directory.SlotName(slot), claim.Fault)
	}
	return nil
}

// checkMembership keeps a node that has just started from being ready until it has its share of the
// shards and its copy of the journal is current. A rolling restart may then go on to the next node.
func (c *Cluster) checkMembership() error {
	if c.leaving.Load() {
		return errLeaving
	}
	if err := c.Journal.Reachable(); err != nil {
		return unavailable("%v", err)
	}
	if c.wasReady.Load() {
		return nil
	}
	if err := c.balancer.CheckSettled(); err != nil {
		return err
	}
	if err := c.Journal.CaughtUp(); err != nil {
		return unavailable("%v", err)
	}
	c.wasReady.Store(true)
	return nil
}

// ReadyForReads returns nil if this node can answer reads, stale ones too. Unlike Ready, it asks for
// no owner, majority or free disk, so it does not say that another journal node may be stopped.
func (c *Cluster) ReadyForReads() error {
	if !c.isLoaded() {
		return c.start.Waiting()
	}
	if c.leaving.Load() {
		return errLeaving
	}
	if err := c.checkAllHeld(); err != nil {
		return err
	}
	_, err := c.Catalog.Local() // This fails during a restore.
	return err
}

// checkAllHeld fails unless some node has a copy of each slot. A rank needs every shard, but any copy will do.
func (c *Cluster) checkAllHeld() error {
	for slot := range c.Directory.Slots() {
		if c.Directory.HolderOf(slot) == nil {
			return unavailable("%s has no copy that this node can reach", c.Directory.SlotName(slot))
		}
	}
	return nil
}
