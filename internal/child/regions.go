package child

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/internal/env"
)

// MultiRegionConfig describes some regions on loopback.
type MultiRegionConfig struct {
	// Program is the path of rungd.
	Program string
	// Dir gets a subdirectory for each region.
	Dir     string
	Regions []RegionSpec
	// LinkDelay is added to each direction of each link.
	LinkDelay time.Duration
	// Args are given to every node.
	Args []string
}

// RegionSpec names a region, and says whether it has 1 node or 3.
type RegionSpec struct {
	Name  string
	Nodes int
}

// MultiRegion is some regions on loopback, whose links pass through relays.
type MultiRegion struct {
	Regions []*Region
	// LinkBytes counts the bytes that have crossed the links.
	LinkBytes atomic.Int64

	relays     sync.WaitGroup
	stopRelays context.CancelFunc
}

// Region is one cluster of a MultiRegion.
type Region struct {
	*Cluster
	Name string
	// Partitioned holds up all traffic between this region and the others while it is true.
	Partitioned atomic.Bool

	commonArgs []string
	// peerFlags has the value of --peer for each other region.
	peerFlags map[string]string
}

// ConnectRegions makes every region a peer of every other, and starts the relays between them. It starts no node.
// The caller must call Close.
func ConnectRegions(cfg MultiRegionConfig) (*MultiRegion, error) {
	m := new(MultiRegion)
	secret := rand.Text()
	for _, spec := range cfg.Regions {
		region, err := newRegion(cfg, spec, secret)
		if err != nil {
			return nil, err
		}
		m.Regions = append(m.Regions, region)
	}
	ctx, stop := context.WithCancel(context.Background())
	m.stopRelays = stop
	for _, from := range m.Regions {
		for _, to := range m.Regions {
			if to == from {
				continue
			}
			if err := m.link(ctx, from, to, cfg.LinkDelay); err != nil {
				m.Close()
				return nil, err
			}
		}
		from.SetPeers(slices.Sorted(maps.Keys(from.peerFlags))...)
	}
	return m, nil
}

func newRegion(cfg MultiRegionConfig, spec RegionSpec, secret string) (*Region, error) {
	hosts, err := LoopbackHosts(spec.Nodes)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cfg.Dir, spec.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	cluster := &Cluster{Program: cfg.Program, Dir: dir, Hosts: hosts, Nodes: make([]*Node, len(hosts))}
	region := &Region{Cluster: cluster, Name: spec.Name, commonArgs: cfg.Args, peerFlags: map[string]string{}}
	return region, cluster.writeSecret(secret)
}

// link starts a relay through which one region reaches each node of another.
func (m *MultiRegion) link(ctx context.Context, from, to *Region, delay time.Duration) error {
	var addresses []string
	for _, host := range to.Hosts {
		listener, err := listenOnLoopback()
		if err != nil {
			return err
		}
		r := &relay{
			env:         env.System(),
			destination: host.address(callsOffset),
			delay:       delay,
			isCut:       func() bool { return from.Partitioned.Load() || to.Partitioned.Load() },
			forwarded:   &m.LinkBytes,
		}
		m.relays.Go(func() { r.serve(ctx, listener) })
		// --peer takes a cluster address, from which the node works out the port that it calls.
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", portOf(listener)-callsOffset+clusterOffset))
	}
	from.peerFlags[to.Name] = to.Name + "=" + strings.Join(addresses, ",")
	return nil
}

// Close kills the nodes, and returns when the relays have ended.
func (m *MultiRegion) Close() {
	for _, r := range m.Regions {
		r.Kill()
	}
	m.stopRelays()
	m.relays.Wait()
}

// SetPeers says which peers the region has when its nodes are next started. It resets Args.
func (r *Region) SetPeers(names ...string) {
	r.Args = append(slices.Clone(r.commonArgs), "--region", r.Name)
	for _, name := range names {
		r.Args = append(r.Args, "--peer", r.peerFlags[name])
	}
}

// StartRegions starts every node of some regions, and returns when they are ready.
func StartRegions(ctx context.Context, regions ...*Region) error {
	var group errgroup.Group
	for _, r := range regions {
		group.Go(func() error { return r.StartFirst(ctx, len(r.Hosts)) })
	}
	return group.Wait()
}
