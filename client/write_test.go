package client

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
)

var applied = Result{Outcome: Applied}

func refused(code string) Result { return Result{Outcome: Refused, Code: code, Detail: code} }

func readEvents(t *testing.T, r *http.Request) (events []Event) {
	if err := json.UnmarshalRead(r.Body, &events); err != nil {
		t.Error(err)
	}
	return events
}

// writeResults answers a batch with the status that a node would give it.
func writeResults(t *testing.T, w http.ResponseWriter, events []Event, decide func(Event) Result) {
	status := http.StatusOK
	var results []Result
	for _, e := range events {
		result := decide(e)
		result.Member = e.Member
		results = append(results, result)
		switch result.Outcome {
		case Unknown:
			status = http.StatusServiceUnavailable
		case Refused:
			status = max(status, http.StatusMultiStatus)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.MarshalWrite(w, map[string][]Result{"results": results}); err != nil {
		t.Error(err)
	}
}

func TestAWriteWhoseAnswerIsLostIsResentWithTheSameIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids []string
		c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
			events := readEvents(t, r)
			ids = append(ids, events[0].ID, events[1].ID)
			if r.Host == "b" {
				writeResults(t, w, events, func(Event) Result { return applied })
			}
		})
		events := []Event{{Member: "ana"}, {Member: "bo"}}
		_, err := c.Write(t.Context(), events)
		want := []string{events[0].ID, events[1].ID, events[0].ID, events[1].ID}
		if err != nil || !slices.Equal(ids, want) || ids[0] == ids[1] {
			t.Errorf("the ids %q were sent, want %q; the error is %v", ids, want, err)
		}
	})
}

func TestWhichEventsOfABatchAreResent(t *testing.T) {
	for name, c := range map[string]struct {
		source string
		first  Result
		resent bool
	}{
		"an unknown outcome":         {"", Result{Outcome: Unknown, Code: "outcome_unknown"}, true},
		"a full table of ids":        {"", refused("ids_full"), true},
		"a rate limit with an id":    {"", refused("rate_limited"), false},
		"a rate limit with a source": {"game", refused("rate_limited"), true},
		"a refusal for good":         {"game", refused("out_of_bounds"), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent []string
			client := newClient(t, func(w http.ResponseWriter, r *http.Request) {
				writeResults(t, w, readEvents(t, r), func(e Event) Result {
					sent = append(sent, e.Member)
					if len(sent) == 2 {
						return c.first
					}
					return applied
				})
			})
			results, err := client.Write(t.Context(), []Event{{Member: "ana"}, {Member: "bo", Source: c.source}})
			want := []string{"ana", "bo"}
			if c.resent {
				want = append(want, "bo")
			}
			if err != nil || !slices.Equal(sent, want) || (results[1].Err() == nil) != c.resent {
				t.Errorf("%s: %v were sent, and gave %+v, %v", name, sent, results, err)
			}
		})
	}
}

func TestALongWriteIsSplitAndSaysWhereItFailed(t *testing.T) {
	var sizes []int
	c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
		events := readEvents(t, r)
		sizes = append(sizes, len(events))
		if len(sizes) > 1 {
			refuse(w, http.StatusForbidden, "forbidden")
			return
		}
		writeResults(t, w, events, func(Event) Result { return applied })
	})
	results, err := c.Write(t.Context(), make([]Event, maxRequestEvents+1))
	if !slices.Equal(sizes, []int{maxRequestEvents, 1}) || !strings.HasPrefix(fmt.Sprint(err), "from event 10000 on") {
		t.Fatalf("batches of %v gave %v", sizes, err)
	}
	if last := results[maxRequestEvents-1:]; last[0].Outcome != Applied || last[1].Outcome != Unknown {
		t.Errorf("the last results are %+v", last)
	}
}

func TestSubmissionsShareRequestsAndAMalformedOneFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		largestBatch := 0
		c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			events := readEvents(t, r)
			mu.Lock()
			defer mu.Unlock()
			largestBatch = max(largestBatch, len(events))
			if slices.ContainsFunc(events, func(e Event) bool { return e.Member == "50" }) {
				refuse(w, http.StatusBadRequest, "invalid_request")
				return
			}
			writeResults(t, w, events, func(Event) Result { return applied })
		})
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() {
				member := fmt.Sprint(i)
				result, err := c.Submit(t.Context(), &Event{Member: member})
				if result.Member != member || (err != nil) != (i == 50) {
					t.Errorf("member %s gets %+v, %v", member, result, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if want := 100 - maxSenders; largestBatch != want {
			t.Errorf("the largest batch has %d events, want %d", largestBatch, want)
		}
	})
}

func TestAnAccumulatorSendsExactSumsAndKeepsThoseThatWereTurnedAway(t *testing.T) {
	answers := map[string]Result{"ana": applied, "bo": refused("memory_full"), "cy": refused("out_of_bounds")}
	sent := map[string][]Event{}
	a := newClient(t, func(w http.ResponseWriter, r *http.Request) {
		writeResults(t, w, readEvents(t, r), func(e Event) Result {
			sent[e.Member] = append(sent[e.Member], e)
			return answers[e.Member]
		})
	}).NewAccumulator()
	for member := range answers {
		for _, amount := range []Score{Int(10), Float(0.1), "0.20000000000000004"} {
			if err := a.Add("arcade", member, amount); err != nil {
				t.Fatal(err)
			}
		}
	}
	if a.Add("a/b", "ana", "1") == nil || a.Add("arcade", "", "1") == nil || a.Add("arcade", "ana", "one") == nil {
		t.Error("an increment that would have a whole flush refused is accepted")
	}
	if err := a.Flush(t.Context()); !strings.Contains(fmt.Sprint(err), "cy on arcade: out_of_bounds") {
		t.Errorf("the first flush gives %v", err)
	}
	answers["bo"] = applied
	if err := a.Flush(t.Context()); err != nil {
		t.Errorf("the second flush gives %v", err)
	}
	if len(sent["ana"]) != 1 || len(sent["cy"]) != 1 || len(sent["bo"]) != 2 {
		t.Fatalf("the events sent are %+v", sent)
	}
	if bo := sent["bo"]; bo[1].ID != bo[0].ID || bo[1].Add != "10.3" {
		t.Errorf("the sum that was turned away was sent as %+v", bo)
	}
}

func TestAnAccumulatorFlushesAtIntervalsAndAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var flushes []time.Duration
		a := newClient(t, func(w http.ResponseWriter, r *http.Request) {
			flushes = append(flushes, time.Since(start))
			writeResults(t, w, readEvents(t, r), func(Event) Result { return applied })
		}).NewAccumulator()
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { a.Run(ctx, time.Minute, func(err error) { t.Error(err) }) })
		for range 2 {
			time.Sleep(40 * time.Second)
			if err := a.Add("arcade", "ana", "1"); err != nil {
				t.Error(err)
			}
		}
		cancel()
		running.Wait()
		if want := []time.Duration{time.Minute, 80 * time.Second}; !slices.Equal(flushes, want) {
			t.Errorf("sums were sent after %v, want %v", flushes, want)
		}
	})
}
