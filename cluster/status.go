package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/internal/wire"
)

// Status is the region as this node sees it.
type Status struct {
	Region  string        `json:"region"`
	Nodes   []NodeStatus  `json:"nodes"`
	Shards  []ShardStatus `json:"shards"`
	History string        `json:"history" enum:"sqlite,mysql,clickhouse,none" doc:"With none, final periods stay in memory."`
	// Peers are the other regions.
	Peers     []PeerStatus `json:"peers,omitempty"`
	Conflicts []Conflict   `json:"conflicts,omitempty"`
}

// NodeStatus is one node.
type NodeStatus struct {
	Name    string `json:"name" doc:"For a journal node that this one has never met, its address in --join."`
	Zone    string `json:"zone"`
	Address string `json:"address,omitempty" doc:"Its cluster address."`
	Journal bool   `json:"journal" doc:"It keeps a copy of the journal."`
	State   string `json:"state" enum:"up,unfit,unreachable" doc:"An unfit node is leaving, or cannot write to the journal."`

	ClockOffset *float64 `json:"clockOffsetSeconds,omitempty" doc:"How far its clock is ahead of the region's time."`
}

// ShardStatus says who has a shard now.
type ShardStatus struct {
	ID       int      `json:"id"`
	Owner    string   `json:"owner" doc:"Empty while it has none."`
	Standbys []string `json:"standbys"`
	Lag      uint64   `json:"lag" doc:"Journal messages by which the slowest standby was last seen behind."`
	MovingTo string   `json:"movingTo,omitempty"`
}

// memberOf describes any node. One that is alone keeps the journal, so it has a seat.
func (r *Region) memberOf(p *peer) *wire.NodeInfo {
	switch {
	case p != here:
		return p.member.Load()
	case r.net != nil:
		return r.net.self.Load()
	}
	return &wire.NodeInfo{Name: r.cfg.Name, Zone: r.cfg.Zone, Seat: 1}
}

func (r *Region) nameOf(p *peer) string { return r.memberOf(p).Name }

func (r *Region) copyAt(p *peer, slot int) *wire.Copy {
	if p == here {
		return r.node.Copy(slot)
	}
	return p.copyOf(slot)
}

func (r *Region) nodes() []*peer { return append([]*peer{here}, r.peers()...) }

// Status goes by the other nodes' last answers, which are up to half a second old.
func (r *Region) Status() Status {
	s := Status{Region: r.cfg.Region, Peers: r.peerStatus(), Conflicts: r.conflicts(), History: "none"}
	if r.history != nil {
		s.History = r.history.Kind
	}
	listedSeats := map[uint32]bool{}
	for _, p := range r.nodes() {
		m := r.memberOf(p)
		listedSeats[m.Seat] = true
		node := NodeStatus{m.Name, m.Zone, m.Address, m.Seat > 0, "up", r.clockOffset(p)}
		if p != here && p.copies.Load() == nil {
			node.State = "unreachable"
		} else if m.Unfit {
			node.State = "unfit"
		}
		s.Nodes = append(s.Nodes, node)
	}
	// The region needs its journal nodes whether or not gossip still knows them.
	for i, address := range r.cfg.Join {
		if !listedSeats[uint32(i+1)] {
			m := cmp.Or(r.net.lastSeen[i].Load(), &wire.NodeInfo{Name: address, Address: address})
			s.Nodes = append(s.Nodes, NodeStatus{m.Name, m.Zone, m.Address, true, "unreachable", nil})
		}
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return strings.Compare(a.Name, b.Name) })
	for shard := range r.Shards() {
		s.Shards = append(s.Shards, r.shardStatus(shard))
	}
	return s
}

// clockOffset is in seconds, and nil for a node that does not answer.
func (r *Region) clockOffset(p *peer) *float64 {
	offset := time.Duration(p.wallClockAhead.Load())
	if p == here {
		offset = r.clock.Check()
	} else if p.copies.Load() == nil {
		return nil
	}
	return new(offset.Round(time.Millisecond).Seconds())
}

func (r *Region) shardStatus(shard int) ShardStatus {
	s := ShardStatus{ID: shard}
	owner, claim := r.ownerOf(shard)
	for _, p := range r.nodes() {
		if c := r.copyAt(p, shard); p == owner {
			s.Owner = r.nameOf(p)
		} else if c.GetRole() != wire.Role_ROLE_ABSENT {
			s.Standbys, s.Lag = append(s.Standbys, r.nameOf(p)), max(s.Lag, behind(c, claim))
		}
	}
	slices.Sort(s.Standbys)
	if r.net != nil {
		if planned := cmp.Or(r.net.plan.Load().owner(shard), s.Owner); planned != s.Owner {
			s.MovingTo = planned
		}
	}
	return s
}

func behind(c, owner *wire.Copy) uint64 { return max(owner.GetSequence(), c.Sequence) - c.Sequence }
