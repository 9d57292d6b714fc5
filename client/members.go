package client

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
)

func entityPath(id string) string { return "/v1/members" + segment(id) }

// SetProfile gives an id a JSON object of up to 1 KiB, which all its entries show.
func (e Entity) SetProfile(ctx context.Context, id string, profile json.RawMessage) error {
	r := request{method: http.MethodPut, path: entityPath(id) + "/profile", query: e.query, body: profile}
	_, _, err := fetch[struct{}](ctx, e.client, r)
	return err
}

// DeleteProfile removes an id's profile. It is tried once, as a second attempt could remove a later one.
func (e Entity) DeleteProfile(ctx context.Context, id string) error {
	r := request{method: http.MethodDelete, path: entityPath(id) + "/profile", query: e.query}
	return e.client.transport.sendOnce(ctx, r)
}

// Place is where an id stands on one board, in its current period.
type Place struct {
	Board  string  `json:"board"`
	Period string  `json:"period,omitzero"`
	Rank   int     `json:"rank"`
	Score  Score   `json:"score"`
	Scores []Score `json:"scores,omitzero"`
	Total  int     `json:"total"`
	Band   string  `json:"band,omitzero"`
}

// Overview is what a profile screen shows.
type Overview struct {
	Member  string          `json:"member"`
	Profile json.RawMessage `json:"profile,omitzero"`
	Boards  []Place         `json:"boards"`
	// Next is the Cursor of the following page of Boards, while more follow.
	Next string `json:"next,omitzero"`
	// Hidden and Hide are told only to an admin.
	Hidden bool  `json:"hidden,omitzero"`
	Hide   *Hide `json:"hide,omitzero"`
	Stale  bool  `json:"stale"`
}

// Overview returns an id's profile, and a page of its places on the entity's boards.
func (e Entity) Overview(ctx context.Context, id string, q Query) (Overview, error) {
	v := q.values()
	maps.Copy(v, e.query)
	return get[Overview](ctx, e.client, entityPath(id), v)
}

// Export streams all that is held about an id, as one JSON object. The caller closes it.
func (e Entity) Export(ctx context.Context, id string) (io.ReadCloser, error) {
	r := request{method: http.MethodGet, path: entityPath(id) + "/export", query: e.query}
	body, _, err := e.client.transport.stream(ctx, r)
	return body, err
}
