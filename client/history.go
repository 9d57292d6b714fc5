package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Period is one of a board's.
type Period struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// State is "open", "closing" or "final".
	State    string `json:"state"`
	Total    int    `json:"total"`
	Checksum string `json:"checksum"`
	// Stored is set once the history database has a checked copy, and Archived once reads come from there.
	Stored   bool     `json:"stored"`
	Archived bool     `json:"archived"`
	Without  []string `json:"without"`
}

// list is a page of periods.
type list[T any] struct {
	Periods []T    `json:"periods"`
	Next    string `json:"next"`
}

// Periods returns a page of a board's, oldest first, and the Cursor of the next while more follow.
func (c *Client) Periods(ctx context.Context, board string, q Query) (periods []Period, next string, _ error) {
	l, err := get[list[Period]](ctx, c, boardPath(board)+"/periods", q.values())
	return l.Periods, l.Next, err
}

// ClosePeriod ends a period now. Its global standings will not wait for the regions named.
func (c *Client) ClosePeriod(ctx context.Context, board, id string, without ...string) (Period, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/periods" + segment(id) + "/close"}
	period, _, err := send[Period](ctx, c, r, map[string][]string{"without": without})
	return period, err
}

// Placing is where a member finished in a period.
type Placing struct {
	ID    string `json:"id"`
	Rank  int    `json:"rank"`
	Score Score  `json:"score"`
	Total int    `json:"total"`
}

// History returns a page of a member's places in final periods.
func (c *Client) History(ctx context.Context, board, member string, q Query) (places []Placing, next string, _ error) {
	l, err := get[list[Placing]](ctx, c, memberPath(board, member)+"/history", q.values())
	return l.Periods, l.Next, err
}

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
}

// EventQuery picks events. From and To read as in the API.
type EventQuery struct {
	Board, From, To, Cursor string
	// Entity is that of the member, "member" by default. An export of everybody's has all entities by default.
	Entity string
}

func (q EventQuery) values() url.Values {
	v := url.Values{"board": {q.Board}, "from": {q.From}, "to": {q.To}}
	if q.Entity != "" {
		v.Set("entity", q.Entity)
	}
	if q.Cursor != "" {
		v.Set("cursor", q.Cursor)
	}
	return v
}

// EventPage is a run of a member's events, oldest first.
type EventPage struct {
	Events []Recorded `json:"events"`
	Next   string     `json:"next"`
	// Incomplete says why some that should be held are missing.
	Incomplete string `json:"incomplete"`
}

// Events returns a page of a member's.
func (c *Client) Events(ctx context.Context, member string, q EventQuery) (EventPage, error) {
	return get[EventPage](ctx, c, "/v1/members"+segment(member)+"/events", q.values())
}

// EventExport is events being streamed. If the stream breaks off, Read fails.
type EventExport struct {
	io.ReadCloser
	// Incomplete says why some that should be held are missing.
	Incomplete string
}

// ExportEvents streams everybody's as "jsonl" or "parquet". The caller closes it.
func (c *Client) ExportEvents(ctx context.Context, format string, q EventQuery) (io.ReadCloser, error) {
	export, err := c.ExportEventsOf(ctx, "", format, q)
	return export.ReadCloser, err
}

// ExportEventsOf is ExportEvents for one member, or for everybody if that is empty.
func (c *Client) ExportEventsOf(ctx context.Context, member, format string, q EventQuery) (EventExport, error) {
	v := q.values()
	v.Set("format", format)
	if member != "" {
		v.Set("member", member)
	}
	body, header, err := c.stream(ctx, request{method: http.MethodGet, path: "/v1/events/export", query: v})
	return EventExport{body, header.Get("Rung-Incomplete")}, err
}

// Void takes back the event with an id or, if that is empty, with a ref.
func (c *Client) Void(ctx context.Context, board, member, id, ref string) (Result, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/void", patient: true}
	result, _, err := send[Result](ctx, c, r, map[string]string{"member": member, "id": id, "ref": ref})
	return result, err
}

// Receipt tracks an erasure.
type Receipt struct {
	ID       string `json:"receipt"`
	Entity   string `json:"entity"`
	Complete bool   `json:"complete"`
	Regions  map[string]struct {
		Boards      bool `json:"boards"`
		Database    bool `json:"database"`
		Checkpoints bool `json:"checkpoints"`
		Journal     bool `json:"journal"`
	} `json:"regions"`
}

// Erase removes a member from every board of the default entity, in every region, for good.
func (c *Client) Erase(ctx context.Context, member string) (Receipt, error) {
	return c.Entity("").Erase(ctx, member)
}

// Receipt tells how far an erasure has come.
func (c *Client) Receipt(ctx context.Context, id string) (Receipt, error) {
	return get[Receipt](ctx, c, "/v1/erasures"+segment(id), nil)
}
