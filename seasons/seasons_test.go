package seasons_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/nodetest"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/seasons"
)

func hourly() *board.Definition {
	return &board.Definition{Name: "b", Periods: &board.Reset{Every: board.EveryHour, Grace: int64(time.Minute)}}
}

func firstPeriod(t *testing.T, n *nodetest.Node, def *board.Definition) seasons.Period {
	t.Helper()
	periods, _, err := n.Periods.List(t.Context(), board.Table{Def: def, Period: calendar.Of(def).First()}, 1)
	nodetest.Must(t, err)
	return periods[0]
}

func TestAPeriodGoesFromOpenToTheHistoryDatabase(t *testing.T) {
	lastMinuteOfTheHour := time.Date(2030, 1, 1, 9, 59, 0, 0, time.UTC)
	n := nodetest.Start(t, nodetest.Options{KeepFinal: 5 * time.Minute, At: lastMinuteOfTheHour})
	def := n.Define(hourly())
	n.Submit(nodetest.Set("b", "ana", 5))
	late := nodetest.Set("b", "bo", 7)
	late.At = new(n.Clock.Now().UnixNano())

	n.Time.Advance(time.Minute + time.Second)
	if got := n.Submit(late); got != "applied" || firstPeriod(t, n, def).State != seasons.StateClosing {
		t.Fatalf("in the grace, an event is %s and the period is %+v", got, firstPeriod(t, n, def))
	}
	n.Time.Advance(time.Minute)
	n.PassTimeUntil("the period was stored", func() bool { return firstPeriod(t, n, def).Stored })
	inMemory := firstPeriod(t, n, def)
	if got := n.Submit(late); got != "late" || inMemory.Archived || *inMemory.Total != 2 {
		t.Fatalf("after the grace, an event is %s and the period is %+v", got, inMemory)
	}

	n.Time.Advance(5 * time.Minute)
	n.PassTimeUntil("the period left memory", func() bool { return firstPeriod(t, n, def).Archived })
	n.ExpectTop("b", inMemory.ID, "bo=7 ana=5")
	if archived := firstPeriod(t, n, def); archived.Checksum != inMemory.Checksum {
		t.Errorf("the checksum went from %s to %s", inMemory.Checksum, archived.Checksum)
	}
	view, err := n.Reader.Open(t.Context(), "b", reads.Need{})
	nodetest.Must(t, err)
	placings, err := n.Periods.Placings(t.Context(), &view, seasons.PlacingsQuery{Member: "ana", Limit: 10})
	if len(placings) != 1 || placings[0].Entry.Ranks[board.Ordinal] != 2 {
		t.Errorf("ana's placings are %+v, %v", placings, err)
	}
}

func TestADamagedCopyIsFoundAndStoredAgain(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{KeepFinal: time.Hour})
	def := n.Define(&board.Definition{Name: "b", Periods: new(board.Reset)})
	n.Submit(nodetest.Set("b", "ana", 5))
	n.ClosePeriod("b", "1")
	n.PassTimeUntil("the period was stored", func() bool { return n.PeriodStatus(def).Scope(false).Stored == 1 })
	nodetest.Must(t, n.Config.History.Clear(t.Context(), board.TableID{Board: def.Incarnation, Period: 1}))
	for _, want := range []int{1, 0} {
		if report, err := n.Operations.Reconciler.Reconcile(t.Context()); report.Faults != want {
			t.Errorf("the report is %+v, %v, want %d faults", report, err, want)
		}
	}
}

func TestAPeriodThatIsClosedAtTheInstantOfItsBoardsCreationBecomesFinal(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	def := n.Define(&board.Definition{Name: "b", Periods: new(board.Reset)})
	n.Submit(nodetest.Set("b", "ana", 5))
	_, err := n.Boards.Catalog.Change(t.Context(), "", catalog.ClosePeriod{Name: "b", Period: 1})
	nodetest.Must(t, err)
	n.PassTimeUntil("the period was final", func() bool { return n.PeriodStatus(def).Scope(false).Final == 1 })
}

func TestAnAnnouncementIsRepeatedUnchangedUntilItIsTaken(t *testing.T) {
	received := make(chan string, 100)
	var calls atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- r.Header.Get("Webhook-Id") + " " + string(body)
		if calls.Add(1) < 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer receiver.Close()
	n := nodetest.Start(t, nodetest.Options{KeepFinal: time.Hour, WebhookURL: receiver.URL})
	def := n.Define(&board.Definition{Name: "b", Periods: new(board.Reset)})
	n.Submit(nodetest.Set("b", "ana", 5))
	n.ClosePeriod("b", "1")
	n.PassTimeUntil("the period was announced", func() bool { return n.PeriodStatus(def).Scope(false).Announced == 1 })
	first := <-received
	if len(received) != 2 || <-received != first || <-received != first || !strings.Contains(first, `"total":1`) {
		t.Errorf("there were %d calls, and the first was %s", calls.Load(), first)
	}
}

func TestATournamentEndsOnceAndGoesOnShowing(t *testing.T) {
	var calls atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer receiver.Close()
	n := nodetest.Start(t, nodetest.Options{KeepFinal: time.Minute, WebhookURL: receiver.URL})
	start := n.Clock.Now().Add(time.Minute).UnixNano()
	def := n.Define(&board.Definition{Name: "b", Periods: &board.Reset{
		Every: board.EveryOnce, Start: start, Length: int64(2 * time.Minute), Grace: int64(time.Minute),
	}})
	undated := nodetest.Set("b", "ana", 5)
	dated := nodetest.Set("b", "bo", 7)
	dated.At = &start
	for _, step := range []struct {
		after time.Duration
		event board.Event
		want  string
	}{
		{0, undated, "not_open"},
		{2 * time.Minute, undated, "applied"},
		{time.Minute + time.Second, undated, "late"},
		{0, dated, "applied"},
		{time.Minute, dated, "late"},
	} {
		n.Time.Advance(step.after)
		if got := n.Submit(step.event); got != step.want {
			t.Errorf("at %v the event of %s is %s, want %s", n.Clock.Now(), step.event.Member, got, step.want)
		}
	}
	n.PassTimeUntil("the period was announced", func() bool { return n.PeriodStatus(def).Scope(false).Announced == 1 })
	n.Time.Advance(10 * time.Minute)
	n.PassTimeUntil("the period left memory", func() bool { return firstPeriod(t, n, def).Archived })
	n.ExpectTop("b", "", "bo=7 ana=5")
	periods, _, err := n.Periods.List(t.Context(), board.Table{Def: def}, 10)
	if len(periods) != 1 || calls.Load() != 1 || err != nil {
		t.Errorf("there are %d periods and %d webhooks (%v), want one of each", len(periods), calls.Load(), err)
	}
}
