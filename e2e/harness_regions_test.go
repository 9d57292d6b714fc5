package e2e

import (
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// region is a cluster on loopback. Faults under load are not tested here, but by the drills of rung-load.
type region struct {
	*child.Cluster
	t *testing.T
}

// startRegion prepares some hosts, and starts nodes on the first of them.
func startRegion(t *testing.T, hosts, nodes int, args ...string) region {
	loopback, err := child.LoopbackHosts(hosts)
	must(t, err)
	return startRegionOn(t, loopback, nodes, args...)
}

func startRegionOn(t *testing.T, hosts []child.Host, nodes int, args ...string) region {
	cluster, err := child.NewCluster(program("rungd"), t.TempDir(), hosts, args...)
	must(t, err)
	t.Cleanup(func() {
		cluster.Kill()
		for _, n := range cluster.Nodes {
			if n != nil {
				checkLog(t, n.Log())
			}
		}
	})
	must(t, cluster.StartFirst(boundedContext(t), nodes))
	return region{cluster, t}
}

func (r region) node(i int) *node {
	return &node{Node: r.Nodes[i], t: r.t, client: connect(r.t, client.Config{URL: r.URL(i), RetryFor: waitLimit})}
}

// peerRegion is a region of one node that has other regions as peers.
type peerRegion struct {
	*node
	region *child.Region
}

// newThreeRegions prepares three regions that are peers of each other, and starts none.
func newThreeRegions(t *testing.T, args ...string) (eu, us, cn *peerRegion) {
	connected, err := child.ConnectRegions(child.MultiRegionConfig{
		Program: program("rungd"),
		Dir:     t.TempDir(),
		Regions: []child.RegionSpec{{Name: "eu", Nodes: 1}, {Name: "us", Nodes: 1}, {Name: "cn", Nodes: 1}},
		Args:    append(args, "--shards", "2"),
	})
	must(t, err)
	var regions []*peerRegion
	for _, r := range connected.Regions {
		n := &node{t: t, client: connect(t, client.Config{URL: r.URL(0), RetryFor: waitLimit})}
		regions = append(regions, &peerRegion{node: n, region: r})
	}
	t.Cleanup(func() {
		connected.Close()
		for _, r := range regions {
			if r.Node != nil {
				checkLog(t, r.Log())
			}
		}
	})
	return regions[0], regions[1], regions[2]
}

// restartRegions starts some regions, after killing those of them that run.
func restartRegions(regions ...*peerRegion) {
	for _, s := range regions {
		s.t.Helper()
		if s.Node != nil {
			s.Kill()
			checkLog(s.t, s.Log())
		}
		must(s.t, child.StartRegions(boundedContext(s.t), s.region))
		s.Node = s.region.Nodes[0]
	}
}

func awaitAnswerInAll(path, want string, regions ...*peerRegion) {
	for _, s := range regions {
		s.t.Helper()
		s.awaitAnswer(path, want)
	}
}
