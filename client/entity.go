package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Entity moderates the ids of the boards that have one entity, such as "guild".
type Entity struct {
	client *Client
	query  url.Values
}

// Entity returns the calls that touch only boards of an entity. The empty name stands for "member",
// which is also what the Client's own Hide, Unhide and Erase act on.
func (c *Client) Entity(name string) Entity {
	e := Entity{client: c}
	if name != "" {
		e.query = url.Values{"entity": {name}}
	}
	return e
}

// Hide takes an id off the entity's boards until Unhide or, unless it is zero, the given time.
func (e Entity) Hide(ctx context.Context, id, reason string, until time.Time) error {
	r := request{method: http.MethodPut, path: "/v1/hidden" + segment(id), query: e.query}
	_, _, err := send[struct{}](ctx, e.client, r, struct {
		Reason string    `json:"reason,omitzero"`
		Until  time.Time `json:"until,omitzero"`
	}{reason, until})
	return err
}

// Unhide shows an id again. It is tried once, as a second attempt could undo a later hide.
func (e Entity) Unhide(ctx context.Context, id string) error {
	_, err := e.client.exchange(ctx, request{method: http.MethodDelete, path: "/v1/hidden" + segment(id), query: e.query})
	return err
}

// Erase removes an id from the entity's boards in every region, for good.
func (e Entity) Erase(ctx context.Context, id string) (Receipt, error) {
	r := request{method: http.MethodDelete, path: "/v1/members" + segment(id), query: e.query}
	receipt, _, err := fetch[Receipt](ctx, e.client, r)
	return receipt, err
}
