package cluster

import (
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/wire"
)

// NodeStatus is one node.
type NodeStatus struct {
	Name string `json:"name" doc:"For a journal node that this one has never met, its address in --join."`

	Zone    string `json:"zone"`
	Address string `json:"address,omitempty" doc:"Its cluster address."`
	Journal bool   `json:"journal" doc:"It keeps a copy of the journal."`

	State string `json:"state" doc:"unfit: leaving, or cannot write." enum:"up,unfit,unreachable"`

	ClockOffset *float64 `json:"clockOffsetSeconds,omitempty" doc:"How far its clock is ahead of the region's time."`
}

// ShardStatus says who has a shard now.
type ShardStatus struct {
	ID       int      `json:"id"`
	Owner    string   `json:"owner" doc:"Empty while it has none."`
	Standbys []string `json:"standbys"`

	Lag uint64 `json:"lag" doc:"Journal messages by which the slowest standby was last seen behind."`

	MovingTo string `json:"movingTo,omitempty"`
}

// NodeStatuses lists the nodes by name. It goes by their last answers, which are up to half a second old.
func (c *Cluster) NodeStatuses() (list []NodeStatus) {
	for _, node := range c.Directory.Nodes() {
		status := describeUnreachable(node.Info())
		if node.Answers() {
			status.State = "up"
			if node.Info().Unfit {
				status.State = "unfit"
			}
			status.ClockOffset = new(node.ClockOffset().Round(time.Millisecond).Seconds())
		}
		list = append(list, status)
	}
	for _, info := range c.missingJournalNodes() {
		list = append(list, describeUnreachable(info))
	}
	slices.SortFunc(list, func(a, b NodeStatus) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func describeUnreachable(info *wire.NodeInfo) NodeStatus {
	return NodeStatus{
		Name:    info.Name,
		Zone:    info.Zone,
		Address: info.Address,
		Journal: info.Seat > 0,
		State:   "unreachable",
	}
}

// missingJournalNodes lists the entries of --join that the directory does not have. The region needs
// its journal nodes whether or not gossip still knows them.
func (c *Cluster) missingJournalNodes() []*wire.NodeInfo {
	if c.cfg.alone() {
		return nil
	}
	known := c.Directory.Nodes()
	return slices.DeleteFunc(c.start.gossip.JournalNodes(), func(info *wire.NodeInfo) bool {
		return slices.ContainsFunc(known, func(node routing.Node) bool { return node.Info().Seat == info.Seat })
	})
}

// DownJournalNodes returns the addresses, as --join has them, of the journal nodes that the directory lacks.
func (c *Cluster) DownJournalNodes() (addresses []string) {
	for _, info := range c.missingJournalNodes() {
		addresses = append(addresses, c.cfg.Join[info.Seat-1])
	}
	return addresses
}

// ShardStatuses says who has each shard now.
func (c *Cluster) ShardStatuses() (list []ShardStatus) {
	nodes := c.Directory.Nodes()
	for shard := range c.Directory.Shards() {
		status := ShardStatus{ID: shard}
		owner, claim := c.Directory.OwnerOf(shard)
		for _, node := range nodes {
			held := node.Copy(shard)
			if node == owner {
				status.Owner = node.Info().Name
			} else if held.GetRole() != wire.Role_ROLE_ABSENT {
				status.Standbys = append(status.Standbys, node.Info().Name)
				status.Lag = max(status.Lag, messagesBehind(held, claim))
			}
		}
		slices.Sort(status.Standbys)
		if c.balancer != nil && c.balancer.Plan().Owner(shard) != status.Owner {
			status.MovingTo = c.balancer.Plan().Owner(shard)
		}
		list = append(list, status)
	}
	return list
}

// messagesBehind takes nil for the owner's copy if there is no owner.
func messagesBehind(standby, owners *wire.Copy) uint64 {
	return max(owners.GetSequence(), standby.Sequence) - standby.Sequence
}
