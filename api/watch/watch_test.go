package watch

import (
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

type fakeConn struct{}

func (fakeConn) MarkWaiting()                        {}
func (fakeConn) MarkShedLast()                       {}
func (fakeConn) SetWriteTimeout(time.Duration) error { return nil }
func (fakeConn) Disconnected() <-chan struct{}       { return nil }

type plainAllocator struct{}

func (plainAllocator) Take(pool *memory.Pool, bytes int64) bool { return pool.Take(bytes) }

// fixture is a hub with one page, whose content the test sets. It lives in a synctest bubble.
type fixture struct {
	t        *testing.T
	hub      *Hub
	pool     *memory.Pool
	snapshot atomic.Pointer[Snapshot]
	running  sync.WaitGroup
}

func newFixture(t *testing.T) *fixture {
	budget, err := memory.NewBudget(memory.GiB, 0)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, hub: NewHub(plainAllocator{}, env.System(), prometheus.NewRegistry()), pool: budget.Answers}
	f.show("1")
	f.running.Go(func() { f.hub.Run(t.Context()) })
	t.Cleanup(func() {
		f.running.Wait()
		if used := f.pool.Used(); used != 0 {
			t.Errorf("the pool is still charged %d bytes", used)
		}
	})
	return f
}

// show changes the page, and lets the hub notice.
func (f *fixture) show(page string) {
	f.snapshot.Store(&Snapshot{JSON: []byte(page), Tag: page})
	time.Sleep(2 * pollEvery)
	synctest.Wait()
}

// watch returns what a new watcher is sent. The watcher stalls until the test reads that.
func (f *fixture) watch() *io.PipeReader {
	page := Page{Key: "top", Pool: f.pool, Read: func(use func(Snapshot)) { use(*f.snapshot.Load()) }}
	stream, err := f.hub.Watch(page, fakeConn{})
	if err != nil {
		f.t.Fatal(err)
	}
	from, to := io.Pipe()
	f.running.Go(func() {
		_, err := stream.WriteTo(to)
		_ = stream.Close()
		to.CloseWithError(err)
	})
	f.t.Cleanup(func() { _ = from.Close() })
	synctest.Wait()
	return from
}

func (f *fixture) expect(from io.Reader, prefix string) {
	f.t.Helper()
	event := make([]byte, 1024)
	n, err := from.Read(event)
	if !strings.HasPrefix(string(event[:n]), prefix) {
		f.t.Fatalf("got %q and %v, want %q", event[:n], err, prefix)
	}
}

func (f *fixture) expectEnd(from io.Reader) {
	f.t.Helper()
	if rest, err := io.ReadAll(from); err != nil || len(rest) > 0 {
		f.t.Fatalf("the stream went on with %q and %v", rest, err)
	}
}

func TestASlowWatcherSkipsVersionsAndHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		quick := f.watch()
		slow := f.watch()
		f.expect(quick, "data: 1\n\n")
		for _, page := range []string{"2", "3"} {
			f.show(page)
			f.expect(quick, "data: "+page+"\n\n")
		}
		f.expect(slow, "data: 1\n\n")
		f.expect(slow, "data: 3\n\n")
		f.expect(quick, ":\n\n") // A page that stays the same is not sent again.
	})
}

func TestOnlyALastingErrorEndsAWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		watcher := f.watch()
		f.expect(watcher, "data: 1\n\n")
		f.snapshot.Store(&Snapshot{Err: problem.New(problem.Unavailable, "no owner")})
		f.expect(watcher, ":\n\n")
		f.snapshot.Store(&Snapshot{JSON: []byte("{}"), Err: problem.New(problem.BoardNotFound, "gone")})
		f.expect(watcher, "event: error\ndata: {}\n\n")
		f.expectEnd(watcher)
	})
}

func TestInAFullPoolOnlyAPageThatGrowsEndsItsWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		watcher := f.watch()
		f.expect(watcher, "data: 1\n\n")
		rest := f.pool.Available()
		f.pool.Add(rest)
		defer f.pool.Return(rest)
		f.show("2")
		f.expect(watcher, "data: 2\n\n")
		f.show(strings.Repeat("3", 500))
		f.expect(watcher, ": "+string(f.pool.Refusal(1).Code)+"\nretry: 1")
		f.expectEnd(watcher)
	})
}
