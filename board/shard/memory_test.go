package shard

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// sharedDefinitionBytes is the encoded definition that the shards share, and that the catalog counts.
const sharedDefinitionBytes = 240

var started = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// decideAndApply journals one event, and returns the code of its refusal.
func decideAndApply(t *testing.T, s *State, room board.Room, def *board.Definition, e *stored.Event) string {
	d := s.Draft(started, 1000)
	d.Room = room
	e.Arrival = started.UnixNano()
	if def != nil {
		e.Board = def.Incarnation
	}
	r := d.Decide(def, e)
	if batch := d.Batch(); batch != nil {
		if err := s.Apply(batch, nil); err != nil {
			t.Fatal(err)
		}
	}
	return r.Refusal.GetCode()
}

// heapBytes collects until the heap stops shrinking. Package unique frees the definitions of earlier tests in the
// background, some collections after their last use.
func heapBytes() int64 {
	least := int64(math.MaxInt64)
	for steady := 0; steady < 3; steady++ {
		runtime.GC()
		time.Sleep(5 * time.Millisecond)
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		if int64(stats.HeapAlloc) < least-4096 {
			steady = 0
		}
		least = min(least, int64(stats.HeapAlloc))
	}
	return least
}

func metaOfSize(bytes int) []byte { return fmt.Appendf(nil, `{"a":"%s"}`, strings.Repeat("x", bytes)) }

var (
	hourly = &board.Definition{Name: "w", Incarnation: 2, Version: 1, Window: &board.Window{
		Bucket: int64(time.Second), Steps: []board.Step{{UpTo: int64(time.Hour), Weight: board.UnitWeight}},
	}}
	liked = &board.Definition{
		Name:        "l",
		Incarnation: 3,
		Version:     1,
		Actions:     []board.Factor{{Name: "like", Value: 1, Once: true}},
	}
	exactCount = &board.Definition{
		Kind:        board.KindCounter,
		Name:        "c",
		Incarnation: 4,
		Version:     1,
		Counter:     &board.Counter{Exact: true},
	}
)

func add(member string) *stored.Event {
	return &stored.Event{Member: member, Op: stored.Op_OP_ADD, Operand: 1}
}

// growths are the ways in which events make a shard larger. Each gives its event number i.
var growths = map[string]func(i int) (*board.Definition, *stored.Event){
	"members": func(i int) (*board.Definition, *stored.Event) { return plain, add(fmt.Sprint("player-", i)) },
	"meta": func(i int) (*board.Definition, *stored.Event) {
		e := add(fmt.Sprint("player-", i%1000))
		e.Meta = metaOfSize(40 * (i / 1000))
		return plain, e
	},
	"boards": func(i int) (*board.Definition, *stored.Event) {
		return &board.Definition{Incarnation: board.Incarnation(100 + i), Version: 1}, add("ana")
	},
	"small boards": func(i int) (*board.Definition, *stored.Event) {
		return &board.Definition{Incarnation: board.Incarnation(100 + i/200), Version: 1}, add(fmt.Sprint("player-", i))
	},
	"buckets": func(i int) (*board.Definition, *stored.Event) {
		e := add(fmt.Sprint("player-", i%10))
		e.At = new(started.UnixNano() - int64(i/10)*int64(time.Second))
		return hourly, e
	},
	"once": func(i int) (*board.Definition, *stored.Event) {
		return liked, &stored.Event{Member: "ana", Op: stored.Op_OP_ACTION, Action: "like", User: fmt.Append(nil, i)}
	},
	"sources": func(i int) (*board.Definition, *stored.Event) {
		e := add("ana")
		e.Source = fmt.Sprint("server-", i)
		return plain, e
	},
	"hides": func(i int) (*board.Definition, *stored.Event) {
		return nil, &stored.Event{Member: fmt.Sprint("cheat-", i), Op: stored.Op_OP_HIDE, Reason: "speed hack"}
	},
	"sparse visitors": func(i int) (*board.Definition, *stored.Event) {
		number := rand.New(rand.NewPCG(1, uint64(i))).Uint64()
		return exactCount, &stored.Event{Op: stored.Op_OP_VISIT, Visits: &stored.Visits{Numbers: []uint64{number}}}
	},
}

func expectNearHeap(t *testing.T, name string, estimate, heap int64) {
	if ratio := float64(estimate) / float64(heap); ratio < 0.85 || ratio > 1.5 {
		t.Errorf("%s: %d bytes are counted, and the heap grew by %d", name, estimate, heap)
	}
}

func TestEstimatesFollowTheHeap(t *testing.T) {
	const events = 20_000
	// Nothing is dropped until all has been measured. What is freed meanwhile would count against the next.
	states := map[string]*State{}
	for name, event := range growths {
		before := heapBytes()
		s := New()
		states[name] = s
		for i := range events {
			def, e := event(i)
			if code := decideAndApply(t, s, board.Unlimited{}, def, e); code != "" {
				t.Fatalf("%s: event %d is refused with %s", name, i, code)
			}
		}
		counted := s.Bytes()
		if name == "boards" {
			counted += events * sharedDefinitionBytes
		}
		expectNearHeap(t, name, counted, heapBytes()-before)
	}

	before := heapBytes()
	boards := func() *catalog.Catalog {
		edit := catalog.New().Edit(0, rand.New(rand.NewPCG(1, 1)))
		for i := range events {
			edit.Decide(catalog.Ensure{Name: fmt.Sprint("level-", i)}, "")
		}
		return edit.Catalog
	}()
	expectNearHeap(t, "catalog", boards.Bytes()-events*sharedDefinitionBytes, heapBytes()-before)
	runtime.KeepAlive(boards)

	for name, s := range states {
		var all stored.Batch
		for def := range s.Boards.Definitions() {
			all.Dropped = append(all.Dropped, def.Incarnation)
		}
		must(t, s.Apply(&all, nil))
		if left := s.Boards.meter.Held(); left != 0 {
			t.Errorf("%s: %d bytes are counted after the boards have been dropped", name, left)
		}
	}
}

// cappedRoom refuses all growth once a shard has some size.
type cappedRoom struct {
	state *State
	most  int64
}

func (c cappedRoom) Take(bytes int) *problem.Error {
	if c.state.Bytes()+int64(bytes) > c.most {
		return board.ErrNoRoom
	}
	return nil
}

func (c cappedRoom) TakeForHide(bytes int) *problem.Error { return c.Take(bytes) }

func TestEveryKindOfGrowthStopsAtTheLimit(t *testing.T) {
	const limit = 400_000
	for name, event := range growths {
		s := New()
		refused := 0
		for i := range 15_000 {
			def, e := event(i)
			if decideAndApply(t, s, cappedRoom{s, limit}, def, e) == string(problem.MemoryFull) {
				refused++
			}
		}
		if refused == 0 || s.Bytes() > limit*5/4 {
			t.Errorf("%s: %d events are refused, and the shard takes %d bytes", name, refused, s.Bytes())
		}
	}
}

func TestAFullShardTakesWhatAddsNothing(t *testing.T) {
	s := New()
	first := add("ana")
	first.Meta = metaOfSize(100)
	decideAndApply(t, s, board.Unlimited{}, plain, first)
	shorterMeta := add("ana")
	shorterMeta.Meta = metaOfSize(50)
	for _, e := range []*stored.Event{add("ana"), shorterMeta, {Member: "ana", Op: stored.Op_OP_DELETE}} {
		if code := decideAndApply(t, s, cappedRoom{s, 0}, plain, e); code != "" {
			t.Errorf("%v is refused with %s", e, code)
		}
	}
}
