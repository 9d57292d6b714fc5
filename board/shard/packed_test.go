package shard

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

func TestPackingBoardsChangesNothingThatCanBeSeen(t *testing.T) {
	const boards, members = 60, 12
	random := rand.New(rand.NewPCG(5, 6))
	r := newRegion(t, 1)
	packing := r.shards[0]
	packing.Boards.packed.keepUnpacked = 2
	define := func(number int) *board.Definition {
		return r.define(&board.Definition{Name: fmt.Sprint(number), Ascending: number%2 == 0})
	}
	var early *Snapshot
	var earlySections [][]byte
	for step := range 3000 {
		def := define(random.IntN(boards))
		switch random.IntN(100) {
		case 0:
			r.remove(def.Name)
		case 1:
			r.change(catalog.Replace{Name: def.Name, With: define(boards + step).Name})
		default:
			event := randomEvent(random, members)
			// A board that has had a hidden member is not packed, so few have the one who is hidden.
			if event.Op == stored.Op_OP_HIDE || event.Op == stored.Op_OP_UNHIDE || random.IntN(200) == 0 {
				event.Member = "rare"
			}
			r.write(def, event)
		}
		if step == 1500 {
			earlySections = save(t, packing)
			early = packing.Snapshot()
		}
	}
	if packed := len(slices.Collect(packing.Boards.packed.all())); packed < boards/10 {
		t.Fatalf("only %d boards are packed", packed)
	}
	if got := sectionsOf(t, early.Save); !slices.EqualFunc(got, earlySections, bytes.Equal) {
		t.Error("a snapshot has changed with the boards")
	}
	early.Close()

	plain := New()
	plain.Boards.packed.keepUnpacked = math.MaxInt
	for _, message := range r.journal[0] {
		must(t, plain.Replay(message))
	}
	if !slices.EqualFunc(save(t, packing), save(t, plain), bytes.Equal) {
		t.Error("the shard that packs its boards differs from one that does not")
	}
	for number := range members {
		holdings := func(s *State) []HeldEntry {
			return slices.SortedFunc(slices.Values(s.Holdings("", fmt.Sprint("m", number)).Entries),
				func(a, b HeldEntry) int { return cmp.Compare(a.Table.Board, b.Table.Board) })
		}
		if got, want := holdings(packing), holdings(plain); len(want) == 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("member %d has %d entries, want %d or others", number, len(got), len(want))
		}
	}
}
