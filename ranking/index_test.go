package ranking

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

type modelEntry struct {
	Key
	meta string
}

type model map[string]modelEntry

func (m model) sorted() []modelEntry {
	return slices.SortedFunc(maps.Values(m), func(a, b modelEntry) int { return a.Compare(b.Key) })
}

func entryOf(it Item) modelEntry { return modelEntry{it.Key(), string(it.Meta)} }

// shapes are ways for keys to arrive; each stresses another rule for splitting and joining.
var shapes = map[string]func(r *rand.Rand, step int64) (score, tie int64){
	"distinct":    func(r *rand.Rand, _ int64) (int64, int64) { return int64(r.Uint64()), 0 },
	"few scores":  func(r *rand.Rand, step int64) (int64, int64) { return r.Int64N(5), ^step },
	"earliest":    func(r *rand.Rand, step int64) (int64, int64) { return r.Int64N(5), step },
	"one instant": func(*rand.Rand, int64) (int64, int64) { return 7, 7 },
	"rising":      func(_ *rand.Rand, step int64) (int64, int64) { return step, 0 },
	"falling":     func(_ *rand.Rand, step int64) (int64, int64) { return -step, 0 },
	"wide ties":   func(r *rand.Rand, _ int64) (int64, int64) { return r.Int64N(40) << 20, r.Int64() },
	"one outlier in many": func(r *rand.Rand, step int64) (int64, int64) {
		return step%3 + r.Int64N(2)*r.Int64N(2)*(step%97/96)<<50, r.Int64N(1000)
	},
	"extremes": func(r *rand.Rand, _ int64) (int64, int64) {
		ends := []int64{math.MinInt64, math.MaxInt64}
		return ends[r.IntN(2)], ends[r.IntN(2)]
	},
}

func TestIndexAgreesWithSortedSlice(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			const members = 10_000 // several branches
			r := rand.New(rand.NewPCG(1, uint64(len(name))))
			x := &Index{}
			m := model{}
			var step int64
			// The index grows, churns, empties and grows again.
			for _, deletes := range []int{0, 30, 100, 10} {
				view := x.View()
				viewed := m.sorted()
				for _, id := range r.Perm(members) {
					member := fmt.Sprint("m", id)
					was, had := m[member]
					var old Key
					var existed bool
					step++
					if r.IntN(100) < deletes {
						old, existed = x.Delete(member)
						delete(m, member)
					} else {
						e := modelEntry{Key{Member: member}, was.meta}
						e.Score, e.Tie = shape(r, step)
						var meta []byte
						if r.IntN(10) == 0 {
							e.meta = strings.Repeat("x", r.IntN(300))
							meta = []byte(e.meta)
						}
						old, existed = x.Set(e.Key, meta)
						m[member] = e
					}
					if existed != had || old != was.Key {
						t.Fatalf("step %d: %s had %v, %v; want %v, %v", step, member, old, existed, was.Key, had)
					}
					if step%10_000 == 0 || len(m) == shrinkAt || len(m) == leafCap+1 {
						checkIndex(t, x, m.sorted())
					}
				}
				checkView(t, view, viewed)
				view.Close()
			}
		})
	}
}

func TestAppendAgreesWithSet(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(2, uint64(len(name))))
			m := model{}
			for step := range int64(20_000) {
				e := modelEntry{Key{Member: fmt.Sprint("m", step)}, strings.Repeat("x", r.IntN(3))}
				e.Score, e.Tie = shape(r, step)
				m[e.Member] = e
			}
			var run []Appended
			for i, e := range m.sorted() {
				run = append(run, Appended{Key: e.Key, Meta: []byte(e.meta), Mark: uint32(i % 3)})
			}
			// A damaged run has members out of order, and members who come twice.
			run[5000], run[9000] = run[9000], run[5000]
			delete(m, run[12_000].Member)
			run[12_000].Member = run[11_990].Member
			m[run[12_000].Member] = modelEntry{run[12_000].Key, string(run[12_000].Meta)}

			x := &Index{}
			appended := 0
			for left := run; len(left) > 0; {
				added := x.Append(left[:min(len(left), 1+r.IntN(3000))])
				appended += added
				if added == 0 {
					x.Set(left[0].Key, left[0].Meta)
					x.SetMark(left[0].Member, left[0].Mark)
					added = 1
				}
				left = left[added:]
			}
			if appended < 12_000 {
				t.Fatalf("only %d members went in a leaf at a time", appended)
			}
			checkIndex(t, x, m.sorted())
			for _, want := range run[13_000:] {
				if it, _ := x.Get(want.Member); it.Mark != want.Mark {
					t.Fatalf("%s has the mark %d, want %d", want.Member, it.Mark, want.Mark)
				}
				x.Delete(want.Member)
				delete(m, want.Member)
			}
			checkIndex(t, x, m.sorted())
		})
	}
}

func checkIndex(t *testing.T, x *Index, want []modelEntry) {
	t.Helper()
	g := Group{x}
	pos := 0
	for it := range g.From(0) {
		if got := entryOf(it); got != want[pos] {
			t.Fatalf("entry %d is %v, want %v", pos, got, want[pos])
		}
		pos++
	}
	if pos != len(want) || x.Len() != len(want) {
		t.Fatalf("scanned %d of %d entries, want %d", pos, x.Len(), len(want))
	}
	for pos := 0; pos < len(want); pos += 1 + len(want)/500 {
		e := want[pos]
		if it, ok := x.Get(e.Member); !ok || entryOf(it) != e {
			t.Fatalf("Get(%s) = %v, %v; want %v", e.Member, entryOf(it), ok, e)
		}
		if got := g.Ahead(e.Key); got != pos {
			t.Fatalf("%d ahead of %v, want %d", got, e, pos)
		}
		checkNeighbours(t, g, want, pos)
		if c := x.cursor(pos); entryOf(c.item()) != e {
			t.Fatalf("entry at %d is %v, want %v", pos, entryOf(c.item()), e)
		}
	}
}

// checkNeighbours ranks keys that are not in the index, which may lie outside a leaf's frame, and steps back.
func checkNeighbours(t *testing.T, g Group, want []modelEntry, pos int) {
	t.Helper()
	e := want[pos]
	for _, k := range []Key{
		e.Next(), {Score: e.Score, Tie: math.MinInt64}, {Score: e.Score, Tie: math.MaxInt64, Member: "z"},
		{Score: e.Score + 1, Tie: e.Tie}, {Score: e.Score - 1<<40}, {Score: e.Score ^ int64(pos)<<31, Tie: -e.Tie},
	} {
		ahead, _ := slices.BinarySearchFunc(want, k, func(e modelEntry, k Key) int { return e.Compare(k) })
		if got := g.Ahead(k); got != ahead {
			t.Fatalf("%d ahead of %v, want %d", got, k, ahead)
		}
	}
	start := pos - pos%7
	for it := range g.SpotBefore(e.Key).From(start) {
		if entryOf(it) != want[start] {
			t.Fatalf("stepping back from %d to %d gives %v, want %v", pos, start, entryOf(it), want[start])
		}
		break
	}
}

func checkView(t *testing.T, v *View, want []modelEntry) {
	t.Helper()
	var got []modelEntry
	for it := range Scan(v) {
		got = append(got, entryOf(it))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the view changed: it has %d entries, want %d", len(got), len(want))
	}
}

func TestViewIsReadWhileTheIndexChanges(t *testing.T) {
	x := &Index{}
	m := model{}
	for i := range 5000 {
		e := modelEntry{Key{Score: int64(i % 70), Member: fmt.Sprint(i)}, "old"}
		x.Set(e.Key, []byte(e.meta))
		m[e.Member] = e
	}
	view := x.View()
	want := m.sorted()
	var reader sync.WaitGroup
	reader.Go(func() { checkView(t, view, want) })
	for i := range 5000 {
		x.Delete(fmt.Sprint(i))
		x.Set(Key{Score: int64(i), Member: fmt.Sprint("n", i)}, []byte("new"))
	}
	reader.Wait()
	view.Close()
}

func TestChurnReusesSpaceUnderOverlappingViews(t *testing.T) {
	const members = 5000
	x := &Index{}
	view := x.View()
	var settled int
	for i := range 20 * members {
		x.Set(Key{Score: int64(i), Member: fmt.Sprintf("%016d", i)}, nil)
		x.Delete(fmt.Sprintf("%016d", i-members))
		if i%500 == 0 {
			next := x.View()
			view.Close()
			view = next
		}
		if i == 2*members {
			settled = x.records.bytes()
		}
	}
	if got := x.records.bytes(); got > settled+chunkBytes {
		t.Errorf("the arena grew from %d bytes to %d", settled, got)
	}
	if got, most := len(x.tree.leaves), 2*members/leafCap; got > most {
		t.Errorf("%d leaves for %d members, want at most %d", got, members, most)
	}
}

// The leader is far ahead of the others, and stays at one end of their leaf.
func TestALeaderWhoKeepsScoringDoesNotHaveTheirLeafRepackedEachTime(t *testing.T) {
	for members := 300; members < 700; members += 3 {
		x := new(Index)
		for i := range members {
			x.Set(Key{Score: int64(i * 7919 % members), Member: fmt.Sprint(i)}, nil)
		}
		leader := Key{Score: -1 << 50, Member: "leader"}
		allocations := testing.AllocsPerRun(200, func() {
			leader.Score--
			x.Set(leader, nil)
		})
		if allocations > 0 {
			t.Errorf("among %d members, each of the leader's moves allocates %v times", members, allocations)
		}
	}
}
