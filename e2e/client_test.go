package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
)

// proxy passes requests to a node. before may hold a request back, and says whether the node's
// answer is to be lost on the way back.
func (n *node) proxy(before func(r *http.Request) (lose bool)) string {
	target, err := url.Parse(n.URL)
	must(n.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before(r) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	n.t.Cleanup(server.Close)
	return server.URL
}

func connect(t *testing.T, cfg client.Config) *client.Client {
	c, err := client.New(cfg)
	must(t, err)
	return c
}

func TestClientCountsOnceWhenAnswersAreLost(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var requests atomic.Int64
	lossy := n.proxy(func(*http.Request) bool { return requests.Add(1)%2 == 1 })
	events := make([]client.Event, 10_001) // two requests
	for i := range events {
		events[i] = client.Event{Board: "b", Member: "ana", Add: client.Float(0.5)}
	}
	if _, err := connect(t, client.Config{URL: lossy, RetryFor: -1}).Write(t.Context(), events); err == nil {
		t.Fatal("a lost answer gave no error")
	}
	results, err := connect(t, client.Config{URL: lossy}).Write(t.Context(), events)
	must(t, err)
	if last := results[len(results)-1]; last.Score != "5000.5" || last.Outcome != client.Duplicate {
		t.Errorf("the last result is %+v", last)
	}
	n.holds("b", "ana=5000.5")
}

func TestClientBatchesConcurrentEventsAndABadOneFailsAlone(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const good = 300
	var requests atomic.Int64
	var started, done sync.WaitGroup
	started.Add(good + 3)
	c := connect(t, client.Config{URL: n.proxy(func(*http.Request) bool {
		started.Wait()
		requests.Add(1)
		return false
	})})
	for i := range good + 3 {
		done.Go(func() {
			e := &client.Event{Board: "b", Member: "ana", Add: client.Int(1)}
			switch i {
			case 100:
				e.Member = ""
			case 150:
				e.Member = "\xff"
			case 200:
				e.Add = "0.00001"
			}
			bad := e.Member != "ana" || e.Add != "1"
			started.Done()
			if _, err := c.Submit(t.Context(), e); (err != nil) != bad {
				t.Errorf("submitting %+v gave %v", e, err)
			}
		})
	}
	done.Wait()
	n.holds("b", fmt.Sprint("ana=", good))
	if requests.Load() > good/2 {
		t.Errorf("%d events took %d requests", good, requests.Load())
	}
}

func TestClientReadsAndAdministers(t *testing.T) {
	t.Parallel()
	c, ctx := startNode(t).client, t.Context()
	_, created, err := c.Define(ctx, client.Board{Name: "a.b", Decimals: new(0), Guard: client.Guard{Min: "0"}})
	must(t, err)
	_, err = c.Write(ctx, []client.Event{
		{Board: "a.b", Member: "..", Set: client.Int(1<<63 - 1), Meta: []byte(`{"n": 1}`), At: time.Now()},
		{Board: "a.b", Member: "x/y", Best: "7"},
		{Board: "a.b", Member: "z", Add: "7"},
	})
	must(t, err)
	_, refused := c.Submit(ctx, &client.Event{Board: "a.b", Member: "z", Set: "-1"})
	refusal, _ := errors.AsType[*client.Error](refused)

	first, err1 := c.Top(ctx, "a.b", client.Query{Limit: 1})
	rest, err2 := c.Top(ctx, "a.b", client.Query{Cursor: first.Next, Competition: true})
	member, err3 := c.Member(ctx, "a.b", "x/y", client.Query{Strong: true})
	around, err4 := c.Around(ctx, "a.b", "..", client.Query{Limit: 2})
	friends, err5 := c.Lookup(ctx, "a.b", []string{"x/y", "nobody"}, client.Query{})
	sevens, err6 := c.Count(ctx, "a.b", "", "7", client.Query{})
	boards, _, err7 := c.Boards(ctx, client.Query{})
	must(t, errors.Join(err1, err2, err3, err4, err5, err6, err7))
	got := fmt.Sprintln(created, refusal.Code, first.Entries[0].Score, string(first.Entries[0].Meta), rest.Entries[1].Rank,
		member.Rank, member.Total, len(around.Entries), friends.Entries[0].Position, friends.Missing, sevens, boards[0].Guard.Min)
	if want := "true out_of_bounds 9223372036854775807 {\"n\":1} 2 3 3 2 1 [nobody] 2 0\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}

	must(t, errors.Join(c.Hide(ctx, "..", "test", time.Time{}), c.Unhide(ctx, ".."), c.DeleteMember(ctx, "a.b", "z")))
	_, gone := c.Member(ctx, "a.b", "z", client.Query{})
	must(t, c.DeleteBoard(ctx, "a.b"))
	if _, err := c.Board(ctx, "a.b"); !client.IsNotFound(err) || !client.IsNotFound(gone) {
		t.Errorf("what was deleted gives %v and %v", gone, err)
	}
}

func TestClientMovesOnFromANodeThatIsDown(t *testing.T) {
	t.Parallel()
	n, down := startNode(t), httptest.NewServer(nil)
	down.Close()
	_, err := connect(t, client.Config{URL: down.URL + ", " + n.URL}).Submit(t.Context(), &client.Event{Board: "b", Member: "ana", Add: "1"})
	must(t, err)
	n.holds("b", "ana=1")
}

func TestClientWaitsAsLongAsAPartlyRefusedBatchSays(t *testing.T) {
	t.Parallel()
	const applied, idsFull = `{"outcome":"applied"}`, `{"outcome":"refused","code":"ids_full"}`
	for retryAfter, wantRequests := range map[string]int64{"1": 2, "600": 1} {
		var requests atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) > 1 {
				fmt.Fprintf(w, `{"results":[%s]}`, applied)
				return
			}
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(http.StatusMultiStatus)
			fmt.Fprintf(w, `{"results":[%s,%s]}`, applied, idsFull)
		}))
		t.Cleanup(server.Close)
		began := time.Now()
		events := []client.Event{{Board: "b", Member: "ana", Add: "1"}, {Board: "b", Member: "bo", Add: "1"}}
		results, err := connect(t, client.Config{URL: server.URL}).Write(t.Context(), events)
		gaveUp := err != nil && results[1].Code == "ids_full"
		waited := err == nil && time.Since(began) >= time.Second
		if requests.Load() != wantRequests || !gaveUp && !waited {
			t.Errorf("with Retry-After %s: %d requests in %v gave %v, %v",
				retryAfter, requests.Load(), time.Since(began), results, err)
		}
	}
}
