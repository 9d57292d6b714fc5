package shard

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// naive is a board as the manual describes it, in a map that is sorted for every question.
type naive struct {
	def     *board.Definition
	entries map[string]board.Entry
	hidden  map[string]bool
	ids     map[string]bool
	metaOps map[string]stored.Op // of the events that the entries' meta came with
}

func newNaive(def *board.Definition) *naive {
	return &naive{def, map[string]board.Entry{}, map[string]bool{}, map[string]bool{}, map[string]stored.Op{}}
}

func (n *naive) take(e *stored.Event) stored.Outcome {
	old, had := n.entries[e.Member]
	next := old
	id := e.Member + "\x00" + e.Id
	switch e.Op {
	case stored.Op_OP_HIDE, stored.Op_OP_UNHIDE:
		was := n.hidden[e.Member]
		n.hidden[e.Member] = e.Op == stored.Op_OP_HIDE
		return outcome(was != n.hidden[e.Member])
	case stored.Op_OP_DELETE:
		delete(n.entries, e.Member)
		delete(n.metaOps, e.Member)
		return outcome(had)
	}
	if e.Id != "" && n.ids[id] {
		return stored.Outcome_OUTCOME_DUPLICATE
	}
	switch better := e.Operand > old.Score != n.def.Ascending; {
	case e.Op == stored.Op_OP_ADD:
		sum := new(big.Int).Add(big.NewInt(old.Score), big.NewInt(e.Operand))
		if !sum.IsInt64() {
			return stored.Outcome_OUTCOME_REFUSED
		}
		next.Score = sum.Int64()
	case e.Op == stored.Op_OP_SET || !had || better:
		next.Score = e.Operand
	}
	at := cmp.Or(e.GetAt(), e.Arrival)
	isBest := e.Op == stored.Op_OP_BEST
	equals := isBest && had && e.Operand == old.Score
	changed := !had || next.Score != old.Score || equals && at < old.Tie
	if changed && isBest {
		next.Tie = at
	} else if changed {
		next.Tie = max(old.Tie, at)
	}
	meta := string(e.Meta)
	oldIsOfBest := n.metaOps[e.Member] == stored.Op_OP_BEST
	stands := !isBest || changed || equals && at == old.Tie && (!oldIsOfBest || meta > old.Meta)
	if stands && meta != "" {
		next.Meta = meta
		n.metaOps[e.Member] = e.Op
	} else if changed && oldIsOfBest && e.Op != stored.Op_OP_ADD {
		next.Meta = ""
		delete(n.metaOps, e.Member)
	}
	next.Member = e.Member
	n.entries[e.Member] = next
	n.ids[id] = true
	return outcome(changed)
}

func outcome(changed bool) stored.Outcome {
	if changed {
		return stored.Outcome_OUTCOME_APPLIED
	}
	return stored.Outcome_OUTCOME_UNCHANGED
}

func (n *naive) sorted() (list []board.Entry) {
	for _, e := range n.entries {
		if !n.hidden[e.Member] {
			list = append(list, e)
		}
	}
	slices.SortFunc(list, func(a, b board.Entry) int {
		score := cmp.Compare(b.Score, a.Score)
		tie := cmp.Compare(b.Tie, a.Tie)
		if n.def.Ascending {
			score = -score
		}
		if n.def.EarliestFirst {
			tie = -tie
		}
		return cmp.Or(score, tie, strings.Compare(a.Member, b.Member))
	})
	return list
}

func randomScore(r *rand.Rand) int64 {
	if r.IntN(50) == 0 {
		return []int64{math.MinInt64, math.MaxInt64}[r.IntN(2)]
	}
	return r.Int64N(21) - 10
}

func randomEvent(r *rand.Rand, members int) *stored.Event {
	ops := []stored.Op{
		stored.Op_OP_ADD,
		stored.Op_OP_SET,
		stored.Op_OP_BEST,
		stored.Op_OP_DELETE,
		stored.Op_OP_HIDE,
		stored.Op_OP_UNHIDE,
	}
	e := &stored.Event{Member: fmt.Sprint("m", r.IntN(members)), Op: ops[r.IntN(3)], Operand: randomScore(r)}
	switch r.IntN(10) {
	case 0:
		e.Op = ops[3+r.IntN(3)]
		e.Operand = 0
	case 1:
		e.Meta = fmt.Appendf(nil, `{"n":%d}`, r.Uint32())
	case 2, 3:
		e.At = new(1 + r.Int64N(3))
	case 4:
		e.Op = stored.Op_OP_ADD
		e.Operand = 1
		e.Id = fmt.Sprint(r.IntN(2))
	}
	return e
}

func TestCoreAgreesWithSortedSlice(t *testing.T) {
	for _, shards := range []int{1, 16} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprintf("%d shards, seed %d", shards, seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, uint64(shards)))
				r := newRegion(t, shards)
				def := &board.Definition{
					Name:          "b",
					Incarnation:   7,
					Version:       1,
					Ascending:     seed&1 != 0,
					EarliestFirst: seed&2 != 0,
				}
				model := newNaive(def)
				for round, members := range []int{1, 5, 50, 3000, 3000, 50} {
					events := make([]*stored.Event, 10+members)
					for i := range events {
						events[i] = randomEvent(random, members)
					}
					for _, record := range r.write(def, events...) {
						if want := model.take(record.Event); record.Outcome != want {
							t.Fatalf("%v: want %v", record, want)
						}
					}
					if round == 3 {
						r.restart()
					}
					if got, want := r.entries(board.Table{Def: def}), model.sorted(); !slices.Equal(got, want) {
						t.Fatalf("round %d: the board is\n%v\nwant\n%v", round, got, want)
					}
				}
			})
		}
	}
}
