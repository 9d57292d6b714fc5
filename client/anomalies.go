package client

import (
	"context"
	"net/url"
)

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

// Anomalies lists a board's anomalies, the most suspicious first. recent is a duration, or empty for the default.
func (c *Client) Anomalies(ctx context.Context, board, recent string) ([]Anomaly, error) {
	answer, err := get[struct {
		Anomalies []Anomaly `json:"anomalies"`
	}](ctx, c, boardPath(board)+"/anomalies", url.Values{"recent": {recent}, "limit": {"1000"}})
	return answer.Anomalies, err
}
