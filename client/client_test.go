package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// handlerTransport serves requests in the caller's goroutine and without a socket, so that synctest's clock can move.
// A handler that writes no body stands for a connection that broke.
type handlerTransport http.HandlerFunc

func (handle handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	handle(recorder, r)
	if recorder.Body.Len() == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return recorder.Result(), nil
}

// newClient returns a client of two nodes, named a and b, that one handler serves.
func newClient(t *testing.T, handle http.HandlerFunc) *Client {
	t.Helper()
	c, err := New(
		Config{URL: "http://a/, http://b", Key: "key", HTTP: &http.Client{Transport: handlerTransport(handle)}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"code":%q,"detail":"refused with %s"}`, code, code)
}

func TestABadConfigurationIsRefused(t *testing.T) {
	for _, cfg := range []Config{
		{}, {URL: "127.0.0.1:7700"}, {URL: "ftp://a"}, {URL: "http://a,"}, {URL: "http://a", RetryFor: time.Hour},
	} {
		if _, err := New(cfg); err == nil {
			t.Errorf("%+v is accepted", cfg)
		}
	}
}

func TestAReadEscapesNamesAndKeepsEveryDigit(t *testing.T) {
	c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
		const want = "/v1/boards/a%20b/members/%2E%2E%2Fc?ranks=competition"
		if r.URL.RequestURI() != want || r.Header.Get("Authorization") != "Bearer key" {
			t.Errorf("the request is %s with %v", r.URL.RequestURI(), r.Header)
		}
		fmt.Fprintln(w, `{"rank":2,"score":9007199254740993.5}`)
	})
	got, err := c.Member(t.Context(), "a b", "../c", Query{Competition: true})
	if err != nil || got.Rank != 2 || got.Score != "9007199254740993.5" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOnlyARetryableFailureIsRetriedAndOnTheNextNode(t *testing.T) {
	for status, want := range map[int][]string{
		http.StatusTooManyRequests:     {"a", "b"},
		http.StatusBadGateway:          {"a", "b"},
		http.StatusServiceUnavailable:  {"a", "b"},
		http.StatusNotFound:            {"a"},
		http.StatusInternalServerError: {"a"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var asked []string
			c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
				asked = append(asked, r.Host)
				if r.Host == "a" {
					w.WriteHeader(status)
				}
				fmt.Fprintln(w, "{}")
			})
			_, err := c.Top(t.Context(), "arcade", Query{})
			if !slices.Equal(asked, want) || (err == nil) != (len(want) == 2) {
				t.Errorf("status %d: nodes %v were asked, want %v; the error is %v", status, asked, want, err)
			}
		})
	}
}

func TestRetriesBackOffAndEndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts []time.Time
		c := newClient(t, func(http.ResponseWriter, *http.Request) { attempts = append(attempts, time.Now()) })
		_, err := c.Top(t.Context(), "arcade", Query{})
		took := time.Since(attempts[0])
		if !errors.Is(err, io.ErrUnexpectedEOF) || took > defaultRetryFor || took < defaultRetryFor-maxRetryDelay {
			t.Errorf("the read gave up after %v with %v", took, err)
		}
		longest := firstRetryDelay
		for i := 1; i < len(attempts); i++ {
			if delay := attempts[i].Sub(attempts[i-1]); delay < longest/2 || delay > longest {
				t.Errorf("delay %d is %v, want %v to %v", i, delay, longest/2, longest)
			}
			longest = min(2*longest, maxRetryDelay)
		}
	})
}

func TestRetryAfterIsWaitedOutUnlessTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		c := newClient(t, func(w http.ResponseWriter, _ *http.Request) {
			attempts++
			w.Header().Set("Retry-After", "4")
			refuse(w, http.StatusTooManyRequests, "busy")
		})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, err := c.Top(ctx, "arcade", Query{})
		refusal, ok := errors.AsType[*Error](err)
		if attempts != 3 || !errors.Is(err, context.DeadlineExceeded) || !ok || refusal.Code != "busy" {
			t.Errorf("%d attempts end with %v", attempts, err)
		}
	})
}

func TestWhatIsNotSafeToRepeatIsTriedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		c := newClient(t, func(http.ResponseWriter, *http.Request) { attempts++ })
		ctx := t.Context()
		errs := []error{
			c.DeleteBoard(ctx, "arcade"), c.DeleteMember(ctx, "arcade", "ana"), c.DeleteCounter(ctx, "visits"),
			c.Replace(ctx, "arcade", "staged"), c.Unhide(ctx, "ana"), c.RestoreRecord(ctx, 1, nil),
		}
		if attempts != len(errs) || slices.Contains(errs, nil) {
			t.Errorf("%d calls made %d attempts, and gave %v", len(errs), attempts, errs)
		}
	})
}

func TestARefusalIsToldFromAnAnswerThatIsNotRungs(t *testing.T) {
	c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "missing") {
			refuse(w, http.StatusNotFound, "board_not_found")
		} else {
			http.NotFound(w, r)
		}
	})
	if _, err := c.Board(t.Context(), "missing"); !IsNotFound(err) {
		t.Errorf("a missing board gives %v", err)
	}
	if _, err := c.Board(t.Context(), "arcade"); IsNotFound(err) || !strings.Contains(fmt.Sprint(err), "answered 404") {
		t.Errorf("another server's 404 gives %v", err)
	}
}

func TestAStreamOutlastsTheTimeoutOfAnAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requestContext context.Context
		c := newClient(t, func(w http.ResponseWriter, r *http.Request) {
			requestContext = r.Context()
			w.Header().Set("Rung-Total", "1")
			fmt.Fprintln(w, "ana,5")
		})
		export, err := c.Export(t.Context(), "arcade", "csv", Query{})
		if err != nil || export.Total != 1 {
			t.Fatalf("got %+v, %v", export, err)
		}
		time.Sleep(2 * attemptTimeout)
		if requestContext.Err() != nil {
			t.Error("the stream was cut off")
		}
		if err := export.Close(); err != nil || requestContext.Err() == nil {
			t.Errorf("closing the stream did not end its request: %v", err)
		}
	})
}
