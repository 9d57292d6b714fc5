package client

import "context"

// Caller describes a key, or a player's token.
type Caller struct {
	Name string `json:"name"`
	// Role is "read", "write", "admin", "backup", "metrics" or "player".
	Role string `json:"role"`
	// Boards has names, and prefixes followed by *.
	Boards []string `json:"boards"`
}

// Me describes the client's own key.
func (c *Client) Me(ctx context.Context) (Caller, error) { return get[Caller](ctx, c, "/v1/me", nil) }
