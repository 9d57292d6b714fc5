package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/internal/wire"
)

// gossip knows which nodes are alive.
type gossip struct {
	net  *network
	list *memberlist.Memberlist

	mu    sync.Mutex
	alive map[string]*wire.NodeInfo // by gossip name
}

func (g *gossip) start() (err error) {
	n, self := g.net, g.net.self.Load()
	cfg := memberlist.DefaultLANConfig()
	// Each start is a new member, so a quick restart is noticed, and a new address is no conflict.
	cfg.Name, cfg.Label, cfg.SecretKey = fmt.Sprint(self.Name, "/", self.Started), n.cfg.Region, n.creds.gossipKey
	cfg.BindAddr, cfg.BindPort = n.cfg.Journal.Cluster.Listen.Host, n.advertised.Port+gossipPort
	cfg.AdvertiseAddr, cfg.AdvertisePort = n.advertised.Host, cfg.BindPort
	// A killed node is noticed in about 3 s, which is less than the journal takes to elect.
	cfg.ProbeInterval, cfg.ProbeTimeout, cfg.GossipInterval = 400*time.Millisecond, 200*time.Millisecond, 100*time.Millisecond
	cfg.TCPTimeout, cfg.SuspicionMaxTimeoutMult = 2*time.Second, 2
	cfg.Delegate, cfg.Events, cfg.Logger = g, g, slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug)
	if g.list, err = memberlist.Create(cfg); err != nil {
		return fmt.Errorf("--cluster-listen: %w", err)
	}
	return nil
}

// rejoin keeps joining the journal nodes that are missing, as a partition does not heal by itself.
func (g *gossip) rejoin(ctx context.Context) {
	join := func(time.Time) {
		var joins sync.WaitGroup
		defer joins.Wait()
		members := g.members()
		for i, address := range g.net.cfg.Join {
			if !slices.ContainsFunc(members, func(m *wire.NodeInfo) bool { return int(m.Seat) == i+1 }) {
				joins.Go(func() { _, _ = g.list.Join([]string{address}) }) // it is down; try again later
			}
		}
	}
	join(time.Time{})
	g.net.joined.Store(true)
	actors.Every(ctx, time.Second, join)
}

// announce spreads a change to this node's description. If it is slow, it spreads all the same.
func (g *gossip) announce() { _ = g.list.UpdateNode(200 * time.Millisecond) }

func (g *gossip) stop() {
	_ = g.list.Leave(500 * time.Millisecond) // otherwise the others take it for a crash
	_ = g.list.Shutdown()
}

// members lists the live nodes, this one included. Of a restarted node it lists only the latest.
func (g *gossip) members() []*wire.NodeInfo {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := slices.Collect(maps.Values(g.alive))
	return slices.DeleteFunc(slices.Clone(all), func(m *wire.NodeInfo) bool {
		return slices.ContainsFunc(all, func(o *wire.NodeInfo) bool {
			return o.Started > m.Started && (o.Name == m.Name || o.Address == m.Address)
		})
	})
}

// The callbacks copy what they are given and never block: memberlist holds its lock meanwhile.

func (g *gossip) NotifyJoin(node *memberlist.Node) { g.NotifyUpdate(node) }

func (g *gossip) NotifyUpdate(node *memberlist.Node) {
	if m := new(wire.NodeInfo); proto.Unmarshal(node.Meta, m) == nil && m.Name != "" {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.alive[node.Name] = m
		g.net.poke()
	}
}

func (g *gossip) NotifyLeave(node *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.alive, node.Name)
	g.net.poke()
}

// NodeMeta stays under memberlist's 512 bytes, as names and zones are at most MaxNameBytes.
func (g *gossip) NodeMeta(int) []byte {
	meta, _ := proto.Marshal(g.net.self.Load()) // its texts were checked
	return meta
}

func (*gossip) NotifyMsg([]byte)                {}
func (*gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (*gossip) LocalState(bool) []byte          { return nil }
func (*gossip) MergeRemoteState([]byte, bool)   {}

// MaxNameBytes bounds a node's name, zone and region.
const MaxNameBytes = 128
