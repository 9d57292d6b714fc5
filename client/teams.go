package client

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
)

// Segments has an entry's new value in some segments, by their names. An empty value takes the member out.
type Segments map[string]string

// MarshalJSON writes null for an empty value.
func (s Segments) MarshalJSON() ([]byte, error) {
	values := make(map[string]*string, len(s))
	for name, value := range s {
		values[name] = nil
		if value != "" {
			values[name] = &value
		}
	}
	return json.Marshal(values, json.Deterministic(true))
}

// Teams reads and changes one segment of a board, such as its guilds.
type Teams struct {
	client         *Client
	board, segment string
}

// Teams returns the calls for one of a board's segments.
func (c *Client) Teams(board, segment string) Teams {
	return Teams{client: c, board: board, segment: segment}
}

// Team is a value of a segment, with the sum of its members' scores.
type Team struct {
	Rank    int    `json:"rank"`
	Value   string `json:"value"`
	Score   Score  `json:"score"`
	Members int    `json:"members"`
}

// TeamPage is a list of teams in order of rank. Its Total counts the teams.
type TeamPage struct {
	Entries []Team `json:"entries"`
	// Next is the Cursor of the following page, while more follow.
	Next string `json:"next"`
	Freshness
}

func (t Teams) path() string { return boardPath(t.board) + "/segments" + segment(t.segment) }

// Top returns a page of the teams.
func (t Teams) Top(ctx context.Context, q Query) (TeamPage, error) {
	return get[TeamPage](ctx, t.client, t.path(), q.values())
}

// Get returns one team. For one without members, the error satisfies IsNotFound.
func (t Teams) Get(ctx context.Context, value string, q Query) (Team, error) {
	return get[Team](ctx, t.client, t.path()+segment(value), q.values())
}

// Assign moves a member who has a score to a team or, if value is empty, out of theirs.
func (t Teams) Assign(ctx context.Context, member, value string) error {
	r := request{method: http.MethodPut, path: memberPath(t.board, member) + "/segments"}
	_, _, err := sendJSON[Result](ctx, t.client, r, Segments{t.segment: value})
	return err
}
