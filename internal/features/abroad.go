package features

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// MaxPeers bounds the other regions.
	MaxPeers = 31
	// feedTimeout allows for a full answer on a slow link. A dead link is noticed sooner, by keepalive.
	feedTimeout = 30 * time.Second
	// feedPace spaces a follower's requests, so that changes share appends.
	feedPace = 200 * time.Millisecond
)

// Peer is another region, as --peer gives it.
type Peer struct {
	Region    string
	addresses []journal.Address
}

// UnmarshalText reads REGION=ADDR[,ADDR…].
func (p *Peer) UnmarshalText(text []byte) error {
	name, list, ok := strings.Cut(string(text), "=")
	if !ok {
		return fmt.Errorf("%q is not REGION=HOST:PORT[,HOST:PORT…]", text)
	}
	p.Region = strings.TrimSpace(name)
	for one := range strings.SplitSeq(list, ",") {
		address, err := transport.ParseAddress(strings.TrimSpace(one))
		if err != nil {
			return err
		}
		p.addresses = append(p.addresses, address)
	}
	return CheckRegion(p.Region)
}

// CheckRegion refuses a name that another region could not know this one by.
func CheckRegion(name string) error {
	if board.CheckName(name) != nil || strings.ContainsAny(name, "=; ") {
		return fmt.Errorf("a region with peers needs a name of 1 to %d bytes without /, =, ; or spaces, found %q", board.MaxNameBytes, name)
	}
	return nil
}

// foreign is a region that this one follows.
type foreign struct {
	Peer
	conns     []*grpc.ClientConn // by address
	following []atomic.Bool      // by shard
	// accord is this node's last word of its catalog.
	accord atomic.Pointer[accord]
	// fault is why a shard here cannot follow it, if the last one to try could not.
	fault atomic.Pointer[string]
}

// dialPeers connects to nothing yet.
func (r *Region) dialPeers(link *transport.Link) error {
	for _, p := range r.cfg.Peers {
		f := &foreign{Peer: p}
		f.accord.Store(&accord{fault: "it has not answered yet"})
		r.abroad = append(r.abroad, f)
		for _, address := range p.addresses {
			conn, err := link.DialRegion(address)
			if err != nil {
				return err
			}
			f.conns = append(f.conns, conn)
		}
	}
	return nil
}

func (r *Region) hangUp() {
	for _, f := range r.abroad {
		for _, conn := range f.conns {
			_ = conn.Close() // fails only if repeated
		}
	}
}

func (r *Region) foreignNamed(name string) *foreign {
	if i := slices.IndexFunc(r.abroad, func(f *foreign) bool { return f.Region == name }); i >= 0 {
		return r.abroad[i]
	}
	return nil
}

// HasPeers reports that the node follows other regions.
func (r *Region) HasPeers() bool { return len(r.abroad) > 0 }

// checkPeerShards keeps a region from being created with a count that could never be mended. A peer
// that does not answer is no obstacle.
func (r *Region) checkPeerShards(ctx context.Context, l *transport.Link, shards int) error {
	errs := make([]error, len(r.abroad))
	var group sync.WaitGroup
	for i, f := range r.abroad {
		group.Go(func() {
			if g, err := l.Greet(ctx, f.addresses[0]); err == nil && g.Region == f.Region && g.Shards != 0 {
				errs[i] = sameShards(f.Region, int(g.Shards), r.cfg.Region, cmp.Or(shards, journal.DefaultShards))
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func sameShards(region string, shards int, other string, others int) error {
	if shards == others {
		return nil
	}
	return fmt.Errorf("region %s has %d shards, and region %s %d; peers need the same --shards", region, shards, other, others)
}

// caller asks a region about one slot, and moves on to its next node after a failure.
type caller struct {
	*Region
	from     *foreign
	slot     int
	failures int
}

func (c *caller) call(ctx context.Context, req *wire.FeedRequest) (*wire.Feed, error) {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	req.Asker, req.Region, req.Shards, req.Slot = c.cfg.Region, c.from.Region, uint32(c.Shards()), uint32(c.slot)
	i := (c.slot + c.failures) % len(c.from.conns)
	feed, err := wire.NewNodeClient(c.from.conns[i]).Feed(ctx, req)
	switch {
	case err == nil:
		err = feed.Refusal.Err()
	case transport.IsWrongSecret(err):
		err = errors.New("it has another secret; --secret-file must be the same in all regions")
	default:
		err = errors.New(status.Convert(err).Message())
	}
	if err != nil {
		c.failures++
		return nil, fmt.Errorf("%s: %w", c.from.addresses[i].At(0), err)
	}
	return feed, nil
}

// followPeers keeps a follower going for each peer's catalog, and for each of its shards that this
// node owns here.
func (r *Region) followPeers(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	every := 10 * time.Second // only to learn of retired regions
	for _, f := range r.abroad {
		f.following, every = make([]atomic.Bool, r.Shards()), feedPace
		followers.Go(func() { (&catalogFollower{caller: caller{Region: r, from: f, slot: r.catalogSlot()}}).run(ctx) })
	}
	look := func(time.Time) {
		for shard := range r.Shards() {
			if r.node.Replicas.Role(shard) != wire.Role_ROLE_OWNER {
				continue
			}
			r.noteRetired(shard)
			for _, f := range r.abroad {
				if f.following[shard].CompareAndSwap(false, true) {
					followers.Go(func() {
						defer f.following[shard].Store(false)
						(&shardFollower{caller: caller{Region: r, from: f, slot: shard}}).run(ctx)
					})
				}
			}
		}
	}
	look(time.Time{})
	r.env.Every(ctx, every, look)
}

// retired lists the marks of regions whose scores a shard keeps, and that are no longer peers.
func (r *Region) retired(s *board.State) []*stored.RemoteCursor {
	return slices.DeleteFunc(s.Marks(), func(m *stored.RemoteCursor) bool { return r.foreignNamed(m.Region) != nil })
}

func (r *Region) noteRetired(shard int) {
	_ = r.node.Shards.Inspect(shard, func(s *board.State) { // one that cannot be read is no longer owned
		for _, mark := range r.retired(s) {
			r.slots[shard].hear(heard{region: mark.Region, at: time.Unix(0, mark.AsOf), retired: true})
		}
	})
}
