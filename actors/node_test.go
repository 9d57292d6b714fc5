package actors

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*testing.T
	*Node
	def *board.Definition
}

func newBudget(t *testing.T, idBytes int64) *memory.Budget {
	budget, err := memory.NewBudget(memory.GiB, idBytes)
	if err != nil {
		t.Fatal(err)
	}
	return budget
}

func start(t *testing.T, shards int, cfg Config) fixture {
	cfg.Alone = true
	cfg.Clock = clock.Alone(clock.NewSource(env.System()))
	cfg.Env = env.System()
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Metrics = prometheus.NewRegistry()
	cfg.MaxWaiting = cmp.Or(cfg.MaxWaiting, 100_000)
	cfg.Memory = cmp.Or(cfg.Memory, newBudget(t, 0))
	f := fixture{T: t}
	store, err := journal.Open(t.Context(),
		journal.Config{Dir: t.TempDir(), Shards: shards, CheckpointBytes: 64 << 10, Env: cfg.Env, Logger: cfg.Logger})
	f.must(err)
	f.Node = New(store, cfg)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- f.Node.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		f.must(<-ended)
		f.must(store.Close())
	})
	<-f.Loaded()
	f.def = f.change(catalog.Define{Rules: &board.Definition{Name: "b"}})
	return f
}

func (f fixture) change(r catalog.Request) *board.Definition {
	result := f.Catalog.Change("", []catalog.Request{r})[0]
	f.must(result.Err)
	return result.Definition
}

func (f fixture) write(writes []*board.Write) error {
	if refusal := f.Queue.Admit(len(writes)); refusal != nil {
		return refusal
	}
	defer f.Queue.Dismiss(len(writes))
	var done sync.WaitGroup
	for shard, part := range f.Queue.Stamp(writes) {
		f.Queue.Write(shard, part, &done)
	}
	done.Wait()
	return nil
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) event(op board.Op, member string, operand int64) *board.Write {
	return &board.Write{Def: f.def, Event: &board.Event{Member: member, Op: op}, Operand: operand}
}

func (f fixture) set(member string, score int64) {
	f.Helper()
	w := f.event(board.OpSet, member, score)
	if err := f.write([]*board.Write{w}); err != nil || w.Result.Refusal != nil {
		f.Errorf("set %s: %v, %v", member, err, w.Result.Refusal)
	}
}

func (f fixture) top(limit int) query.Excerpt {
	page, err := f.Tops.Top(board.Table{Def: f.def}, 0, limit, board.Ordinal)
	if err != nil {
		f.Error(err)
	}
	return page
}

func (f fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("never: ", what)
		}
	}
}

func TestOnlyAChangeThatReachesASnapshotOutdatesIt(t *testing.T) {
	f := start(t, 4, Config{})
	for i := range 20 {
		f.set(fmt.Sprint("m", i), int64(i))
	}
	for _, c := range []struct {
		member          string
		score           int64
		rebuilds, total int
	}{
		{"m19", 19, 1, 20},
		{"m3", 16, 1, 20},
		{"low", -5, 1, 21},
		{"m4", 17, 2, 21}, // ties with the last, and is later
		{"m19", 0, 3, 21},
	} {
		f.set(c.member, c.score)
		page := f.top(3)
		if rebuilds := int(testutil.ToFloat64(f.Tops.rebuilds)); rebuilds != c.rebuilds || page.Total != c.total {
			t.Errorf("after %+v: %d rebuilds, total %d", c, rebuilds, page.Total)
		}
	}
}

func TestSnapshotsAgreeWithTheShards(t *testing.T) {
	f := start(t, 4, Config{})
	random := rand.New(rand.NewPCG(1, 2))
	for step := range 400 {
		w := f.event(board.Op(1+random.IntN(6)), fmt.Sprint(random.IntN(12)), random.Int64N(5)-2)
		if w.Event.Op >= board.OpHide {
			w.Def = nil
			w.Event.Hide = new(board.Hide)
		}
		f.must(f.write([]*board.Write{w}))
		offset := random.IntN(3)
		limit := 1 + random.IntN(3+step%7)
		got, err := f.Tops.Top(board.Table{Def: f.def}, offset, limit, board.Competition)
		f.must(err)
		f.must(f.Tops.readPage(board.Table{Def: f.def}, offset, limit, board.Competition, func(page board.Page) {
			want := query.NewExcerpt(f.def, page, board.Competition)
			if string(got.JSON) != string(want.JSON) || got.Total != want.Total {
				t.Errorf("step %d: the snapshot has %s of %d, the shards %s of %d", step, got.JSON, got.Total,
					want.JSON, want.Total)
			}
		}))
	}
}

func TestEveryReadShowsAcknowledgedWritesWhileAggregatorsComeAndGo(t *testing.T) {
	f := start(t, 4, Config{})
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			member := fmt.Sprint("m", w)
			for score := range int64(100) {
				f.set(member, score)
				if !slices.ContainsFunc(
					f.top(10).Entries, func(e board.Entry) bool { return e.Member == member && e.Score == score },
				) {
					t.Errorf("the top lacks %s with %d", member, score)
				}
				if w == 0 {
					f.Tops.retireAll()
				}
			}
		})
	}
	writers.Wait()
}

func TestAnIdleBoardHasNoAggregator(t *testing.T) {
	f := start(t, 1, Config{})
	f.top(1)
	for _, want := range []int64{1, 0} {
		f.Tops.retireIf(func(a *aggregator) bool { return !a.wasRead.Swap(false) })
		if got := f.Tops.count.Load(); got > want {
			t.Errorf("%d aggregators, want %d", got, want)
		}
	}
}

func TestAShardThatPanicsRefusesUntilItIsRebuilt(t *testing.T) {
	f := start(t, 2, Config{})
	for i := range 10 {
		f.set(fmt.Sprint("m", i), int64(i))
	}
	f.top(5)
	// More panics than the supervisor would put up with, and then a look before any tick.
	s := f.Shards.byNumber[0].slot
	looked := make(chan struct{})
	resume := make(chan struct{})
	s.send(inActor(func() { <-resume }))
	for range 20 {
		s.send(inActor(func() { panic("planted") }))
	}
	s.send(inActor(func() { close(looked); <-resume }))
	resume <- struct{}{}
	<-looked
	if _, err := f.Tops.Top(board.Table{Def: f.def}, 0, 5, board.Ordinal); err == nil ||
		problem.From(err).Code != problem.Unavailable {
		t.Errorf("a read without one shard gave %v", err)
	}
	close(resume)
	f.eventually("ready", func() bool { return s.fault.Load() == nil })
	f.set("new", 100)
	if total := f.top(5).Total; total != 11 {
		t.Errorf("%d members after the rebuild, want 11", total)
	}
}

func TestAFullQueueRefusesARequestWhole(t *testing.T) {
	f := start(t, 1, Config{MaxWaiting: 3})
	pair := func() []*board.Write {
		return []*board.Write{f.event(board.OpAdd, "ana", 1), f.event(board.OpAdd, "ana", 1)}
	}
	resume := make(chan struct{})
	done := make(chan error)
	f.Shards.byNumber[0].slot.send(inActor(func() { <-resume }))
	go func() { done <- f.write(pair()) }()
	f.eventually("waiting", func() bool { return f.Queue.waiting.Load() == 2 })
	if err := f.write(pair()); err == nil || problem.From(err).Code != problem.Busy {
		t.Errorf("a write over the limit gave %v", err)
	}
	close(resume)
	f.must(<-done)
	if score := f.top(1).Entries[0].Score; score != 2 {
		t.Errorf("ana has %d, want 2", score)
	}
}

func TestNothingOfARequestIsTakenAfterAPassingRefusal(t *testing.T) {
	f := start(t, 1, Config{Memory: newBudget(t, shard.IDBytes)})
	writes := []*board.Write{
		f.event(board.OpSet, "ana", 1),
		f.event(board.OpSet, "ana", 2),
		f.event(board.OpSet, "ana", 3),
	}
	writes[0].Event.ID = "a"
	writes[1].Event.ID = "b"
	f.must(f.write(writes))
	if r := writes[2].Result.Refusal; r == nil || r.Code != problem.IDsFull || f.top(1).Entries[0].Score != 1 {
		t.Errorf("the write after a refused one got %v, and ana has %d", r, f.top(1).Entries[0].Score)
	}
}

func TestARequestLargerThanAMessageKeepsItsOrder(t *testing.T) {
	f := start(t, 1, Config{})
	var writes []*board.Write
	for range 3000 {
		w := f.event(board.OpAdd, "ana", 1)
		w.Event.Meta = []byte(strings.Repeat("x", board.MaxMetaBytes))
		writes = append(writes, w)
	}
	f.must(f.write(writes))
	for i, w := range writes {
		if w.Result.Standing.Score != int64(i+1) {
			t.Fatalf("write %d has the result %+v", i, w.Result)
		}
	}
}

func TestADeletedBoardLeavesTheShards(t *testing.T) {
	f := start(t, 1, Config{})
	f.set("ana", 1)
	f.change(catalog.Delete{Name: "b"})
	late := f.event(board.OpSet, "bo", 1)
	f.must(f.write([]*board.Write{late}))
	if r := late.Result.Refusal; r == nil || r.Code != problem.BoardNotFound {
		t.Errorf("a write to the deleted incarnation got %v", r)
	}
	f.eventually("dropped", func() bool { return f.Shards.byNumber[0].entries.Load() == 0 })
}

func TestSmallJobsOvertakeABacklogButNotTheirOwnMember(t *testing.T) {
	of := func(n int, member, source string) *job {
		return &job{writes: slices.Repeat([]Write{{Event: &stored.Event{Member: member, Source: source}}}, n)}
	}
	jobs := []*job{
		of(backlogEvents, "hot", ""),
		of(1, "ana", ""),
		of(1, "hot", ""),
		of(1, "bo", "s"),
		of(1, "bo", ""),
		of(50, "ana", ""),
		of(1, "ana", ""),
		of(2, "cy", ""),
	}
	waiting := slices.Clone(jobs)
	jobQueue(waiting).promoteSmallJobs()
	var order []int
	for _, j := range waiting {
		order = append(order, slices.Index(jobs, j))
	}
	if want := []int{1, 7, 0, 2, 3, 4, 5, 6}; !slices.Equal(order, want) {
		t.Errorf("the order is %v, want %v", order, want)
	}
}

type testCommand func()

func (c testCommand) execute(*slotActor) error {
	c()
	return nil
}

func inActor(c testCommand) request { return request{command: c, reply: make(chan error, 1)} }
