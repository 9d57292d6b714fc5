// Package placement decides which nodes should hold each shard, and moves this node towards that.
//
// A plan is a pure function of the live nodes, so nodes that agree on those agree on it. They need not
// agree: two nodes may both believe that they own a shard, and the journal lets only one of them write.
package placement

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/wire"
)

// AllStandbys has every node stand by for every shard that it does not own.
const AllStandbys = -1

const virtualNodes = 64

// assignment gives each slot's holders by name, the owner first.
type assignment [][]string

// bySeniority puts the journal nodes first, and the others in the order in which they came.
func bySeniority(a, b *wire.NodeInfo) int {
	// Seat 0 wraps round to the greatest number.
	return cmp.Or(cmp.Compare(a.Seat-1, b.Seat-1), cmp.Compare(a.Started, b.Started), strings.Compare(a.Name, b.Name))
}

// assign needs at least one node. The last slot is the catalog, which every node holds.
func assign(nodes []*wire.NodeInfo, shards, standbys int) assignment {
	nodes = slices.SortedFunc(slices.Values(nodes), bySeniority)
	if standbys == AllStandbys || standbys >= len(nodes) {
		standbys = len(nodes) - 1
	}
	distances := ringDistances(nodes, shards)
	picker := standbyPicker{
		nodes:     nodes,
		distances: distances,
		load:      make([]int, len(nodes)),
		fairLoad:  (shards*standbys + len(nodes) - 1) / len(nodes),
	}
	result := make(assignment, shards+1)
	for shard, owner := range pickOwners(distances, shards) {
		holders := []int{owner}
		for range standbys {
			holders = append(holders, picker.pick(shard, holders))
		}
		for _, holder := range holders {
			result[shard] = append(result[shard], nodes[holder].Name)
		}
	}
	for _, node := range nodes {
		result[shards] = append(result[shards], node.Name)
	}
	return result
}

// ringDistances has, by node and shard, how far it is round the ring from the shard to the node's next virtual node.
func ringDistances(nodes []*wire.NodeInfo, shards int) [][]uint64 {
	distances := make([][]uint64, len(nodes))
	for i, node := range nodes {
		points := make([]uint64, virtualNodes)
		for seed := range points {
			points[seed] = xxh3.HashStringSeed(node.Name, uint64(seed))
		}
		slices.Sort(points)
		for shard := range shards {
			shardPoint := xxh3.HashString(strconv.Itoa(shard))
			next, _ := slices.BinarySearch(points, shardPoint)
			distances[i] = append(distances[i], points[next%virtualNodes]-shardPoint)
		}
	}
	return distances
}

// pickOwners gives each shard an owner. The nodes join one by one, and each takes its share from those
// that own most, choosing the shards nearest to it on the ring. So owners differ by one shard at most and
// a newcomer moves only its share, where a ring with a load cap would pass overflow from node to node.
func pickOwners(distances [][]uint64, shards int) []int {
	owners := make([]int, shards)
	load := make([]int, len(distances))
	load[0] = shards
	for newcomer := 1; newcomer < len(distances); newcomer++ {
		distance := distances[newcomer]
		for range shards / (newcomer + 1) {
			greatestLoad := slices.Max(load[:newcomer])
			nearest := -1
			for shard, owner := range owners {
				canGive := owner != newcomer && load[owner] == greatestLoad
				if canGive && (nearest < 0 || distance[shard] < distance[nearest]) {
					nearest = shard
				}
			}
			load[owners[nearest]]--
			owners[nearest] = newcomer
			load[newcomer]++
		}
	}
	return owners
}

// standbyPicker knows nodes by their index.
type standbyPicker struct {
	nodes     []*wire.NodeInfo
	distances [][]uint64
	load      []int // how many shards each node stands by for
	fairLoad  int
}

// pick prefers the zone with the fewest of the shard's holders, then a node within its fair load, and then
// the nearest on the ring.
func (p *standbyPicker) pick(shard int, holders []int) int {
	best := -1
	var bestCost []uint64
	for i, node := range p.nodes {
		if slices.Contains(holders, i) {
			continue
		}
		var inSameZone uint64
		for _, holder := range holders {
			if p.nodes[holder].Zone == node.Zone {
				inSameZone++
			}
		}
		overload := uint64(max(p.load[i]+1-p.fairLoad, 0))
		cost := []uint64{inSameZone, overload, p.distances[i][shard]}
		if best < 0 || slices.Compare(cost, bestCost) < 0 {
			best, bestCost = i, cost
		}
	}
	p.load[best]++
	return best
}
