package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
)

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
	n.expectScores("b", "ana=5000.5")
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
	n.expectScores("b", fmt.Sprint("ana=", good))
	if requests.Load() > good/2 {
		t.Errorf("%d events took %d requests", good, requests.Load())
	}
}

func TestClientReadsAndAdministers(t *testing.T) {
	t.Parallel()
	c := startNode(t).client
	ctx := t.Context()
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

	first, err := c.Top(ctx, "a.b", client.Query{Limit: 1})
	must(t, err)
	rest, err := c.Top(ctx, "a.b", client.Query{Cursor: first.Next, Competition: true})
	must(t, err)
	member, err := c.Member(ctx, "a.b", "x/y", client.Query{Strong: true})
	must(t, err)
	around, err := c.Around(ctx, "a.b", "..", client.Query{Limit: 2})
	must(t, err)
	friends, err := c.Lookup(ctx, "a.b", []string{"x/y", "nobody"}, client.Query{})
	must(t, err)
	sevens, err := c.Count(ctx, "a.b", "", "7", client.Query{})
	must(t, err)
	boards, _, err := c.Boards(ctx, client.Query{})
	must(t, err)
	got := fmt.Sprintln(created, refusal.Code, first.Entries[0].Score, string(first.Entries[0].Meta),
		rest.Entries[1].Rank, member.Rank, member.Total, len(around.Entries), friends.Entries[0].Position,
		friends.Missing, sevens,
		boards[0].Guard.Min)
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
	n := startNode(t)
	down := httptest.NewServer(nil)
	down.Close()
	c := connect(t, client.Config{URL: down.URL + ", " + n.URL})
	_, err := c.Submit(t.Context(), &client.Event{Board: "b", Member: "ana", Add: "1"})
	must(t, err)
	n.expectScores("b", "ana=1")
}

func TestClientWaitsAsLongAsAPartlyRefusedBatchSays(t *testing.T) {
	t.Parallel()
	const applied = `{"outcome":"applied"}`
	const idsFull = `{"outcome":"refused","code":"ids_full"}`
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
