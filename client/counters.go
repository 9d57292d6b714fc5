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

// Census is a counter's count.
type Census struct {
	Count uint64 `json:"count"`
	Exact bool   `json:"exact"`
	// Visited tells of the user that was asked about.
	Visited bool `json:"visited"`
	Stale   bool `json:"stale"`
}

func counterPath(name string) string { return "/v1/counters" + segment(name) }

// DefineCounter creates a counter, unless it exists as given.
func (c *Client) DefineCounter(ctx context.Context, name string, counter Counter) error {
	_, _, err := send[struct{}](ctx, c, request{method: http.MethodPut, path: counterPath(name)}, counter)
	return err
}

// Visit counts any number of users, or takes their heartbeats.
func (c *Client) Visit(ctx context.Context, name string, users ...string) error {
	for some := range slices.Chunk(users, requestEvents) {
		if _, _, err := send[struct{}](ctx, c, request{method: http.MethodPost, path: counterPath(name) + "/visits"}, map[string][]string{"users": some}); err != nil {
			return err
		}
	}
	return nil
}

// Census reads a counter. On an exact one it also looks for a user, unless that is empty.
func (c *Client) Census(ctx context.Context, name, user string) (Census, error) {
	return get[Census](ctx, c, counterPath(name), url.Values{"user": {user}})
}

// DeleteCounter deletes one.
func (c *Client) DeleteCounter(ctx context.Context, name string) error {
	return c.remove(ctx, counterPath(name))
}

// Anomaly is a member whose recent gain stands out.
type Anomaly struct {
	Member string `json:"member"`
	// Suspicion is "high", "medium" or "low".
	Suspicion     string   `json:"suspicion"`
	Reasons       []string `json:"reasons"`
	Gain          float64  `json:"gain"`
	UsualGain     float64  `json:"usualGain"`
	Events        int      `json:"events"`
	Users         int      `json:"users"`
	TopUsersShare float64  `json:"topUsersShare"`
}

// Anomalies lists a board's, the most suspicious first. recent is a duration, or empty for the default.
func (c *Client) Anomalies(ctx context.Context, board, recent string) ([]Anomaly, error) {
	answer, err := get[struct {
		Anomalies []Anomaly `json:"anomalies"`
	}](ctx, c, boardPath(board)+"/anomalies", url.Values{"recent": {recent}, "limit": {"1000"}})
	return answer.Anomalies, err
}
