package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
)

// request is one call of the HTTP API.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
	// noTimeout lifts attemptTimeout, which leaves only the context's deadline.
	noTimeout bool
}

// fetch makes a request that is safe to repeat, with retries, and decodes its answer.
func fetch[T any](ctx context.Context, c *Client, r request) (answer T, status int, _ error) {
	err := c.transport.withRetries(ctx, func() error {
		res, err := c.transport.exchange(ctx, r)
		if err != nil {
			return err
		}
		status = res.status
		return json.Unmarshal(res.body, &answer)
	})
	return answer, status, err
}

// get is fetch for a GET request.
func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	answer, _, err := fetch[T](ctx, c, request{method: http.MethodGet, path: path, query: query})
	return answer, err
}

// sendJSON is fetch for a request with a body.
func sendJSON[T, B any](ctx context.Context, c *Client, r request, body B) (answer T, status int, err error) {
	r.body, err = json.Marshal(body)
	if err != nil {
		return answer, 0, err
	}
	return fetch[T](ctx, c, r)
}

// sendJSONOnce is sendJSON for a request that would fail if it were repeated after it had succeeded.
func sendJSONOnce[T, B any](ctx context.Context, c *Client, r request, body B) (answer T, err error) {
	if r.body, err = json.Marshal(body); err != nil {
		return answer, err
	}
	res, err := c.transport.exchange(ctx, r)
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal(res.body, &answer)
	return answer, err
}

// deleteOnce makes a DELETE request without retries. A deletion has no id, so a second attempt could delete what was
// written after the first.
func deleteOnce(ctx context.Context, c *Client, path string) error {
	return c.transport.sendOnce(ctx, request{method: http.MethodDelete, path: path})
}

// segment returns text as a segment of a path, with its leading slash. It escapes dots too, because proxies resolve
// "." and "..".
func segment(text string) string { return "/" + strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }

func boardPath(board string) string { return "/v1/boards" + segment(board) }

func memberPath(board, member string) string { return boardPath(board) + "/members" + segment(member) }
