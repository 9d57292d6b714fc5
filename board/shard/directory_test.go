package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// The tables grow past the size up to which the directory lists them, and some shrink again or are dropped.
func TestTheDirectoryFindsExactlyAMembersTables(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	r := newRegion(t, 1)
	var defs []*board.Definition
	for i := range 8 {
		defs = append(defs, r.define(&board.Definition{Name: fmt.Sprint(i), Global: board.Merge(i % 2)}))
	}
	for round := range 12 {
		for i, def := range defs {
			for range 20 << i / 4 {
				event := randomEvent(random, 50<<i)
				r.write(def, event)
			}
		}
		if round == 6 {
			r.remove("3")
			defs[3] = r.define(&board.Definition{Name: "3"})
			r.restart()
		}
	}
	boards := r.shards[0].Boards
	if len(boards.directory.unlisted) == 0 || boards.directory.listings.Len() == 0 {
		t.Fatal("the test has not made both listed and unlisted tables")
	}
	for i := range 500 {
		member := fmt.Sprint("m", i)
		want := map[*table]bool{}
		for _, b := range boards.byIncarnation {
			for held := range b.tables() {
				if _, found := held.get(member); found {
					want[held] = true
				}
			}
		}
		got := boards.tablesOf(member)
		if len(got) != len(want) || slices.ContainsFunc(got, func(found *table) bool { return !want[found] }) {
			t.Fatalf("%s is found in %d tables, and is in %d", member, len(got), len(want))
		}
	}
}

func TestTwoMembersWithOneHashAreBothFound(t *testing.T) {
	seen := map[uint64]string{}
	var first, second string
	for i := 0; first == ""; i++ {
		second = strconv.Itoa(i)
		first = seen[listingOf(second, 0)]
		seen[listingOf(second, 0)] = second
	}
	r := newRegion(t, 1)
	r.write(plain, add(first), add(second), &stored.Event{Member: first, Op: stored.Op_OP_DELETE})
	r.write(nil, &stored.Event{Member: second, Op: stored.Op_OP_HIDE})
	if entries := r.entries(board.Table{Def: plain}); len(entries) != 0 {
		t.Errorf("after a deletion and a hide, the board has %v", entries)
	}
}

// BenchmarkFortyBansEnd measures for how long a shard keeps its readers waiting when 40 bans end together. The one
// shard holds 160,000 boards, and each banned member is on 20 of them.
func BenchmarkFortyBansEnd(b *testing.B) {
	const boards, members, bans = 160_000, 8000, 40
	r := newRegion(b, 1)
	for i := range boards {
		r.write(&board.Definition{Incarnation: board.Incarnation(i + 1), Version: 1}, add(fmt.Sprint("m", i%members)))
	}
	for b.Loop() {
		b.StopTimer()
		for i := range bans {
			until := r.now.Add(time.Minute).UnixNano()
			r.write(nil, &stored.Event{Member: fmt.Sprint("m", i), Op: stored.Op_OP_HIDE, Until: &until})
		}
		b.StartTimer()
		r.pass(time.Hour)
	}
	if ranked := r.entries(board.Table{Def: &board.Definition{Incarnation: 1}}); len(ranked) != 1 {
		b.Errorf("after its member's ban, a board has %v", ranked)
	}
}
