package routing

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/entry"
)

const (
	pollEvery   = 250 * time.Millisecond
	pollTimeout = time.Second
	// silentAfter is how long a node may go on failing polls before it loses its shards. It allows for one more poll,
	// as the first may have timed out only because this node itself was paused.
	silentAfter = 300 * time.Millisecond
	// minPollGap bounds the rate of polls, however many callers ask for one.
	minPollGap = 20 * time.Millisecond
)

// Replicas is what routing needs of this node's own copies.
type Replicas interface {
	Role(slot int) wire.Role
	Copy(slot int) *wire.Copy
	Applied(slot int) uint64
	Await(ctx context.Context, slot int, sequence uint64) error
}

// Journal is what routing needs of the region's log. journal.Store describes the methods.
type Journal interface {
	Confirm(ctx context.Context) error
	Head(slot int) entry.Head
}

// Config is what all of routing needs.
type Config struct {
	// SlotNames has each shard's name for messages, and then the catalog's.
	SlotNames []string
	Self      func() *wire.NodeInfo
	Replicas  Replicas
	Journal   Journal
	Services  *transport.Services
	// Dial and Abandon are nil in a region of one node. transport.Link describes them.
	Dial    func(transport.Address) transport.Conn
	Abandon func(transport.Address)
	Clock   *clock.Clock
	Env     env.Env
	Logger  *slog.Logger
}

// LagExchange rides on the polls: each shard's owner tells the other nodes how far it lags behind other regions.
type LagExchange interface {
	// DescribeLags is called before the copy's sequence is read, so that the sequence covers what it returns.
	DescribeLags(shard int) []*wire.ReplicationLag
	// LearnLags takes an owner's copy, which was asked for at some time.
	LearnLags(shard int, owners *wire.Copy, asked time.Time)
}

// Directory knows which nodes there are and what each of them holds, by polling them.
type Directory struct {
	cfg   *Config
	self  *self
	peers atomic.Pointer[[]*peer] // replaced, never changed
	polls sync.WaitGroup
	lags  LagExchange // may be nil
}

// NewDirectory returns a directory that knows only this node, and registers its service.
func NewDirectory(cfg Config) *Directory {
	d := &Directory{cfg: &cfg, self: &self{cfg: &cfg, conn: cfg.Services.Local()}}
	d.peers.Store(new([]*peer))
	wire.RegisterDirectoryServer(cfg.Services, directoryServer{d})
	return d
}

// SetLagExchange must come before the node serves calls.
func (d *Directory) SetLagExchange(lags LagExchange) { d.lags = lags }

// Alone reports that the region has one node, and can have no more.
func (d *Directory) Alone() bool { return d.cfg.Dial == nil }

// Shards is the region's shard count.
func (d *Directory) Shards() int { return len(d.cfg.SlotNames) - 1 }

// Slots counts the shards and the catalog.
func (d *Directory) Slots() int { return len(d.cfg.SlotNames) }

// CatalogSlot is the last slot.
func (d *Directory) CatalogSlot() int { return d.Shards() }

// SlotName is for messages.
func (d *Directory) SlotName(slot int) string { return d.cfg.SlotNames[slot] }

// Self is this node.
func (d *Directory) Self() Node { return d.self }

// Nodes lists this node, and then the others whether or not they answer.
func (d *Directory) Nodes() []Node {
	nodes := []Node{d.self}
	for _, p := range *d.peers.Load() {
		nodes = append(nodes, p)
	}
	return nodes
}

// AllPolled reports that every node has been asked what it holds at least once.
func (d *Directory) AllPolled() bool {
	return !slices.ContainsFunc(*d.peers.Load(), func(p *peer) bool { return !p.polled.Load() })
}

// Owns reports that this node believes itself to be a slot's owner.
func (d *Directory) Owns(slot int) bool { return d.cfg.Replicas.Role(slot) == wire.Role_ROLE_OWNER }

// OwnerOf returns the reachable node with the latest claim to a slot, and its copy. Both are nil if there is none.
func (d *Directory) OwnerOf(slot int) (owner Node, claim *wire.Copy) {
	if d.Owns(slot) {
		owner = d.self
		claim = d.self.Copy(slot)
	}
	for _, p := range *d.peers.Load() {
		held := p.Copy(slot)
		if held.GetRole() == wire.Role_ROLE_OWNER && (claim == nil || held.Since > claim.Since) {
			owner, claim = p, held
		}
	}
	return owner, claim
}

// HolderOf returns a node to read a slot from: this one, the owner or a standby, in that order. It may return nil.
func (d *Directory) HolderOf(slot int) Node {
	if d.cfg.Replicas.Role(slot) != wire.Role_ROLE_ABSENT {
		return d.self
	}
	if owner, _ := d.OwnerOf(slot); owner != nil {
		return owner
	}
	for _, p := range *d.peers.Load() {
		if Holds(p, slot) {
			return p
		}
	}
	return nil
}

// NoOwner is the refusal for a slot for which OwnerOf finds nobody.
func (d *Directory) NoOwner(slot int) *problem.Error {
	if d.Alone() {
		return unavailable("%s", d.self.Copy(slot).Fault)
	}
	return unavailable("%s has no owner that this node can reach", d.SlotName(slot))
}

// Refresh has the other nodes polled now, after one turned out not to hold what it was thought to.
func (d *Directory) Refresh() {
	for _, p := range *d.peers.Load() {
		select {
		case p.pollNow <- struct{}{}:
		default:
		}
	}
}

// Track polls the nodes that gossip lists, until ctx ends. It drops a node only when that has also
// stopped answering. Only one goroutine may call it, and that must call Wait at the end.
func (d *Directory) Track(ctx context.Context, listed []*wire.NodeInfo) {
	var peers []*peer
	for _, p := range *d.peers.Load() {
		isListed := slices.ContainsFunc(
			listed, func(info *wire.NodeInfo) bool { return info.Address == p.Info().Address })
		if d.isSilent(p) {
			d.cfg.Abandon(p.address)
		}
		if isListed || !p.isDown() {
			peers = append(peers, p)
			continue
		}
		d.cfg.Logger.Info("a node has gone", "node", p.Info().Name)
		p.stopPolling()
	}
	for _, info := range listed {
		address, err := transport.ParseAddress(info.Address)
		if err != nil || info.Address == d.self.Info().Address {
			continue
		}
		known := slices.IndexFunc(peers, func(p *peer) bool { return p.Info().Address == info.Address })
		if known >= 0 {
			peers[known].info.Store(info)
			continue
		}
		d.cfg.Logger.Info("a node has joined", "node", info.Name)
		polling, stop := context.WithCancel(ctx)
		p := &peer{address: address, link: d.cfg.Dial(address), pollNow: make(chan struct{}, 1), stopPolling: stop}
		p.info.Store(info)
		peers = append(peers, p)
		d.polls.Go(func() { d.keepPolling(polling, p) })
	}
	d.peers.Store(&peers)
}

// WithoutSilent leaves those out of some nodes that have stopped answering, whatever gossip says of them.
func (d *Directory) WithoutSilent(listed []*wire.NodeInfo) []*wire.NodeInfo {
	return slices.DeleteFunc(slices.Clone(listed), func(info *wire.NodeInfo) bool {
		return slices.ContainsFunc(*d.peers.Load(), func(p *peer) bool {
			return p.Info().Address == info.Address && d.isSilent(p)
		})
	})
}

func (d *Directory) isSilent(p *peer) bool {
	since := p.failingSince.Load()
	return since != nil && d.cfg.Env.Clock.Since(*since) >= silentAfter
}

// Wait returns when the polls have ended with Track's context.
func (d *Directory) Wait() { d.polls.Wait() }

func (d *Directory) keepPolling(ctx context.Context, p *peer) {
	for {
		d.poll(ctx, p)
		if !d.cfg.Env.Sleep(ctx, minPollGap) {
			return
		}
		pause := pollEvery
		if !p.Answers() {
			pause = silentAfter / 4
		}
		select {
		case <-p.pollNow:
		case <-d.cfg.Env.Clock.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (d *Directory) poll(ctx context.Context, p *peer) {
	defer p.polled.Store(true)
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	asked := d.cfg.Env.Clock.Now()
	clockWhenAsked := d.cfg.Clock.Read()
	report, err := wire.NewDirectoryClient(p.link).Poll(ctx, new(wire.Empty))
	if err != nil || len(report.Copies) != d.Slots() {
		p.report.Store(nil)
		p.failingSince.CompareAndSwap(nil, new(d.cfg.Env.Clock.Now()))
		return
	}
	p.failingSince.Store(nil)
	if seat := int(p.Info().Seat); seat > 0 {
		d.cfg.Clock.Observe(seat, time.Unix(0, report.Time), clockWhenAsked)
	}
	p.clockOffset.Store(report.Time - d.cfg.Clock.Now().UnixNano())
	p.report.Store(report)
	for slot, held := range report.Copies[:d.Shards()] {
		if d.lags == nil || len(held.Lags) == 0 {
			continue
		}
		if _, claim := d.OwnerOf(slot); claim == held {
			d.lags.LearnLags(slot, held, asked)
		}
	}
}

// directoryServer implements wire.DirectoryServer.
type directoryServer struct{ directory *Directory }

func (s directoryServer) Poll(context.Context, *wire.Empty) (*wire.NodeReport, error) {
	d := s.directory
	report := &wire.NodeReport{Time: d.cfg.Clock.Read().Wall.UnixNano()}
	for slot := range d.Slots() {
		var lags []*wire.ReplicationLag
		if d.lags != nil && slot != d.CatalogSlot() {
			lags = d.lags.DescribeLags(slot)
		}
		held := d.self.Copy(slot)
		held.Lags = lags
		report.Copies = append(report.Copies, held)
	}
	return report, nil
}
