package client

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

// Period is one period of a board that resets.
type Period struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
	// State is "open", "closing", "review" or "final".
	State    string `json:"state"`
	Total    int    `json:"total"`
	Checksum string `json:"checksum,omitzero"`
	// Stored is set once the history database has a checked copy of the standings, and Archived once reads
	// are served from that copy.
	Stored   bool `json:"stored,omitzero"`
	Archived bool `json:"archived,omitzero"`
	// Without names the regions that the global standings did not wait for.
	Without []string `json:"without,omitzero"`
	// Revision is 1 for a final period that has not been amended. For one that has, Revisions lists the first and the
	// latest ones.
	Revision  int        `json:"revision,omitzero"`
	Revisions []Revision `json:"revisions,omitzero"`
	// NextPeriod is the one that closing this one would open, while it is open.
	NextPeriod *NextPeriod `json:"nextPeriod,omitzero"`
}

// NextPeriod has no End if it is a manual one.
type NextPeriod struct {
	ID  string    `json:"id"`
	End time.Time `json:"end,omitzero"`
}

// periodPage is a page of an answer that has an item for each period.
type periodPage[T any] struct {
	Periods []T    `json:"periods"`
	Next    string `json:"next"`
}

// Periods returns a page of a board's periods, oldest first, and the Cursor of the next while more follow.
func (c *Client) Periods(ctx context.Context, board string, q Query) (periods []Period, next string, _ error) {
	page, err := get[periodPage[Period]](ctx, c, boardPath(board)+"/periods", q.values())
	return page.Periods, page.Next, err
}

// ClosePeriod ends a period now. Its global standings will not wait for the regions named.
func (c *Client) ClosePeriod(ctx context.Context, board, id string, without ...string) (Period, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/periods" + segment(id) + "/close"}
	period, _, err := sendJSON[Period](ctx, c, r, map[string][]string{"without": without})
	return period, err
}

// Placing is where a member finished in a period.
type Placing struct {
	ID     string  `json:"id"`
	Rank   int     `json:"rank"`
	Score  Score   `json:"score"`
	Total  int     `json:"total"`
	Scores []Score `json:"scores"`
}

// History returns a page of a member's places in final periods.
func (c *Client) History(ctx context.Context, board, member string, q Query) (places []Placing, next string, _ error) {
	page, err := get[periodPage[Placing]](ctx, c, memberPath(board, member)+"/history", q.values())
	return page.Periods, page.Next, err
}

// Snapshot is where a member stood at one time.
type Snapshot struct {
	At     time.Time `json:"at"`
	Rank   int       `json:"rank"`
	Score  Score     `json:"score"`
	Scores []Score   `json:"scores"`
}

// Snapshots returns a member's places in a board's snapshots, oldest first.
func (c *Client) Snapshots(ctx context.Context, board, member string, q Query) ([]Snapshot, error) {
	answer, err := get[struct {
		Snapshots []Snapshot `json:"snapshots"`
	}](ctx, c, memberPath(board, member)+"/history", q.values())
	return answer.Snapshots, err
}

// Claim asks for a member's reward for a final period.
type Claim struct {
	Board, Period, Member string
	// ID lets a retry succeed. The client sets one if it is empty; set your own, such as that of the payment,
	// to be safe across restarts of your program too.
	ID string
	// Global claims the reward of the global standings.
	Global bool
}

// Reward is a claim that has succeeded.
type Reward struct {
	Rank   int     `json:"rank"`
	Band   string  `json:"band"`
	Score  Score   `json:"score"`
	Scores []Score `json:"scores"`
	// Repeated says that the claim had been made with this ID before, which may have been the client's own retry.
	Repeated bool `json:"-"`
}

// Claim succeeds for one ID only. Any other gets an Error with the code "already_claimed".
func (c *Client) Claim(ctx context.Context, claim Claim) (Reward, error) {
	r := request{
		method: http.MethodPost, path: boardPath(claim.Board) + "/periods" + segment(claim.Period) + "/claims",
		query: Query{Global: claim.Global}.values(),
	}
	body := map[string]string{"member": claim.Member, "id": cmp.Or(claim.ID, c.newID())}
	reward, status, err := sendJSON[Reward](ctx, c, r, body)
	reward.Repeated = status == http.StatusOK
	return reward, err
}
