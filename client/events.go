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
	Board       string    `json:"board,omitzero"`
	Entity      string    `json:"entity,omitzero"`
	ID          string    `json:"id,omitzero"`
	At          time.Time `json:"at"`
	Op          string    `json:"op"`
	Operand     Score     `json:"operand,omitzero"`
	Outcome     Outcome   `json:"outcome"`
	Before      Score     `json:"before,omitzero"`
	After       Score     `json:"after,omitzero"`
	Key         string    `json:"key,omitzero"`
	RuleVersion int       `json:"ruleVersion,omitzero"`
	Detail      string    `json:"detail,omitzero"`
	Member      string    `json:"member,omitzero"`
	Undo        bool      `json:"undo,omitzero"`
	Blocked     bool      `json:"blocked,omitzero"`
	Period      string    `json:"period,omitzero"`
	// Voided says that the event has been taken back, and BoardDeleted that its board is gone.
	Voided       bool `json:"voided,omitzero"`
	BoardDeleted bool `json:"boardDeleted,omitzero"`
	// These have each column's score, on a board that has several.
	Operands     []Score `json:"operands,omitzero"`
	BeforeScores []Score `json:"beforeScores,omitzero"`
	AfterScores  []Score `json:"afterScores,omitzero"`
}

// EventQuery selects events. From and To read as in the API.
type EventQuery struct {
	Board, From, To, Cursor string
	// User picks the events that name this user.
	User string
	// Entity is the member's entity, and "member" by default. An export of all members' events has every
	// entity by default.
	Entity string
	// Limit is the size of a page. Period, ID and NewestFirst are for one member's events.
	Limit       int
	Period, ID  string
	NewestFirst bool
}

func (q EventQuery) values() url.Values {
	v := Query{Limit: q.Limit, Cursor: q.Cursor, Period: q.Period, NewestFirst: q.NewestFirst}.values()
	filters := map[string]string{
		"board": q.Board, "from": q.From, "to": q.To, "entity": q.Entity, "user": q.User, "id": q.ID,
	}
	for name, value := range filters {
		if value != "" {
			v.Set(name, value)
		}
	}
	return v
}

// EventPage is a page of a member's events, oldest first.
type EventPage struct {
	Events []Recorded `json:"events"`
	Next   string     `json:"next,omitzero"`
	// Incomplete says why some events that should have been kept are missing.
	Incomplete string `json:"incomplete,omitzero"`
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
