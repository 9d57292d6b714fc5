package client

import (
	"context"
	stdjson "encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/internal/problem"
)

const (
	scoresPath = "/v1/scores"
	// A request stays within the node's limits of 10,000 events and 8 MiB.
	maxRequestEvents = 10_000
	maxRequestBytes  = 4 << 20
)

// Event changes one member's score. Give exactly one of Add, Set, Best and Action.
type Event struct {
	Board  string `json:"board"`
	Member string `json:"member"`
	Add    Score  `json:"add,omitzero"`
	Set    Score  `json:"set,omitzero"`
	Best   Score  `json:"best,omitzero"`
	// Action adds the weight that the board gives this action, times Count if that is given, times the boost
	// of each of Tags.
	Action string   `json:"action,omitzero"`
	Count  int      `json:"count,omitzero"`
	Tags   []string `json:"tags,omitempty"`
	User   string   `json:"user,omitzero"`
	// Undo takes back the User's Action, which must be one that counts once.
	Undo bool `json:"undo,omitzero"`
	// ID makes the event count once. The client sets one if there is neither ID nor Source; set
	// your own, such as a match's, to be safe across restarts of your program too.
	ID string `json:"id,omitzero"`
	// Source and Seq can be used instead of ID if one goroutine sends the source's events in order. Seq
	// starts at 1 and rises.
	Source string             `json:"source,omitzero"`
	Seq    uint64             `json:"seq,omitzero"`
	At     time.Time          `json:"at,omitzero"`
	Meta   stdjson.RawMessage `json:"meta,omitempty"`
	// IfNewer has a Set leave a score alone that was written at a later At.
	IfNewer  bool     `json:"ifNewer,omitzero"`
	Segments Segments `json:"segments,omitempty"`
}

// Outcome is what became of an event.
type Outcome string

// The outcomes. Duplicate also follows the client's own retry of an event that had been taken.
const (
	Applied   Outcome = "applied"
	Unchanged Outcome = "unchanged"
	Duplicate Outcome = "duplicate"
	Refused   Outcome = "refused"
	Unknown   Outcome = "unknown"
)

// Result is the answer to one event.
type Result struct {
	Member  string  `json:"member"`
	Score   Score   `json:"score"`
	Outcome Outcome `json:"outcome"`
	Code    string  `json:"code"`
	Detail  string  `json:"detail"`
	Board   string  `json:"board"`
	// Scores has each column's score, on a board that has several.
	Scores []Score `json:"scores"`
	// Rank and PreviousRank are set by WriteRanked. PreviousRank is 0 for a newcomer.
	Rank         int `json:"rank"`
	PreviousRank int `json:"previousRank"`
	// AttemptsLeft is nil unless the board limits attempts.
	AttemptsLeft *int `json:"attemptsLeft"`
	// Created says that the event created its board.
	Created bool `json:"created"`
}

// Err is nil if the event was taken.
func (r Result) Err() error {
	if r.Outcome == Refused || r.Outcome == Unknown {
		return &Error{Code: r.Code, Detail: r.Detail}
	}
	return nil
}

// Write sends any number of events, in order, and returns a result for each. An event that a
// board refuses is no error: check its result. Write puts the ids that it makes into events, so
// after an error the same slice can be written again and nothing counts twice.
func (c *Client) Write(ctx context.Context, events []Event) ([]Result, error) {
	return c.write(ctx, events, nil)
}

// WriteRanked is Write whose results have each member's rank, after the request and before it.
func (c *Client) WriteRanked(ctx context.Context, events []Event) ([]Result, error) {
	return c.write(ctx, events, url.Values{"rank": {"true"}})
}

func (c *Client) write(ctx context.Context, events []Event, query url.Values) ([]Result, error) {
	results := make([]Result, len(events))
	for i := range events {
		results[i] = Result{Member: events[i].Member, Outcome: Unknown, Detail: "the event was not confirmed"}
	}
	pending := make([]pendingEvent, len(events))
	for i := range events {
		c.ensureID(&events[i])
		encoded, err := json.Marshal(&events[i])
		if err != nil {
			return results, fmt.Errorf("event %d: %w", i, err)
		}
		pending[i] = pendingEvent{encoded: encoded, hasSource: events[i].Source != "", result: &results[i]}
	}
	for start := 0; start < len(pending); {
		batch := firstBatch(pending[start:])
		if err := writeBatch(ctx, c.transport, batch, query); err != nil {
			if start > 0 {
				err = fmt.Errorf("from event %d on: %w", start, err)
			}
			return results, err
		}
		start += len(batch)
	}
	return results, nil
}

// pendingEvent is an event that has yet to get its final result.
type pendingEvent struct {
	encoded   []byte
	hasSource bool
	result    *Result
}

// firstBatch returns as many of the first events as go into one request.
func firstBatch(events []pendingEvent) []pendingEvent {
	size := 0
	for i, e := range events {
		if i == maxRequestEvents || size >= maxRequestBytes {
			return events[:i]
		}
		size += len(e.encoded)
	}
	return events
}

// writeBatch sends one request, and then resends those of its events that were not taken. It finishes before any later
// event is sent, which keeps the events of a source in order.
func writeBatch(ctx context.Context, t *transport, pending []pendingEvent, query url.Values) error {
	return t.withRetries(ctx, func() error {
		r := request{method: http.MethodPost, path: scoresPath, query: query, body: jsonArray(pending)}
		res, err := t.exchange(ctx, r)
		if err != nil {
			return err
		}
		var answer struct {
			Results []Result `json:"results"`
		}
		if err := json.Unmarshal(res.body, &answer); err != nil || len(answer.Results) != len(pending) {
			cause := fmt.Errorf("the answer to %d events is not their results: %.100q", len(pending), res.body)
			return noAnswerError{cause}
		}
		var resend []pendingEvent
		for i, e := range pending {
			*e.result = answer.Results[i]
			if e.result.Outcome == Unknown || problem.Code(e.result.Code).ResendInBatch(e.hasSource) {
				resend = append(resend, e)
			}
		}
		if len(resend) == 0 {
			return nil
		}
		pending = resend
		last := resend[len(resend)-1].result
		refusal := &Error{Status: http.StatusServiceUnavailable, Code: last.Code, Detail: last.Detail}
		// Retry-After is for the refused events. A 503 means that the outcome of others is unknown, and those must
		// not wait that long.
		if res.status == http.StatusMultiStatus {
			refusal.retryAfter = res.retryAfter
		}
		return refusal
	})
}

func jsonArray(events []pendingEvent) []byte {
	array := []byte{'['}
	for i, e := range events {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, e.encoded...)
	}
	return append(array, ']')
}
