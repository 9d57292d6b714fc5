package client

import (
	"context"
	stdjson "encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/internal/problem"
)

const (
	scoresPath = "/v1/scores"
	// A request stays within the node's limits of 10,000 events and 8 MiB.
	requestEvents = 10_000
	requestBytes  = 4 << 20
)

// Event changes one member's score. Give exactly one of Add, Set, Best and Action.
type Event struct {
	Board  string `json:"board"`
	Member string `json:"member"`
	Add    Score  `json:"add,omitzero"`
	Set    Score  `json:"set,omitzero"`
	Best   Score  `json:"best,omitzero"`
	// Action adds the board's weight for it, times Count if that is given, times the boost of each of Tags.
	Action string   `json:"action,omitzero"`
	Count  int      `json:"count,omitzero"`
	Tags   []string `json:"tags,omitempty"`
	User   string   `json:"user,omitzero"`
	// ID makes the event count once. The client sets one if there is neither ID nor Source; set
	// your own, such as a match's, to be safe across restarts of your program too.
	ID string `json:"id,omitzero"`
	// Source and a rising Seq, from 1, stand in for ID where one goroutine sends them in order.
	Source string             `json:"source,omitzero"`
	Seq    uint64             `json:"seq,omitzero"`
	At     time.Time          `json:"at,omitzero"`
	Meta   stdjson.RawMessage `json:"meta,omitempty"`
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
	results, encoded := make([]Result, len(events)), make([][]byte, len(events))
	ordered := make([]bool, len(events))
	for i := range events {
		ordered[i] = events[i].Source != ""
		results[i] = Result{Member: events[i].Member, Outcome: Unknown, Detail: "the event was not confirmed"}
	}
	for i := range events {
		c.identify(&events[i])
		var err error
		if encoded[i], err = json.Marshal(&events[i]); err != nil {
			return results, fmt.Errorf("event %d: %w", i, err)
		}
	}
	for start, end := 0, 0; start < len(events); start = end {
		for bytes := 0; end < len(events) && end-start < requestEvents && bytes < requestBytes; end++ {
			bytes += len(encoded[end])
		}
		if err := c.writeBatch(ctx, encoded[start:end], results[start:end], ordered[start:end]); err != nil {
			if start > 0 {
				err = fmt.Errorf("from event %d on: %w", start, err)
			}
			return results, err
		}
	}
	return results, nil
}

func (c *Client) identify(e *Event) {
	if e.ID == "" && e.Source == "" {
		e.ID = c.idPrefix + strconv.FormatUint(c.lastID.Add(1), 36)
	}
}

// writeBatch resends what was not taken before anything later is sent, as a source requires.
func (c *Client) writeBatch(ctx context.Context, encoded [][]byte, results []Result, ordered []bool) error {
	open := make([]int, len(encoded))
	for i := range open {
		open[i] = i
	}
	return c.retry(ctx, func() error {
		var body []byte
		for _, i := range open {
			body = append(append(body, ','), encoded[i]...)
		}
		body[0] = '['
		res, err := c.exchange(ctx, request{method: http.MethodPost, path: scoresPath, body: append(body, ']')})
		if err != nil {
			return err
		}
		var answer struct {
			Results []Result `json:"results"`
		}
		if err := json.Unmarshal(res.body, &answer); err != nil || len(answer.Results) != len(open) {
			return unreachable{fmt.Errorf("the answer to %d events is not their results: %.100q", len(open), res.body)}
		}
		// Events whose outcome is unknown come with a 503. They must not wait for those that were refused.
		var pause time.Duration
		if res.status == http.StatusMultiStatus {
			pause = res.retryAfter
		}
		sent := open
		open = nil
		for n, r := range answer.Results {
			i, code := sent[n], problem.Code(r.Code)
			results[i] = r
			if r.Outcome == Unknown || code == problem.IDsFull || code.Retryable() && ordered[i] {
				open = append(open, i)
				err = &Error{Status: http.StatusServiceUnavailable, Code: r.Code, Detail: r.Detail, retryAfter: pause}
			}
		}
		return err
	})
}
