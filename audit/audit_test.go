package audit_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/nodetest"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/service"
)

func add(member, amount, id string) board.Event {
	return board.Event{Board: "b", Member: member, Op: board.OpAdd, Amount: amount, ID: id}
}

// expectTrail compares the events of a search, each written as "op:outcome".
func expectTrail(t *testing.T, n *nodetest.Node, q audit.Query, want string) (events []audit.Event) {
	t.Helper()
	var got []string
	missing, err := n.Trail.Search(t.Context(), q, func(event audit.Event) error {
		events = append(events, event)
		got = append(got, event.Op+":"+event.Outcome)
		return nil
	})
	if strings.Join(got, " ") != want || missing.Detail != "" || err != nil {
		t.Fatalf("the trail is %q, %+v, %v, want %q", got, missing, err, want)
	}
	return events
}

func TestTheTrailIsSearchedByMemberTimeAndPlace(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Define(&board.Definition{Name: "b", Max: new(int64(10))})
	n.Submit(add("ana", "1", "a"), add("anatole", "1", "a"), add("ana", "1", "a"))
	n.Time.Advance(time.Minute)
	n.Submit(add("ana", "50", "b"))
	events := expectTrail(t, n, audit.Query{Member: "ana"}, "add:applied add:duplicate add:refused")
	expectTrail(t, n, audit.Query{Member: "ana", After: events[0].Ref}, "add:duplicate add:refused")
	expectTrail(t, n, audit.Query{Member: "ana", To: &events[1].At}, "add:applied add:duplicate")
	expectTrail(t, n, audit.Query{Member: "ana", Board: "other"}, "")
	expectTrail(t, n, audit.Query{Changes: true}, "define:applied")
	if refused := events[2]; refused.Code != problem.OutOfBounds || refused.Operand.Score != 50 ||
		refused.KeyName != "test" {
		t.Errorf("the refused event is %+v", refused)
	}
}

func TestAVoidTakesOneEventBackOnce(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Submit(add("ana", "1", "a"), add("ana", "20", "b"), add("ana", "300", "c"))
	events := expectTrail(t, n, audit.Query{Member: "ana"}, "add:applied add:applied add:applied")
	void := func(event service.EventRef) (board.Result, error) {
		event.Board = "b"
		event.Member = "ana"
		return n.Scores.Void(t.Context(), service.Caller{}, event)
	}
	if result, err := void(service.EventRef{ID: "b"}); result.Outcome != board.OutcomeApplied {
		t.Errorf("the void gives %+v, %v", result, err)
	}
	if result, err := void(service.EventRef{Ref: events[1].Ref}); result.Outcome != board.OutcomeUnchanged {
		t.Errorf("the second void of the event gives %+v, %v", result, err)
	}
	if _, err := void(service.EventRef{ID: "z"}); err == nil || problem.From(err).Code != problem.EventNotFound {
		t.Errorf("the void of an unknown event gives %v", err)
	}
	n.ExpectTop("b", "", "ana=301")
}

func TestAnErasedMemberLeavesOnlyTheirPlaceInFinalStandings(t *testing.T) {
	for name, keepFinal := range map[string]time.Duration{"in memory": time.Hour, "archived": 0} {
		t.Run(name, func(t *testing.T) {
			n := nodetest.Start(t, nodetest.Options{KeepFinal: max(keepFinal, time.Nanosecond)})
			def := n.Define(&board.Definition{Name: "b", Periods: new(board.Reset)})
			n.Submit(add("ana", "3", ""), add("bo", "2", ""), add("cy", "1", ""))
			n.ClosePeriod("b", "1")
			n.PassTimeUntil("the period was stored", func() bool {
				status := n.PeriodStatus(def)
				return status.Scope(false).Stored == 1 && (keepFinal > 0 || status.Evicted == 1)
			})
			n.Submit(add("bo", "5", ""))

			receipt, err := n.Moderation.Erase(t.Context(), service.Caller{}, "", "bo")
			nodetest.Must(t, err)
			n.ExpectTop("b", "1", "ana=3 =2 cy=1")
			n.ExpectTop("b", "", "")
			expectTrail(t, n, audit.Query{Member: "bo"}, "")
			if got := n.Submit(add("bo", "1", "")); got != "erased" {
				t.Errorf("an erased member's event is %s", got)
			}
			n.PassTimeUntil("the database was rid of the member", func() bool {
				now, err := n.Receipts.Get(t.Context(), receipt.ID)
				return err == nil && now.Regions["local"].Database
			})
			if report, err := n.Operations.Reconciler.Reconcile(t.Context()); report.Faults > 0 || err != nil {
				t.Errorf("after the erasure, the report is %+v, %v", report, err)
			}
		})
	}
}

func TestAHideHasCachesPurged(t *testing.T) {
	var purges atomic.Int64
	cache := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { purges.Add(1) }))
	defer cache.Close()
	n := nodetest.Start(t, nodetest.Options{PurgeURL: cache.URL})
	_, err := n.Moderation.Hide(t.Context(), service.Caller{}, board.Hide{Member: "ana"})
	nodetest.Must(t, err)
	n.PassTimeUntil("the cache was purged", func() bool { return purges.Load() == 1 })
}
