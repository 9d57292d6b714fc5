package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/internal/pb"
)

// Status is the region as this node sees it.
type Status struct {
	Region string        `json:"region"`
	Nodes  []NodeStatus  `json:"nodes"`
	Shards []ShardStatus `json:"shards"`
	// Peers are the other regions.
	Peers     []PeerStatus `json:"peers,omitempty"`
	Conflicts []Conflict   `json:"conflicts,omitempty"`
}

// NodeStatus is one node.
type NodeStatus struct {
	Name    string `json:"name"`
	Zone    string `json:"zone"`
	Address string `json:"address,omitempty" doc:"Its cluster address."`
	Journal bool   `json:"journal" doc:"It keeps a copy of the journal."`
	State   string `json:"state" enum:"up,unfit,unreachable" doc:"An unfit node is leaving, or cannot write to the journal."`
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
func (r *Region) memberOf(p *peer) *pb.Member {
	switch {
	case p != here:
		return p.member.Load()
	case r.net != nil:
		return r.net.self.Load()
	}
	return &pb.Member{Name: r.cfg.Name, Zone: r.cfg.Zone, Seat: 1}
}

func (r *Region) nameOf(p *peer) string { return r.memberOf(p).Name }

func (r *Region) copyAt(p *peer, slot int) *pb.Copy {
	if p == here {
		return r.node.Copy(slot)
	}
	return p.copyOf(slot)
}

func (r *Region) nodes() []*peer { return append([]*peer{here}, r.peers()...) }

// Status goes by the other nodes' last answers, which are up to half a second old.
func (r *Region) Status() Status {
	s := Status{Region: r.cfg.Region, Peers: r.peerStatus(), Conflicts: r.conflicts()}
	for _, p := range r.nodes() {
		m := r.memberOf(p)
		node := NodeStatus{m.Name, m.Zone, m.Address, m.Seat > 0, "up"}
		if p != here && p.copies.Load() == nil {
			node.State = "unreachable"
		} else if m.Unfit {
			node.State = "unfit"
		}
		s.Nodes = append(s.Nodes, node)
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return strings.Compare(a.Name, b.Name) })
	for shard := range r.Shards() {
		s.Shards = append(s.Shards, r.shardStatus(shard))
	}
	return s
}

func (r *Region) shardStatus(shard int) ShardStatus {
	s := ShardStatus{ID: shard}
	owner, claim := r.ownerOf(shard)
	for _, p := range r.nodes() {
		if c := r.copyAt(p, shard); p == owner {
			s.Owner = r.nameOf(p)
		} else if c.GetRole() != pb.Role_ROLE_ABSENT {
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

func behind(c, owner *pb.Copy) uint64 { return max(owner.GetSequence(), c.Sequence) - c.Sequence }

func (r *Region) registerMetrics() {
	gauge := func(name, help string, value func() int) {
		promauto.With(r.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	shards := func(name, help string, counts func(shard int) bool) {
		gauge(name, help, func() int {
			return len(slices.DeleteFunc(slices.Clone(r.node.AllShards()), func(i int) bool { return !counts(i) }))
		})
	}
	for _, f := range r.abroad {
		promauto.With(r.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "rung_peer_lag_seconds", Help: "Age of the slowest shard's part of another region.", ConstLabels: prometheus.Labels{"peer": f.Region},
		}, func() float64 {
			peers := r.peerStatus()
			return peers[slices.IndexFunc(peers, func(p PeerStatus) bool { return p.Region == f.Region })].Lag
		})
	}
	gauge("rung_board_conflicts", "Global boards that a peer defines in a way that cannot be merged.", func() int { return len(r.conflicts()) })
	gauge("rung_ready", "1 while every shard can be read and written.", func() int {
		if r.Ready() != nil {
			return 0
		}
		return 1
	})
	gauge("rung_nodes", "Nodes that answer, this one included.", func() int {
		return len(slices.DeleteFunc(r.nodes(), func(p *peer) bool { return p != here && p.copies.Load() == nil }))
	})
	shards("rung_shards_owned", "Shards that this node owns.", func(i int) bool { return r.node.Role(i) == pb.Role_ROLE_OWNER })
	shards("rung_shards_standby", "Shards that it stands by for.", func(i int) bool { return r.node.Role(i) == pb.Role_ROLE_STANDBY })
	shards("rung_shards_moving", "Shards that are not with their planned owner.", func(i int) bool { return r.shardStatus(i).MovingTo != "" })
	shards("rung_shards_stale", "Copies here that cannot be confirmed as current.", func(i int) bool { return r.slots[i].failing.Load() })
	gauge("rung_standby_lag_messages", "Journal messages by which this node's slowest copy is behind its owner.", func() (lag int) {
		for slot := range r.slots {
			if c := r.node.Copy(slot); c.Role == pb.Role_ROLE_STANDBY {
				_, claim := r.ownerOf(slot)
				lag = max(lag, int(behind(c, claim)))
			}
		}
		return lag
	})
}
