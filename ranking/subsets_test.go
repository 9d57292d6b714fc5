package ranking

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
)

// labelled is the model's entry of a member who has a tail, labels and a mark.
type labelled struct {
	key    Key
	labels []string
	mark   uint32
}

func (e labelled) meta() []byte {
	meta := []byte{}
	for _, label := range e.labels {
		meta = append(append(meta, byte(len(label))), label...)
	}
	return meta
}

func keysOf(items iter.Seq[Item]) (keys []Key) {
	for item := range items {
		keys = append(keys, item.Key())
	}
	return keys
}

func keysWithLabel(members map[string]labelled, label string) (keys []Key) {
	for _, e := range members {
		if slices.Contains(e.labels, label) {
			keys = append(keys, e.key)
		}
	}
	slices.SortFunc(keys, Key.Compare)
	return keys
}

func TestSubsetsTailsAndMarksAgreeWithAModel(t *testing.T) {
	const population = 6000
	r := rand.New(rand.NewPCG(1, 2))
	var meter Meter
	x := new(Index)
	x.CountIn(&meter)
	members := map[string]labelled{}
	// The subsets have about 3,000, 20 and 3 members, so each form is used, and they change between forms.
	labels := []string{"half 0", "half 1", "guild 7", "guild 8", "party 5", "nobody"}
	for _, deletes := range []int{0, 30, 99, 10, 100} {
		var view *View
		if subset := x.Subset("half 0"); subset != nil {
			view = subset.View()
		}
		viewed := keysWithLabel(members, "half 0")
		for _, id := range r.Perm(population) {
			member := fmt.Sprint("m", id)
			if r.IntN(100) < deletes {
				x.Delete(member)
				delete(members, member)
				continue
			}
			e, existed := members[member]
			e.key = Key{Score: r.Int64N(4), Tie: r.Int64N(2), Tail: fmt.Sprintf("%8d", r.IntN(2)), Member: member}
			if !existed || r.IntN(4) == 0 {
				e.labels = []string{
					fmt.Sprint("half ", r.IntN(2)), fmt.Sprint("guild ", r.IntN(300)),
					fmt.Sprint("party ", r.IntN(2000)),
				}
			}
			x.DivideBy(func(meta []byte) Labels { return meta })
			x.Set(e.key, e.meta())
			if r.IntN(3) == 0 {
				e.mark = r.Uint32()
				x.SetMark(member, e.mark)
			}
			members[member] = e
		}
		for _, label := range labels {
			checkSubset(t, x.Subset(label), keysWithLabel(members, label))
		}
		for item := range x.All() {
			if want := members[string(item.Member)]; item.Key() != want.key || item.Mark != want.mark {
				t.Fatalf("the index has %v with mark %d, want %+v", item.Key(), item.Mark, want)
			}
		}
		if view != nil {
			if !slices.Equal(keysOf(Scan(view)), viewed) {
				t.Fatal("the view of a subset has changed")
			}
			view.Close()
		}
		if meter.Held() != int64(x.Bytes()) || meter.Pinned() != 0 {
			t.Fatalf("the meter has %d and %d pinned, want %d and 0", meter.Held(), meter.Pinned(), x.Bytes())
		}
	}
}

func checkSubset(t *testing.T, subset *Index, want []Key) {
	t.Helper()
	if subset == nil {
		if len(want) > 0 {
			t.Fatalf("a subset of %d members is missing", len(want))
		}
		return
	}
	if got := keysOf(subset.All()); !slices.Equal(got, want) {
		t.Fatalf("the subset has %d members in another order than the model's %d", len(got), len(want))
	}
	for ahead, key := range want {
		item, found := subset.Get(key.Member)
		if got := (Group{subset}).Ahead(key); got != ahead || !found || item.Key() != key {
			t.Fatalf("%v has %d ahead of it, want %d; Get gives %v", key, got, ahead, item.Key())
		}
	}
}
