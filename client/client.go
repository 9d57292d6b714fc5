// Package client is the Go client of Rung.
//
// Every event is sent with an id or a source, so a request whose answer was lost is simply sent
// again and counts once. A Client is safe for concurrent use and needs no closing.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

// MaxRetryFor keeps retries within the ten minutes for which a node always remembers an id.
const MaxRetryFor = 5 * time.Minute

const (
	// attemptTimeout is longer than a node takes to give up on its journal.
	attemptTimeout = 20 * time.Second
	maxAnswerBytes = 64 << 20
)

// Config says how to reach a node. Only URL is required.
type Config struct {
	// URL is a node's, or several of one region separated by commas: when a node fails, the client
	// moves on to the next.
	URL string
	Key string
	// RetryFor is how long a request is tried again while the node is unreachable, busy or unsure.
	// The default is 30 s; a negative value turns retries off.
	RetryFor time.Duration
	// TLS is for a private certificate authority. It is ignored if HTTP is given.
	TLS  *tls.Config
	HTTP *http.Client
}

// Client talks to a Rung node.
type Client struct {
	cfg      Config
	urls     []string
	failures atomic.Uint64 // picks the URL
	idPrefix string
	lastID   atomic.Uint64
	batcher  batcher
}

// New checks the configuration; it does not contact the node.
func New(cfg Config) (*Client, error) {
	urls := strings.Split(cfg.URL, ",")
	for i := range urls {
		urls[i] = strings.TrimRight(strings.TrimSpace(urls[i]), "/")
		if u, err := url.Parse(urls[i]); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("%q is not a URL like http://127.0.0.1:7700", urls[i])
		}
	}
	if cfg.RetryFor > MaxRetryFor {
		return nil, fmt.Errorf("RetryFor is %v, and may be at most %v", cfg.RetryFor, MaxRetryFor)
	}
	cfg.RetryFor = cmp.Or(cfg.RetryFor, 30*time.Second)
	if cfg.HTTP == nil {
		cfg.HTTP = &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, TLSClientConfig: cfg.TLS,
		}}
	}
	return &Client{cfg: cfg, urls: urls, idPrefix: rand.Text()[:20]}, nil
}

// Error is a refusal by the node.
type Error struct {
	// Status is the HTTP status, or 0 for one event of a batch.
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Stale says that what was not found may exist, as the node's copy may be behind.
	Stale bool `json:"stale"`

	retryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// IsNotFound reports that a board, a member or the like does not exist.
func IsNotFound(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && strings.HasSuffix(e.Code, "_not_found")
}

// Ping asks each node once, until one is up.
func (c *Client) Ping(ctx context.Context) (err error) {
	for range c.urls {
		if _, err = c.exchange(ctx, request{method: http.MethodGet, path: "/healthz"}); err == nil {
			break
		}
	}
	return err
}

type request struct {
	method, path string
	query        url.Values
	body         []byte
	// patient has no time limit but the context's.
	patient bool
}

type response struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

// stream returns an answer's body, to be read for as long as that takes.
func (c *Client) stream(ctx context.Context, r request) (body io.ReadCloser, header http.Header, _ error) {
	err := c.retry(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		timer := time.AfterFunc(attemptTimeout, cancel)
		res, err := c.open(ctx, r) //nolint:bodyclose // handed to the caller
		if timer.Stop(); err != nil {
			cancel()
			return err
		}
		body, header = cancelling{res.Body, cancel}, res.Header
		return nil
	})
	return body, header, err
}

type cancelling struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelling) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

// open returns any answer but a problem document, with its body unread.
func (c *Client) open(ctx context.Context, r request) (res *http.Response, err error) {
	failures := c.failures.Load()
	defer func() {
		if passing(err) || res != nil && res.StatusCode == http.StatusServiceUnavailable {
			c.failures.CompareAndSwap(failures, failures+1)
		}
	}()
	target := c.urls[failures%uint64(len(c.urls))] + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.cfg.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.cfg.Key)
	}
	if res, err = c.cfg.HTTP.Do(req); err != nil {
		return nil, unreachable{err}
	}
	partial := res.StatusCode == http.StatusServiceUnavailable && r.path == scoresPath && res.Header.Get("Content-Type") == "application/json"
	if res.StatusCode < http.StatusMultipleChoices || partial {
		return res, nil
	}
	defer res.Body.Close()
	refusal := new(Error)
	if json.UnmarshalRead(io.LimitReader(res.Body, 1<<20), refusal) != nil || refusal.Code == "" {
		refusal.Detail = fmt.Sprintf("%s %s answered %s", r.method, req.URL.Redacted(), res.Status) // a proxy, or not Rung
	}
	refusal.Status, refusal.retryAfter = res.StatusCode, retryAfter(res)
	return nil, refusal
}

// retryAfter is 0 if the answer names no time.
func retryAfter(res *http.Response) time.Duration {
	seconds, _ := strconv.Atoi(res.Header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

func (c *Client) exchange(ctx context.Context, r request) (response, error) {
	if !r.patient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
	}
	res, err := c.open(ctx, r)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxAnswerBytes))
	if err != nil {
		return response{}, unreachable{err}
	}
	return response{res.StatusCode, body, retryAfter(res)}, nil
}

// unreachable is a failure after which the node may or may not have acted.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// passing says whether a later attempt may succeed.
func passing(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status == http.StatusTooManyRequests || e.Status >= http.StatusBadGateway && e.Status <= http.StatusGatewayTimeout
	}
	return errors.As(err, new(unreachable)) && !errors.As(err, new(*tls.CertificateVerificationError))
}

// retry repeats an attempt that is safe to repeat, with jittered, doubling pauses.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(c.cfg.RetryFor)
	for backoff := 25 * time.Millisecond; ; backoff = min(2*backoff, time.Second) {
		err := attempt()
		if err == nil || !passing(err) {
			return err
		}
		pause := backoff/2 + mathrand.N(backoff/2)
		if e, ok := errors.AsType[*Error](err); ok {
			pause += e.retryAfter
		}
		if time.Until(deadline) < pause {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

// fetch makes a request that is safe to repeat, and decodes its answer.
func fetch[T any](ctx context.Context, c *Client, r request) (answer T, status int, _ error) {
	err := c.retry(ctx, func() error {
		res, err := c.exchange(ctx, r)
		if err != nil {
			return err
		}
		status = res.status
		return json.Unmarshal(res.body, &answer)
	})
	return answer, status, err
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	answer, _, err := fetch[T](ctx, c, request{method: http.MethodGet, path: path, query: query})
	return answer, err
}

func send[T, B any](ctx context.Context, c *Client, r request, body B) (answer T, status int, err error) {
	if r.body, err = json.Marshal(body); err != nil {
		return answer, 0, err
	}
	return fetch[T](ctx, c, r)
}

// segment escapes dots too, as proxies resolve "." and "..".
func segment(text string) string { return "/" + strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }

func boardPath(board string) string { return "/v1/boards" + segment(board) }

func memberPath(board, member string) string { return boardPath(board) + "/members" + segment(member) }
