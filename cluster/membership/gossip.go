// Package membership knows which nodes belong to a region, and which of them are alive.
//
// A starting node first greets the journal nodes, and is refused if it does not fit them. It then joins
// their gossip. What gossip says decides only who should own a shard, and never who may write.
package membership

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/wire"
)

// MaxNameBytes bounds a node's name, zone and region, which keeps a node's description under memberlist's 512 bytes.
const MaxNameBytes = 128

const rejoinEvery = time.Second

// Config describes this node.
type Config struct {
	Name, Zone, Region string
	Location           transport.Location
	// Standbys is only compared with the other nodes'. A negative number stands for all.
	Standbys  int
	GossipKey []byte
	Env       env.Env
	Logger    *slog.Logger
}

// Gossip keeps the list of live nodes.
type Gossip struct {
	cfg     Config
	list    *memberlist.Memberlist
	self    atomic.Pointer[wire.NodeInfo]
	joined  atomic.Bool
	changed chan struct{}

	mu    sync.Mutex
	alive map[string]*wire.NodeInfo // by gossip name
	// lastSeen is by place in --join. It has nil for a journal node that gossip has never shown.
	lastSeen []*wire.NodeInfo
}

// NewGossip returns gossip that knows of no node until it is started.
func NewGossip(cfg Config) *Gossip {
	g := &Gossip{
		cfg:      cfg,
		changed:  make(chan struct{}, 1),
		alive:    map[string]*wire.NodeInfo{},
		lastSeen: make([]*wire.NodeInfo, len(cfg.Location.Seats)),
	}
	g.self.Store(&wire.NodeInfo{
		Name:    cfg.Name,
		Zone:    cfg.Zone,
		Address: cfg.Location.Advertised.At(0),
		Seat:    uint32(cfg.Location.Seat),
		Started: cfg.Env.Clock.Now().UnixNano(),
	})
	return g
}

// Self is this node as the others see it. It must not be changed.
func (g *Gossip) Self() *wire.NodeInfo { return g.self.Load() }

// Start takes the gossip port. Stop must follow.
func (g *Gossip) Start() (err error) {
	location := g.cfg.Location
	cfg := memberlist.DefaultLANConfig()
	// Each start is a new member, so a quick restart is noticed, and a new address is no conflict.
	cfg.Name = fmt.Sprint(g.cfg.Name, "/", g.Self().Started)
	cfg.Label = g.cfg.Region
	cfg.SecretKey = g.cfg.GossipKey
	cfg.BindAddr = location.Listen.Host
	cfg.BindPort = location.Advertised.Port + transport.GossipPort
	cfg.AdvertiseAddr = location.Advertised.Host
	cfg.AdvertisePort = cfg.BindPort
	// A killed node is noticed in about 3 s. Its shards move sooner, as it also fails the polls.
	cfg.ProbeInterval = 400 * time.Millisecond
	cfg.ProbeTimeout = 200 * time.Millisecond
	cfg.GossipInterval = 100 * time.Millisecond
	cfg.TCPTimeout = 2 * time.Second
	cfg.SuspicionMaxTimeoutMult = 2
	cfg.Delegate = delegate{g}
	cfg.Events = delegate{g}
	cfg.Logger = slog.NewLogLogger(g.cfg.Logger.Handler(), slog.LevelDebug)
	g.list, err = memberlist.Create(cfg)
	if err != nil {
		return fmt.Errorf("--cluster-listen: %w", err)
	}
	return nil
}

// Stop tells the others that this node is leaving, or they would take it for a crash.
func (g *Gossip) Stop() {
	_ = g.list.Leave(500 * time.Millisecond)
	_ = g.list.Shutdown()
}

// KeepJoined joins the journal nodes that are missing until ctx ends, as a partition does not heal by itself.
func (g *Gossip) KeepJoined(ctx context.Context) {
	g.joinMissing()
	g.joined.Store(true)
	g.cfg.Env.Every(ctx, rejoinEvery, func(time.Time) { g.joinMissing() })
}

func (g *Gossip) joinMissing() {
	var joins sync.WaitGroup
	defer joins.Wait()
	nodes := g.Nodes()
	for i, address := range g.cfg.Location.Seats {
		if !slices.ContainsFunc(nodes, func(node *wire.NodeInfo) bool { return int(node.Seat) == i+1 }) {
			// A node that is down is tried again in the next round.
			joins.Go(func() { _, _ = g.list.Join([]string{address.At(transport.GossipPort)}) })
		}
	}
}

// Joined reports that every journal node has been tried once, so that Nodes is worth going by.
func (g *Gossip) Joined() bool { return g.joined.Load() }

// Changed receives a value after the list of nodes may have changed. It is for one receiver.
func (g *Gossip) Changed() <-chan struct{} { return g.changed }

// Nodes lists the live nodes in no order, this one included. Of a restarted node it lists only the latest start.
func (g *Gossip) Nodes() (nodes []*wire.NodeInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, node := range g.alive {
		if !g.hasSuccessor(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (g *Gossip) hasSuccessor(node *wire.NodeInfo) bool {
	for _, other := range g.alive {
		if other.Started > node.Started && (other.Name == node.Name || other.Address == node.Address) {
			return true
		}
	}
	return false
}

// JournalNodes describes each entry of --join as gossip last showed it, alive or not. One that it
// has never shown is named by its address.
func (g *Gossip) JournalNodes() (nodes []*wire.NodeInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, node := range g.lastSeen {
		if node == nil {
			address := g.cfg.Location.Seats[i].At(0)
			node = &wire.NodeInfo{Name: address, Address: address, Seat: uint32(i + 1)}
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// SetUnfit tells the others whether this node should own shards.
func (g *Gossip) SetUnfit(unfit bool) {
	if g.Self().Unfit == unfit {
		return
	}
	self := proto.CloneOf(g.Self())
	self.Unfit = unfit
	g.self.Store(self)
	_ = g.list.UpdateNode(200 * time.Millisecond) // The change spreads even if this gives up waiting for it.
}

// update takes nil for a node that has gone.
func (g *Gossip) update(gossipName string, node *wire.NodeInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if node == nil {
		delete(g.alive, gossipName)
	} else {
		g.alive[gossipName] = node
		if seat := int(node.Seat); seat > 0 && seat <= len(g.lastSeen) && !g.hasSuccessor(node) {
			g.lastSeen[seat-1] = node
		}
	}
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// delegate receives memberlist's callbacks. They copy what they are given and never block, as
// memberlist holds its lock meanwhile.
type delegate struct{ gossip *Gossip }

func (d delegate) NotifyJoin(node *memberlist.Node)  { d.NotifyUpdate(node) }
func (d delegate) NotifyLeave(node *memberlist.Node) { d.gossip.update(node.Name, nil) }

func (d delegate) NotifyUpdate(node *memberlist.Node) {
	info := new(wire.NodeInfo)
	if proto.Unmarshal(node.Meta, info) == nil && info.Name != "" {
		d.gossip.update(node.Name, info)
	}
}

func (d delegate) NodeMeta(int) []byte {
	meta, _ := proto.Marshal(d.gossip.Self()) // Its texts were checked to be UTF-8.
	return meta
}

func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
