package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"
)

// Counter is a counter's definition. Its fields read as in the API.
type Counter struct {
	// Kind is "unique" or "online".
	Kind   string `json:"kind"`
	Exact  bool   `json:"exact,omitzero"`
	Window string `json:"window,omitzero"`
	TTL    string `json:"ttl,omitzero"`
}

// Census is a counter's current value.
type Census struct {
	Count uint64 `json:"count"`
	Exact bool   `json:"exact"`
	// Visited reports whether the user that was asked about has been counted.
	Visited bool `json:"visited"`
	Stale   bool `json:"stale"`
}

func counterPath(name string) string { return "/v1/counters" + segment(name) }

// DefineCounter creates a counter, unless it exists as given.
func (c *Client) DefineCounter(ctx context.Context, name string, counter Counter) error {
	_, _, err := sendJSON[struct{}](ctx, c, request{method: http.MethodPut, path: counterPath(name)}, counter)
	return err
}

// Visit counts any number of users, or takes their heartbeats.
func (c *Client) Visit(ctx context.Context, name string, users ...string) error {
	r := request{method: http.MethodPost, path: counterPath(name) + "/visits"}
	for batch := range slices.Chunk(users, maxRequestEvents) {
		if _, _, err := sendJSON[struct{}](ctx, c, r, map[string][]string{"users": batch}); err != nil {
			return err
		}
	}
	return nil
}

// Census reads a counter. If the counter is exact and user is not empty, it also looks that user up.
func (c *Client) Census(ctx context.Context, name, user string) (Census, error) {
	return get[Census](ctx, c, counterPath(name), url.Values{"user": {user}})
}

// DeleteCounter deletes a counter. It is tried once.
func (c *Client) DeleteCounter(ctx context.Context, name string) error {
	return deleteOnce(ctx, c, counterPath(name))
}
