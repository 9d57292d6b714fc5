package client

import (
	"context"
	"net/http"
)

// LeagueRules put a board's members in cohorts. They read as in the API.
type LeagueRules struct {
	Tiers   []string `json:"tiers" yaml:"tiers"`
	Size    int      `json:"size" yaml:"size"`
	Promote int      `json:"promote" yaml:"promote"`
	Demote  int      `json:"demote" yaml:"demote"`
}

// League reads and changes the league of one board.
type League struct {
	client *Client
	board  string
}

// League returns the calls for a board's league.
func (c *Client) League(board string) League { return League{client: c, board: board} }

// Cohort is the group that a member competes in.
type Cohort struct {
	// Pending says that the member's score counts, and that they have no seat yet. The other fields are then empty.
	Pending bool    `json:"pending"`
	Tier    string  `json:"tier"`
	Number  int     `json:"cohort"`
	Rank    int     `json:"rank"`
	Entries []Entry `json:"entries"`
	Freshness
}

// Cohort returns a member's. For one without a score in the period, the error satisfies IsNotFound.
func (l League) Cohort(ctx context.Context, member string, q Query) (Cohort, error) {
	return get[Cohort](ctx, l.client, memberPath(l.board, member)+"/league", q.values())
}

// SetTier gives a member a tier for the next period.
func (l League) SetTier(ctx context.Context, member, tier string) error {
	r := request{method: http.MethodPut, path: memberPath(l.board, member) + "/league"}
	_, _, err := sendJSON[struct{}](ctx, l.client, r, map[string]string{"tier": tier})
	return err
}
