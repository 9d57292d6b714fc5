package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Trash holds the deleted boards.
type Trash struct{ client *Client }

// Trash returns the calls about deleted boards.
func (c *Client) Trash() Trash { return Trash{client: c} }

// DeletedBoard is a board that can be brought back.
type DeletedBoard struct {
	Board     `json:",inline"`
	DeletedAt time.Time `json:"deletedAt"`
	KeptUntil time.Time `json:"keptUntil"`
}

// List returns a page of the deleted boards, and the Cursor of the next while more follow.
func (t Trash) List(ctx context.Context, q Query) (boards []DeletedBoard, next string, _ error) {
	values := q.values()
	values.Set("deleted", "true")
	list, err := get[struct {
		Boards []DeletedBoard `json:"boards"`
		Next   string         `json:"next"`
	}](ctx, t.client, "/v1/boards", values)
	return list.Boards, list.Next, err
}

// Undelete brings back the board of a name that was deleted last. Unless as is empty, that is its new name. It is
// tried once.
func (t Trash) Undelete(ctx context.Context, name, as string) (Board, error) {
	r := request{method: http.MethodPost, path: boardPath(name) + "/undelete"}
	return sendJSONOnce[Board](ctx, t.client, r, map[string]string{"as": as})
}

// Purge frees a board at once or, if there is none of that name, the deleted ones that had it. It is tried once.
func (t Trash) Purge(ctx context.Context, name string) error {
	r := request{method: http.MethodDelete, path: boardPath(name), query: url.Values{"purge": {"true"}}}
	return t.client.transport.sendOnce(ctx, r)
}

// RestoreRecord sends one record of a board of a backup, as rung restore --board does. It is tried once.
func (t Trash) RestoreRecord(ctx context.Context, record []byte) error {
	r := request{method: http.MethodPost, path: "/v1/restore/board", body: record, noTimeout: true}
	return t.client.transport.sendOnce(ctx, r)
}

// Revision sums up one state of a period's final standings.
type Revision struct {
	Number   int       `json:"revision"`
	Total    int       `json:"total"`
	Checksum string    `json:"checksum"`
	At       time.Time `json:"at"`
}

// Claimed is a reward that has been claimed.
type Claimed struct {
	Member string    `json:"member"`
	ID     string    `json:"id"`
	At     time.Time `json:"at"`
}

// Review settles the standings of one period.
type Review struct {
	client *Client
	path   string
}

// Review returns the calls about one period of a board.
func (c *Client) Review(board, period string) Review {
	return Review{client: c, path: boardPath(board) + "/periods" + segment(period)}
}

// Finalize ends the period's review. It becomes final a moment later.
func (r Review) Finalize(ctx context.Context) (Period, error) {
	period, _, err := fetch[Period](ctx, r.client, request{method: http.MethodPost, path: r.path + "/finalize"})
	return period, err
}

// Disqualify takes a member out of the final standings, in all regions. If applied is false, large standings are still
// being amended.
func (r Review) Disqualify(ctx context.Context, member, reason string) (_ Period, applied bool, _ error) {
	return r.rule(ctx, "/disqualify", member, reason)
}

// Reinstate undoes Disqualify, and also brings in a member who was hidden at the close.
func (r Review) Reinstate(ctx context.Context, member, reason string) (_ Period, applied bool, _ error) {
	return r.rule(ctx, "/reinstate", member, reason)
}

func (r Review) rule(ctx context.Context, path, member, reason string) (Period, bool, error) {
	call := request{method: http.MethodPost, path: r.path + path, noTimeout: true}
	period, status, err := sendJSON[Period](ctx, r.client, call, map[string]string{"member": member, "reason": reason})
	return period, status == http.StatusOK, err
}

// Claims returns a page of the period's claims, and the Cursor of the next while more follow.
func (r Review) Claims(ctx context.Context, q Query) (claims []Claimed, next string, _ error) {
	list, err := get[struct {
		Claims []Claimed `json:"claims"`
		Next   string    `json:"next"`
	}](ctx, r.client, r.path+"/claims", q.values())
	return list.Claims, list.Next, err
}

// Erasures lists and lifts erasures.
type Erasures struct{ client *Client }

// Erasures returns the calls about all erasures.
func (c *Client) Erasures() Erasures { return Erasures{client: c} }

// List returns a page of receipts, without their progress, and the Cursor of the next while more follow.
func (e Erasures) List(ctx context.Context, q Query) (receipts []Receipt, next string, _ error) {
	list, err := get[struct {
		Erasures []Receipt `json:"erasures"`
		Next     string    `json:"next"`
	}](ctx, e.client, "/v1/erasures", q.values())
	return list.Erasures, list.Next, err
}

// Lift lets the id of a receipt start afresh.
func (e Erasures) Lift(ctx context.Context, receipt string) error {
	transport := e.client.transport
	r := request{method: http.MethodDelete, path: "/v1/erasures" + segment(receipt)}
	return transport.withRetries(ctx, func() error { return transport.sendOnce(ctx, r) })
}

// User moderates the events that name one user.
type User struct {
	client *Client
	name   string
}

// User returns the calls about one user.
func (c *Client) User(name string) User { return User{client: c, name: name} }

// UserVoid is what became of a user's events.
type UserVoid struct {
	Voided int `json:"voided"`
	// Left counts the events that still count, as their period is final or later ones are not held.
	Left int `json:"left"`
	// Incomplete says why some events may not have been found.
	Incomplete string `json:"incomplete,omitzero"`
}

// Void takes back all the user's events on a board.
func (u User) Void(ctx context.Context, board string) (UserVoid, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/void", noTimeout: true}
	done, _, err := sendJSON[UserVoid](ctx, u.client, r, map[string]string{"user": u.name})
	return done, err
}

// Events returns a page of the user's events.
func (u User) Events(ctx context.Context, q EventQuery) (EventPage, error) {
	q.User = u.name
	return get[EventPage](ctx, u.client, "/v1/events", q.values())
}

func (u User) blockPath() string { return "/v1/blocked" + segment(u.name) }

// Block has the user's further events recorded, and count nothing.
func (u User) Block(ctx context.Context) error {
	_, _, err := fetch[struct{}](ctx, u.client, request{method: http.MethodPut, path: u.blockPath()})
	return err
}

// Unblock is tried once, as a second attempt could undo a later block.
func (u User) Unblock(ctx context.Context) error { return deleteOnce(ctx, u.client, u.blockPath()) }

// Blocked reports whether the user is.
func (u User) Blocked(ctx context.Context) (bool, error) {
	answer, err := get[struct {
		Blocked bool `json:"blocked"`
	}](ctx, u.client, u.blockPath(), nil)
	return answer.Blocked, err
}

// Job is a recomputation.
type Job struct {
	ID    string `json:"job"`
	Board string `json:"board"`
	// State is "running", "done" or "failed". Detail says why it failed.
	State  string `json:"state"`
	Detail string `json:"detail"`
}

// Jobs begins and follows long work.
type Jobs struct{ client *Client }

// Jobs returns the calls about long work.
func (c *Client) Jobs() Jobs { return Jobs{client: c} }

// Recompute begins to apply a board's present weights and boosts to its earlier actions.
func (j Jobs) Recompute(ctx context.Context, board string) (Job, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/recompute", noTimeout: true}
	job, _, err := fetch[Job](ctx, j.client, r)
	return job, err
}

// Get says how far a job has come.
func (j Jobs) Get(ctx context.Context, id string) (Job, error) {
	return get[Job](ctx, j.client, "/v1/jobs"+segment(id), nil)
}
