package shard

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

func TestAGlobalTableThatIsRebuiltBetweenWritesEndsAsOneRebuiltAtOnce(t *testing.T) {
	const members = 1500
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 17))
		r := newRegion(t, 1)
		boards := r.shards[0].Boards
		disturb := func(def *board.Definition, events int) {
			ops := []stored.Op{
				stored.Op_OP_ADD, stored.Op_OP_ADD, stored.Op_OP_ADD, stored.Op_OP_BEST, stored.Op_OP_DELETE,
				stored.Op_OP_HIDE, stored.Op_OP_UNHIDE,
			}
			for range events {
				event := &stored.Event{
					Member: fmt.Sprint("m", random.IntN(members)), Op: ops[random.IntN(len(ops))],
					Operand: random.Int64N(200) - 100,
				}
				if event.Op == stored.Op_OP_BEST {
					event.Meta = metaOfSize(random.IntN(5))
				}
				r.write(def, event)
			}
		}
		rebuildSlowly := func(def *board.Definition) {
			if err := boards.CheckTable(board.Table{Def: def, Global: true}); !errors.Is(err, ErrReplaced) {
				t.Fatalf("seed %d: reading the table while it is rebuilt gives %v", seed, err)
			}
			must(t, boards.CheckTable(board.Table{Def: def}))
			for boards.Rebuilding() {
				disturb(def, 20)
				boards.ContinueRebuilding()
			}
			own := r.entries(board.Table{Def: def})
			if global := r.entries(board.Table{Def: def, Global: true}); !slices.Equal(global, own) {
				t.Fatalf("seed %d: the only region has %d entries, and the global table %d or others",
					seed, len(own), len(global))
			}
		}

		disturb(r.define(&board.Definition{Name: "b"}), 2*members)
		rebuildSlowly(r.define(&board.Definition{Name: "b", Global: board.MergeSum}))
		disturb(r.define(&board.Definition{Name: "staged"}), members)
		edit := r.catalog.Edit(r.now.UnixNano(), r.random)
		coming := edit.Decide(catalog.Replace{Name: "b", With: "staged"}, "").Definition
		if err := boards.CheckTable(board.Table{Def: coming, Global: true}); !errors.Is(err, ErrReplaced) {
			t.Fatalf("seed %d: reading the old global table with the new definition gives %v", seed, err)
		}
		replaced := r.change(catalog.Replace{Name: "b", With: "staged"})
		must(t, replaced.Err)
		rebuildSlowly(replaced.Definition)

		atOnce := New()
		for _, message := range r.journal[0] {
			must(t, atOnce.Replay(message))
			for atOnce.Boards.Rebuilding() {
				atOnce.Boards.ContinueRebuilding()
			}
		}
		if !slices.EqualFunc(save(t, atOnce), save(t, r.shards[0]), bytes.Equal) {
			t.Fatalf("seed %d: the two copies differ", seed)
		}
		r.restart()
	}
}
