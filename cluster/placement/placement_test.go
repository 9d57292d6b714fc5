package placement

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/rungdb/rung/internal/wire"
)

func someNodes(n int) (nodes []*wire.NodeInfo) {
	for i := range n {
		m := &wire.NodeInfo{Name: fmt.Sprint("node-", i), Zone: fmt.Sprint("zone-", i%3), Started: int64(i)}
		if i < 3 {
			m.Seat = uint32(i + 1)
			m.Started = int64(100 - i)
		}
		nodes = append(nodes, m)
	}
	return nodes
}

func moves(before, after assignment) (n int) {
	for shard := range len(before) - 1 {
		if before[shard][0] != after[shard][0] {
			n++
		}
	}
	return n
}

func TestOwnersAreBalancedAndANewcomerMovesOnlyItsShare(t *testing.T) {
	for _, shards := range []int{1, 16, 100, 1024} {
		for n := 2; n <= 20; n++ {
			nodes := someNodes(n)
			p := assign(nodes, shards, 0)
			owned := map[string]int{}
			for _, m := range nodes {
				owned[m.Name] = 0
			}
			for _, holders := range p[:shards] {
				owned[holders[0]]++
			}
			if counts := slices.Sorted(maps.Values(owned)); counts[n-1]-counts[0] > 1 {
				t.Errorf("%d nodes own %v", n, counts)
			}
			if got := moves(assign(nodes[:n-1], shards, 0), p); got != shards/n {
				t.Errorf("node %d moved %d of %d shards", n, got, shards)
			}
			slices.Reverse(nodes)
			if !reflect.DeepEqual(assign(nodes, shards, 0), p) {
				t.Errorf("the placement of %d nodes depends on their order", n)
			}
		}
	}
}

func TestCopiesAreSpreadOverZonesAndNodes(t *testing.T) {
	const shards = 64
	nodes := someNodes(6)
	zone := map[string]string{}
	for _, m := range nodes {
		zone[m.Name] = m.Zone
	}
	for _, standbys := range []int{1, 2} {
		held := map[string]int{}
		for shard, holders := range assign(nodes, shards, standbys)[:shards] {
			zones := map[string]bool{}
			for _, name := range holders {
				zones[zone[name]] = true
				held[name]++
			}
			if len(zones) != standbys+1 {
				t.Errorf("shard %d is on %v, in %d zones", shard, holders, len(zones))
			}
		}
		most := slices.Max(slices.Collect(maps.Values(held)))
		even := shards * (standbys + 1) / len(nodes)
		if most > even+3 {
			t.Errorf("with %d standbys the nodes hold %v", standbys, held)
		}
	}
	for slot, holders := range assign(nodes, shards, AllStandbys) {
		if len(holders) != len(nodes) {
			t.Errorf("by default slot %d is only on %v", slot, holders)
		}
	}
}
