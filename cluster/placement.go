package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/wire"
)

const virtualNodes = 64

// placement gives each slot's holders by name, the owner first. It is a pure function of the
// members, so nodes that agree on those agree on it.
type placement [][]string

// ring has each member's distance from each shard: how far round it is to their next virtual node.
func ring(members []*wire.NodeInfo, shards int) [][]uint64 {
	distances := make([][]uint64, len(members))
	for i, m := range members {
		points := make([]uint64, virtualNodes)
		for v := range points {
			points[v] = xxh3.HashStringSeed(m.Name, uint64(v))
		}
		slices.Sort(points)
		for shard := range shards {
			at := xxh3.HashString(strconv.Itoa(shard))
			next, _ := slices.BinarySearch(points, at)
			distances[i] = append(distances[i], points[next%virtualNodes]-at)
		}
	}
	return distances
}

// seniority puts the journal nodes first, and the others in the order in which they came.
func seniority(a, b *wire.NodeInfo) int {
	return cmp.Or(cmp.Compare(a.Seat-1, b.Seat-1), cmp.Compare(a.Started, b.Started), strings.Compare(a.Name, b.Name)) // seat 0 wraps
}

// place needs at least one member. The last slot is the catalog, which every node holds.
func place(members []*wire.NodeInfo, shards, standbys int) placement {
	members = slices.SortedFunc(slices.Values(members), seniority)
	distances := ring(members, shards)
	owners := deal(distances, shards)
	if standbys == AllStandbys || standbys >= len(members) {
		standbys = len(members) - 1
	}
	held, fair := make([]int, len(members)), (shards*standbys+len(members)-1)/len(members)
	p := make(placement, shards+1)
	for shard, owner := range owners {
		holders := []int{owner}
		for len(holders) <= standbys {
			// The nearest on the ring, of those in the least used zone, of those with room.
			best, bestCost := -1, [3]uint64{}
			for i, m := range members {
				cost := [3]uint64{0, uint64(max(held[i]+1-fair, 0)), distances[i][shard]}
				for _, h := range holders {
					if members[h].Zone == m.Zone {
						cost[0]++
					}
				}
				if !slices.Contains(holders, i) && (best < 0 || slices.Compare(cost[:], bestCost[:]) < 0) {
					best, bestCost = i, cost
				}
			}
			holders, held[best] = append(holders, best), held[best]+1
		}
		for _, h := range holders {
			p[shard] = append(p[shard], members[h].Name)
		}
	}
	for _, m := range members {
		p[shards] = append(p[shards], m.Name)
	}
	return p
}

// deal gives each shard an owner. The members join one by one, and each takes its share from those
// that own most, choosing the shards nearest to it on the ring. So owners differ by one at most and
// a newcomer moves only its share, where a ring with a load cap would pass overflow from node to node.
func deal(distances [][]uint64, shards int) []int {
	owners, load := make([]int, shards), make([]int, len(distances))
	load[0] = shards
	for newcomer := 1; newcomer < len(distances); newcomer++ {
		for range shards / (newcomer + 1) {
			most, nearest := slices.Max(load[:newcomer]), -1
			for shard, owner := range owners {
				if owner != newcomer && load[owner] == most && (nearest < 0 || distances[newcomer][shard] < distances[newcomer][nearest]) {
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
