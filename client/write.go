package client

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"net/url"
	"time"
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
	Tags   []string `json:"tags,omitzero,omitempty"`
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
	Meta   stdjson.RawMessage `json:"meta,omitzero,omitempty"`
	// IfNewer has a Set leave a score alone that was written at a later At.
	IfNewer  bool     `json:"ifNewer,omitzero"`
	Segments Segments `json:"segments,omitzero,omitempty"`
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
	Score   Score   `json:"score,omitzero"`
	Outcome Outcome `json:"outcome"`
	Code    string  `json:"code,omitzero"`
	Detail  string  `json:"detail,omitzero"`
	Board   string  `json:"board,omitzero"`
	// Scores has each column's score, on a board that has several.
	Scores []Score `json:"scores,omitzero"`
	// Rank and PreviousRank are set by WriteRanked. PreviousRank is 0 for a newcomer.
	Rank         int `json:"rank,omitzero"`
	PreviousRank int `json:"previousRank,omitzero"`
	// AttemptsLeft is nil unless the board limits attempts.
	AttemptsLeft *int `json:"attemptsLeft,omitzero"`
	// Created says that the event created its board.
	Created bool `json:"created,omitzero"`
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
	batch := c.NewBatch()
	batch.query = query
	for i := range events {
		if err := batch.Add(&events[i]); err != nil {
			results := make([]Result, len(events))
			for i := range events {
				results[i] = unconfirmed(events[i].Member)
			}
			return results, err
		}
	}
	sendErr := batch.Send(ctx)
	results, err := batch.Results()
	return results, cmp.Or(sendErr, err)
}
