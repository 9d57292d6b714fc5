package regions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/wire"
)

// Network reaches the nodes of other regions. See transport.Link.
type Network interface {
	DialRegion(node transport.Address) (*grpc.ClientConn, error)
	Greet(ctx context.Context, node transport.Address) (*wire.Greeting, error)
}

// Links holds a node's connections to the other regions. It exists before the node has joined its own region.
type Links struct {
	local   string
	network Network
	remotes []*link
	dialed  []*grpc.ClientConn
}

// link is the connections to one remote region, and what has been learned through them.
type link struct {
	RemoteRegion
	// conns has one connection for each address.
	conns       []transport.Conn
	catalogSync atomic.Pointer[catalogSync]
	// shardFault is why the last shard to start following the region could not. It is nil if that one could.
	shardFault atomic.Pointer[string]
}

func newLink(remote RemoteRegion) *link {
	l := &link{RemoteRegion: remote}
	l.catalogSync.Store(&catalogSync{fault: "it has not answered yet"})
	return l
}

// Dial prepares connections, each of which connects when it is first used. local is this region's name. Without
// remote regions, network is not used. Close must follow a success.
func Dial(network Network, local string, remotes []RemoteRegion) (*Links, error) {
	links := &Links{local: local, network: network}
	for _, remote := range remotes {
		l := newLink(remote)
		for _, address := range remote.addresses {
			conn, err := network.DialRegion(address)
			if err != nil {
				links.Close()
				return nil, err
			}
			l.conns = append(l.conns, conn)
			links.dialed = append(links.dialed, conn)
		}
		links.remotes = append(links.remotes, l)
	}
	return links, nil
}

// Close ends the connections.
func (l *Links) Close() {
	for _, conn := range l.dialed {
		_ = conn.Close() // It fails only if it is repeated.
	}
}

// Names lists the remote regions, in the order of --peer.
func (l *Links) Names() []string {
	names := make([]string, len(l.remotes))
	for i, remote := range l.remotes {
		names[i] = remote.Name
	}
	return names
}

// Follows reports that a region is one of the remote ones.
func (l *Links) Follows(region string) bool { return l.find(region) != nil }

func (l *Links) find(region string) *link {
	i := slices.IndexFunc(l.remotes, func(remote *link) bool { return remote.Name == region })
	if i < 0 {
		return nil
	}
	return l.remotes[i]
}

// CheckShards keeps a new region from being created with another shard count than the remote ones, as the count
// can never be changed. A region that does not answer is no obstacle.
func (l *Links) CheckShards(ctx context.Context, shards int) error {
	errs := make([]error, len(l.remotes))
	var greetings sync.WaitGroup
	for i, remote := range l.remotes {
		greetings.Go(func() {
			greeting, err := l.network.Greet(ctx, remote.addresses[0])
			if err == nil && greeting.Region == remote.Name && greeting.Shards != 0 {
				errs[i] = checkSameShards(remote.Name, int(greeting.Shards), l.local, shards)
			}
		})
	}
	greetings.Wait()
	return errors.Join(errs...)
}

func checkSameShards(region string, shards int, otherRegion string, otherShards int) error {
	if shards == otherShards {
		return nil
	}
	return fmt.Errorf("region %s has %d shards, and region %s %d; peers need the same --shards",
		region, shards, otherRegion, otherShards)
}
