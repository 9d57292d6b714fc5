package board

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

// naive is a board as the manual describes it, in a map that is sorted for every question.
type naive struct {
	def     *Definition
	entries map[string]Entry
	hidden  map[string]bool
	ids     map[string]bool
	metaOps map[string]stored.Op // of the events that the entries' meta came with
}

func newNaive(def *Definition) *naive {
	return &naive{def, map[string]Entry{}, map[string]bool{}, map[string]bool{}, map[string]stored.Op{}}
}

func (n *naive) take(e *stored.Event) stored.Outcome {
	old, had := n.entries[e.Member]
	next, id := old, e.Member+"\x00"+e.Id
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
	at, isBest := cmp.Or(e.GetAt(), e.Arrival), e.Op == stored.Op_OP_BEST
	equals := isBest && had && e.Operand == old.Score
	changed := !had || next.Score != old.Score || equals && at < old.Tie
	if changed && isBest {
		next.Tie = at
	} else if changed {
		next.Tie = max(old.Tie, at)
	}
	meta, oldIsOfBest := string(e.Meta), n.metaOps[e.Member] == stored.Op_OP_BEST
	stands := !isBest || changed || equals && at == old.Tie && (!oldIsOfBest || meta > old.Meta)
	if stands && meta != "" {
		next.Meta, n.metaOps[e.Member] = meta, e.Op
	} else if changed && oldIsOfBest && e.Op != stored.Op_OP_ADD {
		next.Meta = ""
		delete(n.metaOps, e.Member)
	}
	next.Member = e.Member
	n.entries[e.Member], n.ids[id] = next, true
	return outcome(changed)
}

func outcome(changed bool) stored.Outcome {
	if changed {
		return stored.Outcome_OUTCOME_APPLIED
	}
	return stored.Outcome_OUTCOME_UNCHANGED
}

func (n *naive) sorted() (list []Entry) {
	for _, e := range n.entries {
		if !n.hidden[e.Member] {
			list = append(list, e)
		}
	}
	slices.SortFunc(list, func(a, b Entry) int {
		score, tie := cmp.Compare(b.Score, a.Score), cmp.Compare(b.Tie, a.Tie)
		if n.def.Ascending {
			score = -score
		}
		if n.def.EarliestFirst {
			tie = -tie
		}
		return cmp.Or(score, tie, strings.Compare(a.Member, b.Member))
	})
	for i := range list {
		if list[i].Ranks = [2]int{i + 1, i + 1}; i > 0 && list[i].Score == list[i-1].Score {
			list[i].Ranks[Competition] = list[i-1].Ranks[Competition]
		}
	}
	return list
}

func randomScore(r *rand.Rand) int64 {
	if r.IntN(50) == 0 {
		return []int64{math.MinInt64, math.MaxInt64}[r.IntN(2)]
	}
	return r.Int64N(21) - 10
}

func randomEvent(r *rand.Rand, members int) *stored.Event {
	ops := []stored.Op{stored.Op_OP_ADD, stored.Op_OP_SET, stored.Op_OP_BEST, stored.Op_OP_DELETE, stored.Op_OP_HIDE, stored.Op_OP_UNHIDE}
	e := &stored.Event{Member: fmt.Sprint("m", r.IntN(members)), Op: ops[r.IntN(3)], Operand: randomScore(r)}
	switch r.IntN(10) {
	case 0:
		e.Op, e.Operand = ops[3+r.IntN(3)], 0
	case 1:
		e.Meta = fmt.Appendf(nil, `{"n":%d}`, r.Uint32())
	case 2, 3:
		e.At = new(1 + r.Int64N(3))
	case 4:
		e.Op, e.Operand, e.Id = stored.Op_OP_ADD, 1, fmt.Sprint(r.IntN(2))
	}
	return e
}

func TestCoreAgreesWithSortedSlice(t *testing.T) {
	for _, shards := range []int{1, 16, 1024} {
		for seed := range uint64(4) {
			if shards == 1024 && seed > 0 {
				break // the seeds give the four orders, which do not depend on the shard count
			}
			t.Run(fmt.Sprintf("%d shards, seed %d", shards, seed), func(t *testing.T) {
				random, r := rand.New(rand.NewPCG(seed, uint64(shards))), newRegion(t, shards)
				def := &Definition{Name: "b", Incarnation: 7, Version: 1, Ascending: seed&1 != 0, EarliestFirst: seed&2 != 0}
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
					checkReads(t, random, r, model)
				}
			})
		}
	}
}

func checkReads(t *testing.T, random *rand.Rand, r *region, model *naive) {
	def, want := model.def, model.sorted()
	reader := NewReader(Table{Def: def}, r.shards)
	same := func(what string, got Page, from, limit int) {
		t.Helper()
		if part := want[min(from, len(want)):min(from+limit, len(want))]; !slices.Equal(got.Entries, part) || got.Total != len(want) {
			t.Fatalf("%s from %d:\n got %v of %d\nwant %v of %d", what, from, got.Entries, got.Total, part, len(want))
		}
	}
	var views []*ranking.View
	for _, s := range r.shards {
		if v := s.View(Table{Def: def}); v != nil {
			defer v.Close()
			views = append(views, v)
		}
	}
	same("export", Page{slices.Collect(Export(def, views)), len(want)}, 0, len(want))
	for member := range model.hidden {
		if _, ranked := reader.Member(member, Ordinal); ranked && model.hidden[member] {
			t.Fatalf("%s is hidden, and ranked", member)
		}
	}
	spread := spreadOver(r, def, 3)
	spreadPage := func(page Page, err error) Page {
		must(t, err)
		return page
	}
	for range 12 {
		at, limit := random.IntN(len(want)+2), 1+random.IntN(8)
		same("page", reader.Page(at, limit), at, limit)
		same("spread page", spreadPage(spread.Page(at, limit, Competition)), at, limit)

		a, b := randomScore(random), randomScore(random)
		inRange := len(slices.DeleteFunc(slices.Clone(want), func(e Entry) bool { return e.Score < min(a, b) || e.Score > max(a, b) }))
		if got := reader.Count(min(a, b), max(a, b)); got != inRange {
			t.Fatalf("%d scores between %d and %d, want %d", got, a, b, inRange)
		}
		if got, _, _ := spread.Count(min(a, b), max(a, b)); got != inRange {
			t.Fatalf("%d scores between %d and %d in parts, want %d", got, a, b, inRange)
		}
		if at >= len(want) {
			continue
		}
		e := want[at]
		for _, ranks := range []Ranks{Ordinal, Competition} {
			if got, _ := reader.Member(e.Member, ranks); got.Ranks[ranks] != e.Ranks[ranks] || got.Score != e.Score || got.Meta != e.Meta {
				t.Fatalf("member is %v, want %v", got, e)
			}
			if got := spreadPage(spread.Members([]string{"nobody", e.Member}, ranks)); len(got.Entries) != 1 || got.Entries[0].Ranks[ranks] != e.Ranks[ranks] {
				t.Fatalf("member in parts is %v, want %v", got, e)
			}
		}
		same("after", reader.After(e.Key(def), limit), at+1, limit)
		around, _ := reader.Around(e.Member, limit)
		same("around", around, max(0, min(at-limit/2, len(want)-limit)), limit)
		same("spread around", spreadPage(spread.Around(e.Member, limit, Competition)), max(0, min(at-limit/2, len(want)-limit)), limit)
		same("spread after", spreadPage(spread.After(e.Key(def), limit, Competition)), at+1, limit)
	}
}

// spreadOver deals the shards out to some parts.
func spreadOver(r *region, def *Definition, parts int) Spread {
	return Spread{def, parts, func(only int, q *wire.Query) (answers []*wire.Answer, _ error) {
		for part := range parts {
			held := make([]*State, len(r.shards))
			for i := part; i < len(held); i += parts {
				held[i] = r.shards[i]
			}
			if only == All || only == part {
				answers = append(answers, NewReader(Table{Def: def}, held).Answer(q))
			}
		}
		return answers, nil
	}}
}

func TestAMemberWhoMovesBetweenStepsCountsOnce(t *testing.T) {
	r, score := newRegion(t, 4), int64(100)
	set := func(member string, score int64) {
		r.write(plain, &stored.Event{Member: member, Op: stored.Op_OP_SET, Operand: score})
	}
	set("first", 1000)
	set("last", 0)
	spread := spreadOver(r, plain, 2)
	ask := spread.Ask
	spread.Ask = func(part int, q *wire.Query) ([]*wire.Answer, error) {
		score++
		set("hot", score)
		return ask(part, q)
	}
	member, err := spread.Members([]string{"hot"}, Ordinal)
	must(t, err)
	around, err := spread.Around("hot", 5, Ordinal)
	must(t, err)
	if member.Entries[0].Ranks[Ordinal] != 2 || len(around.Entries) != 3 || around.Total != 3 || around.Entries[1].Member != "hot" {
		t.Errorf("the member is %v, and around them are %v", member, around)
	}
}
