package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
)

// Board is a board's definition. Zero fields take the defaults.
type Board struct {
	Name     string `json:"name" yaml:"name"`
	Order    string `json:"order,omitzero" yaml:"order"`
	Ties     string `json:"ties,omitzero" yaml:"ties"`
	Decimals *int   `json:"decimals,omitzero" yaml:"decimals"`
	// Unit is "duration" for scores that are seconds.
	Unit string `json:"unit,omitzero" yaml:"unit"`
	// Columns takes the place of Order, Decimals and Unit on a board that ranks by several scores.
	Columns []Column `json:"columns,omitempty" yaml:"columns"`
	// Rounding is "nearest" to round excess digits instead of refusing them.
	Rounding string   `json:"rounding,omitzero" yaml:"rounding"`
	Segments []string `json:"segments,omitempty" yaml:"segments"`
	// Entity says what the board's ids stand for, such as "guild". It is empty for "member".
	Entity string `json:"entity,omitzero" yaml:"entity"`
	// Global is "sum", "best" or "latest" for a board that all regions share.
	Global string       `json:"global,omitzero" yaml:"global"`
	Reset  Reset        `json:"reset,omitzero" yaml:"reset"`
	League *LeagueRules `json:"league,omitzero" yaml:"league"`
	// Attempts limits a member's events in a period.
	Attempts  int       `json:"attempts,omitzero" yaml:"attempts"`
	Bands     []Band    `json:"bands,omitempty" yaml:"bands"`
	Snapshots Snapshots `json:"snapshots,omitzero" yaml:"snapshots"`
	// Public lets anybody read the board, and MaxAge, a duration, lets caches keep its pages.
	Public bool   `json:"public,omitzero" yaml:"public"`
	MaxAge string `json:"maxAge,omitzero" yaml:"maxAge"`
	// Protected refuses the deletion of the board, and the replacement of its scores.
	Protected bool `json:"protected,omitzero" yaml:"protected"`
	// Scoring is nil unless the board has a window, actions or boosts.
	*Scoring `json:",inline" yaml:",inline"`
	Guard    Guard `json:"guard,omitzero" yaml:"guard"`
}

// Column is one of the scores by which a board ranks.
type Column struct {
	Name     string `json:"name" yaml:"name"`
	Order    string `json:"order,omitzero" yaml:"order"`
	Decimals *int   `json:"decimals,omitzero" yaml:"decimals"`
	Unit     string `json:"unit,omitzero" yaml:"unit"`
}

// Band names the entries down to a limit. Give one of Top, Percent, Min and Max.
type Band struct {
	Name    string `json:"name" yaml:"name"`
	Top     int    `json:"top,omitzero" yaml:"top"`
	Percent Score  `json:"percent,omitzero" yaml:"percent"`
	Min     Score  `json:"min,omitzero" yaml:"min"`
	Max     Score  `json:"max,omitzero" yaml:"max"`
}

// Snapshots says when everybody's rank is recorded. Its fields read as in the API.
type Snapshots struct {
	Every    string `json:"every" yaml:"every"`
	Timezone string `json:"timezone,omitzero" yaml:"timezone"`
	Time     string `json:"time,omitzero" yaml:"time"`
	Weekday  string `json:"weekday,omitzero" yaml:"weekday"`
	Keep     int    `json:"keep,omitzero" yaml:"keep"`
}

// Scoring holds the rules of a trending board.
type Scoring struct {
	Window  *Window           `json:"window,omitzero" yaml:"window"`
	Actions map[string]Action `json:"actions,omitempty" yaml:"actions"`
	Boosts  map[string]Score  `json:"boosts,omitempty" yaml:"boosts"`
}

// Window says what a point is worth by age.
type Window struct {
	Bucket string `json:"bucket" yaml:"bucket"`
	Steps  []Step `json:"steps" yaml:"steps"`
}

// Step is the weight of the points that are younger than UpTo, and older than the previous step.
type Step struct {
	UpTo   string `json:"upTo,omitzero" yaml:"upTo"`
	Weight Score  `json:"weight,omitzero" yaml:"weight"`
}

// Action is what one kind of event is worth.
type Action struct {
	Weight Score `json:"weight" yaml:"weight"`
	Once   bool  `json:"once,omitzero" yaml:"once"`
}

// Reset gives a board periods. Its fields read as in the API.
type Reset struct {
	Every    string `json:"every" yaml:"every"`
	Timezone string `json:"timezone,omitzero" yaml:"timezone"`
	Time     string `json:"time,omitzero" yaml:"time"`
	Start    string `json:"start,omitzero" yaml:"start"`
	Grace    string `json:"grace,omitzero" yaml:"grace"`
	Review   string `json:"review,omitzero" yaml:"review"`
	Weekday  string `json:"weekday,omitzero" yaml:"weekday"`
	End      string `json:"end,omitzero" yaml:"end"`
}

// Guard bounds a board's scores. An empty score is no bound.
type Guard struct {
	Min                    Score `json:"min,omitzero" yaml:"min"`
	Max                    Score `json:"max,omitzero" yaml:"max"`
	MaxDelta               Score `json:"maxDelta,omitzero" yaml:"maxDelta"`
	EventsPerUserPerSecond int   `json:"eventsPerUserPerSecond,omitzero" yaml:"eventsPerUserPerSecond"`
}

// Define creates a board or replaces its whole definition, and returns it as stored.
func (c *Client) Define(ctx context.Context, b Board) (stored Board, created bool, _ error) {
	stored, status, err := sendJSON[Board](ctx, c, request{method: http.MethodPut, path: boardPath(b.Name)}, b)
	return stored, status == http.StatusCreated, err
}

// Edit changes a board's definition without undoing anybody else's change. If the board is changed meanwhile, edit is
// called again with the new definition.
func (c *Client) Edit(ctx context.Context, name string, edit func(*Board)) (Board, error) {
	for {
		var b Board
		var tag string
		r := request{method: http.MethodGet, path: boardPath(name)}
		err := c.transport.withRetries(ctx, func() error {
			res, err := c.transport.exchange(ctx, r)
			if err != nil {
				return err
			}
			tag = res.tag
			return json.Unmarshal(res.body, &b)
		})
		if err != nil {
			return Board{}, err
		}
		edit(&b)
		r = request{method: http.MethodPut, path: r.path, header: http.Header{"If-Match": {tag}}}
		stored, err := sendJSONOnce[Board](ctx, c, r, b)
		if refusal, isRefusal := errors.AsType[*Error](err); !isRefusal ||
			refusal.Status != http.StatusPreconditionFailed {
			return stored, err
		}
	}
}

// Create is like Define, but fails with the status 412 if the board exists. It is tried once.
func (c *Client) Create(ctx context.Context, b Board) (Board, error) {
	r := request{method: http.MethodPut, path: boardPath(b.Name), header: http.Header{"If-None-Match": {"*"}}}
	return sendJSONOnce[Board](ctx, c, r, b)
}

// Rename gives a board another name, and keeps its scores, periods and ids. It is tried once.
func (c *Client) Rename(ctx context.Context, name, to string) (Board, error) {
	r := request{method: http.MethodPost, path: boardPath(name) + "/rename"}
	return sendJSONOnce[Board](ctx, c, r, map[string]string{"to": to})
}

// CheckDefinition returns what Define would, and changes nothing.
func (c *Client) CheckDefinition(ctx context.Context, b Board) (stored Board, created bool, _ error) {
	r := request{method: http.MethodPut, path: boardPath(b.Name), query: url.Values{"dryRun": {"true"}}}
	stored, status, err := sendJSON[Board](ctx, c, r, b)
	return stored, status == http.StatusCreated, err
}

// Board returns a board's definition.
func (c *Client) Board(ctx context.Context, name string) (Board, error) {
	return get[Board](ctx, c, boardPath(name), nil)
}

// Boards returns a page of definitions, and the Cursor of the next while more follow.
func (c *Client) Boards(ctx context.Context, q Query) (boards []Board, next string, _ error) {
	list, err := get[struct {
		Boards []Board `json:"boards"`
		Next   string  `json:"next"`
	}](ctx, c, "/v1/boards", q.values())
	return list.Boards, list.Next, err
}

// DeleteBoard deletes a board, which Trash can bring back for a time. It is tried once.
func (c *Client) DeleteBoard(ctx context.Context, name string) error {
	return deleteOnce(ctx, c, boardPath(name))
}

// Replace gives a board the scores of another, all at once, and deletes the other board. It is tried once.
func (c *Client) Replace(ctx context.Context, board, with string) error {
	body, err := json.Marshal(map[string]string{"with": with})
	if err != nil {
		return err
	}
	return c.transport.sendOnce(ctx, request{method: http.MethodPost, path: boardPath(board) + "/replace", body: body})
}

// DeleteMember removes a member's score from a board. It is tried once.
func (c *Client) DeleteMember(ctx context.Context, board, member string) error {
	return deleteOnce(ctx, c, memberPath(board, member))
}
