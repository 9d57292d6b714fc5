package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Recorded is an event with what became of it.
type Recorded struct {
	Ref         string    `json:"ref"`
	Board       string    `json:"board"`
	Entity      string    `json:"entity"`
	ID          string    `json:"id"`
	At          time.Time `json:"at"`
	Op          string    `json:"op"`
	Operand     Score     `json:"operand"`
	Outcome     Outcome   `json:"outcome"`
	Before      Score     `json:"before"`
	After       Score     `json:"after"`
	Key         string    `json:"key"`
	RuleVersion int       `json:"ruleVersion"`
	Detail      string    `json:"detail"`
	Member      string    `json:"member"`
	Undo        bool      `json:"undo"`
	Blocked     bool      `json:"blocked"`
	// These have each column's score, on a board that has several.
	Operands     []Score `json:"operands"`
	BeforeScores []Score `json:"beforeScores"`
	AfterScores  []Score `json:"afterScores"`
}

// EventQuery selects events. From and To read as in the API.
type EventQuery struct {
	Board, From, To, Cursor string
	// User picks the events that name this user.
	User string
	// Entity is the member's entity, and "member" by default. An export of all members' events has every
	// entity by default.
	Entity string
}

func (q EventQuery) values() url.Values {
	v := url.Values{"board": {q.Board}, "from": {q.From}, "to": {q.To}}
	if q.Entity != "" {
		v.Set("entity", q.Entity)
	}
	if q.User != "" {
		v.Set("user", q.User)
	}
	if q.Cursor != "" {
		v.Set("cursor", q.Cursor)
	}
	return v
}

// EventPage is a page of a member's events, oldest first.
type EventPage struct {
	Events []Recorded `json:"events"`
	Next   string     `json:"next"`
	// Incomplete says why some events that should have been kept are missing.
	Incomplete string `json:"incomplete"`
}

// Events returns a page of a member's events.
func (c *Client) Events(ctx context.Context, member string, q EventQuery) (EventPage, error) {
	return get[EventPage](ctx, c, entityPath(member)+"/events", q.values())
}

// EventExport is a stream of events. If the stream breaks off, Read fails.
type EventExport struct {
	io.ReadCloser
	// Incomplete says why some events that should have been kept are missing.
	Incomplete string
}

// ExportEvents streams all members' events as "jsonl" or "parquet". The caller closes it.
func (c *Client) ExportEvents(ctx context.Context, format string, q EventQuery) (io.ReadCloser, error) {
	export, err := c.ExportEventsOf(ctx, "", format, q)
	return export.ReadCloser, err
}

// ExportEventsOf is ExportEvents for one member, or for all members if member is empty.
func (c *Client) ExportEventsOf(ctx context.Context, member, format string, q EventQuery) (EventExport, error) {
	v := q.values()
	v.Set("format", format)
	if member != "" {
		v.Set("member", member)
	}
	body, header, err := c.transport.stream(ctx, request{method: http.MethodGet, path: "/v1/events/export", query: v})
	return EventExport{ReadCloser: body, Incomplete: header.Get("Rung-Incomplete")}, err
}

// Void takes back an event. It finds the event by id or, if id is empty, by ref.
func (c *Client) Void(ctx context.Context, board, member, id, ref string) (Result, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/void", noTimeout: true}
	result, _, err := sendJSON[Result](ctx, c, r, map[string]string{"member": member, "id": id, "ref": ref})
	return result, err
}
