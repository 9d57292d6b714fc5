package child

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// World is some regions on loopback, whose links pass through relays.
type World struct {
	Regions []*Region
	// Bytes counts what has crossed the links.
	Bytes atomic.Int64
	stop  context.CancelFunc
}

// Region is a cluster in a World.
type Region struct {
	*Cluster
	Region string
	// Cut stops all that goes between it and the other regions.
	Cut atomic.Bool

	args  []string
	peers map[string]string // region → --peer
}

// Layout names a region, and says whether it has 1 node or 3.
type Layout struct {
	Region string
	Nodes  int
}

// NewWorld makes every region a peer of every other, with a delay each way, and starts no node.
func NewWorld(program, dir string, delay time.Duration, layout []Layout, args ...string) (*World, error) {
	nodes := 0
	for _, l := range layout {
		nodes += l.Nodes
	}
	hosts, err := LoopbackHosts(nodes)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w, secret := &World{stop: stop}, []byte(rand.Text())
	for _, l := range layout {
		c := &Cluster{Program: program, Dir: filepath.Join(dir, l.Region), Hosts: hosts[:l.Nodes], Nodes: make([]*Node, l.Nodes)}
		w.Regions, hosts = append(w.Regions, &Region{Cluster: c, Region: l.Region, args: args, peers: map[string]string{}}), hosts[l.Nodes:]
		err = errors.Join(err, os.MkdirAll(c.Dir, 0o700), os.WriteFile(filepath.Join(c.Dir, "secret"), secret, 0o600))
	}
	for _, r := range w.Regions {
		for _, other := range w.Regions {
			if other != r && err == nil {
				err = w.link(ctx, r, other, delay)
			}
		}
		r.Follow(slices.Sorted(maps.Keys(r.peers))...)
	}
	if err != nil {
		stop()
	}
	return w, err
}

func (w *World) link(ctx context.Context, from, to *Region, delay time.Duration) error {
	var addresses []string
	for _, h := range to.Hosts {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return err
		}
		go (&relay{listener, h.at(2), delay, func() bool { return from.Cut.Load() || to.Cut.Load() }, &w.Bytes}).serve(ctx)
		// Regions use only the port after the cluster address.
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", netip.MustParseAddrPort(listener.Addr().String()).Port()-1))
	}
	from.peers[to.Region] = to.Region + "=" + strings.Join(addresses, ",")
	return nil
}

// Follow says which peers the region has when its nodes are next started.
func (r *Region) Follow(regions ...string) {
	r.Args = append(slices.Clone(r.args), "--region", r.Region)
	for _, name := range regions {
		r.Args = append(r.Args, "--peer", r.peers[name])
	}
}

// StartAll starts every node of some regions, and returns when they are ready.
func StartAll(ctx context.Context, regions ...*Region) error {
	var group errgroup.Group
	for _, r := range regions {
		group.Go(func() error { return r.Start(ctx, []int{0, 1, 2}[:len(r.Hosts)]...) })
	}
	return group.Wait()
}

// Close kills the nodes and ends the relays.
func (w *World) Close() {
	for _, r := range w.Regions {
		r.Kill()
	}
	w.stop()
}
