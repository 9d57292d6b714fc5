package service_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/nodetest"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/service"
)

func add(name, member, amount string) board.Event {
	return board.Event{Board: name, Member: member, Op: board.OpAdd, Amount: amount}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFirstWriteCreatesItsBoardUnlessItIsRefused(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	action := board.Event{Board: "c", Member: "ana", Op: board.OpAction, Action: "like"}
	expect(t, n.Submit(add("a", "ana", "1.5"), add("b", "ana", "0.00001"), action),
		"applied excess_digits unknown_action")
	n.ExpectTop("a", "", "ana=1.5")
	if boards, _, _ := n.Boards.Read(); boards.Len() != 1 {
		t.Errorf("there are %d boards, want 1", boards.Len())
	}
}

func TestRanksAreThoseAfterTheWholeRequest(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	var events []board.Event
	for i := range 150 {
		events = append(events, nodetest.Set("b", fmt.Sprint("m", i), i))
	}
	results, err := n.Scores.Submit(t.Context(), service.Caller{}, events, service.Options{WithRanks: true})
	nodetest.Must(t, err)
	for i, result := range results {
		if result.Rank != len(events)-i || result.Standing.Score != int64(i)*1000 || result.Def.Decimals != 3 {
			t.Fatalf("result %d is %+v", i, result)
		}
	}
}

func TestAUserOverTheLimitHoldsUpTheirSourceUntilTimeHasPassed(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Define(&board.Definition{Name: "b", EventsPerUserPerSecond: 1})
	events := []board.Event{add("b", "ana", "1"), add("b", "ana", "2"), add("b", "bo", "4")}
	for i := range events {
		events[i].Source = "server"
		events[i].Seq = uint64(i)
	}
	expect(t, n.Submit(events...), "applied rate_limited rate_limited")
	n.Time.Advance(time.Second)
	expect(t, n.Submit(events[1:]...), "applied applied")
	expect(t, n.Submit(events...), "duplicate duplicate duplicate")
	n.ExpectTop("b", "", "bo=4 ana=3")
}

func TestAQueueDealsWithARefusalBeforeItsLaterEventsAreTaken(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{Shards: 1})
	n.Define(&board.Definition{Name: "b", Max: new(int64(5))})
	events := []board.Event{add("b", "ana", "9"), add("b", "bo", "1")}
	results, err := n.Scores.Submit(t.Context(), service.Caller{}, events, service.Options{FromQueue: true})
	nodetest.Must(t, err)
	if results[0].Refusal.Code != problem.OutOfBounds || !results[1].Refusal.Code.Resend() {
		t.Errorf("the results are %+v", results)
	}
	n.ExpectTop("b", "", "")
}

func TestNothingIsWrittenForACallerWhoHasGone(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Define(&board.Definition{Name: "b"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := n.Scores.Submit(ctx, service.Caller{}, []board.Event{add("b", "ana", "1")}, service.Options{})
	if err == nil {
		t.Error("the write was taken")
	}
	n.ExpectTop("b", "", "")
}

func TestAHideEndsAtItsTime(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Submit(add("b", "ana", "2"), add("b", "bo", "1"))
	hide := board.Hide{Member: "ana", Until: new(n.Clock.Now().Add(time.Hour).UnixNano())}
	_, err := n.Moderation.Hide(t.Context(), service.Caller{}, hide)
	nodetest.Must(t, err)
	n.Time.Advance(59 * time.Minute)
	n.ExpectTop("b", "", "bo=1")
	n.Time.Advance(time.Minute)
	n.PassTimeUntil("ana showed again", func() bool { return n.Top("b", "") == "ana=2 bo=1" })
}

func TestABoardAndACounterMayShareAName(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Submit(add("daily", "ana", "1"))
	n.Define(&board.Definition{Kind: board.KindCounter, Name: "daily", Counter: &board.Counter{Exact: true}})
	nodetest.Must(t, n.Counters.Visit(t.Context(), "daily", []string{"7", "07", "ana", "7"}))
	view, err := n.Reader.Open(t.Context(), "daily", reads.Need{Kind: board.KindCounter})
	nodetest.Must(t, err)
	for user, want := range map[string]bool{"7": true, "ana": true, "8": false, "bo": false} {
		if count, visited, err := view.CountUsers(t.Context(), user); count != 3 || visited != want {
			t.Errorf("asked for %s, the counter has %d, %v, %v", user, count, visited, err)
		}
	}
	nodetest.Must(t, n.Boards.Delete(t.Context(), service.Caller{}, board.KindCounter, "daily"))
	n.ExpectTop("daily", "", "ana=1")
}
