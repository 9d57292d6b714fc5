package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Entity reads and moderates the ids of the boards that have one entity, such as "guild".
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

// Hide is one that is in force. Until is zero for one without an end.
type Hide struct {
	Reason string    `json:"reason,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
}

// Status is what to know before an id is hidden or erased.
type Status struct {
	Member string `json:"member"`
	// Known is false if the region has no entry, profile or event of the id, which is then probably mistyped.
	Known  bool  `json:"known"`
	Erased bool  `json:"erased"`
	Hide   *Hide `json:"hide,omitzero"`
}

// Status needs the role admin.
func (e Entity) Status(ctx context.Context, id string) (Status, error) {
	return get[Status](ctx, e.client, entityPath(id)+"/status", e.query)
}

// Hide takes an id off the entity's boards until Unhide or, unless it is zero, the given time.
func (e Entity) Hide(ctx context.Context, id, reason string, until time.Time) error {
	r := request{method: http.MethodPut, path: "/v1/hidden" + segment(id), query: e.query}
	_, _, err := sendJSON[struct{}](ctx, e.client, r, struct {
		Reason string    `json:"reason,omitzero"`
		Until  time.Time `json:"until,omitzero"`
	}{reason, until})
	return err
}

// Unhide shows an id again. It is tried once, as a second attempt could undo a later hide.
func (e Entity) Unhide(ctx context.Context, id string) error {
	return e.client.transport.sendOnce(
		ctx, request{method: http.MethodDelete, path: "/v1/hidden" + segment(id), query: e.query})
}

// Erase removes an id from the entity's boards in every region.
func (e Entity) Erase(ctx context.Context, id string) (Receipt, error) {
	r := request{method: http.MethodDelete, path: entityPath(id), query: e.query}
	receipt, _, err := fetch[Receipt](ctx, e.client, r)
	return receipt, err
}

// Receipt tracks an erasure.
type Receipt struct {
	ID       string    `json:"receipt"`
	Entity   string    `json:"entity,omitzero"`
	Complete bool      `json:"complete"`
	ErasedAt time.Time `json:"erasedAt"`
	// LiftedAt is zero unless the id has been allowed to start afresh.
	LiftedAt time.Time `json:"liftedAt,omitzero"`
	// Unknown says, in the answer to Erase, that the id had no entry and no event.
	Unknown bool `json:"unknown,omitzero"`
	Regions map[string]struct {
		Boards      bool `json:"boards"`
		Database    bool `json:"database"`
		Checkpoints bool `json:"checkpoints"`
		Journal     bool `json:"journal"`
	} `json:"regions"`
}

// Erase removes a member from every board of the default entity, in every region.
func (c *Client) Erase(ctx context.Context, member string) (Receipt, error) {
	return c.Entity("").Erase(ctx, member)
}

// Receipt returns the progress of an erasure.
func (c *Client) Receipt(ctx context.Context, id string) (Receipt, error) {
	return get[Receipt](ctx, c, "/v1/erasures"+segment(id), nil)
}

// Hide takes a member off every board of the default entity until Unhide or, unless it is zero, the given time.
func (c *Client) Hide(ctx context.Context, member, reason string, until time.Time) error {
	return c.Entity("").Hide(ctx, member, reason, until)
}

// Unhide shows a member again.
func (c *Client) Unhide(ctx context.Context, member string) error {
	return c.Entity("").Unhide(ctx, member)
}
