package client

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/internal/retry"
)

const (
	// attemptTimeout is longer than a node takes to give up on its journal.
	attemptTimeout  = 20 * time.Second
	firstRetryDelay = 25 * time.Millisecond
	maxRetryDelay   = time.Second

	maxAnswerBytes  = 64 << 20
	maxRefusalBytes = 1 << 20
	// A body of up to plainBodyBytes fits one packet, and is not compressed.
	plainBodyBytes = 1400
)

// transport sends requests to one node at a time, moves on to the next node when that one fails, and retries.
type transport struct {
	http     *http.Client
	urls     []string
	key      string
	gzip     bool
	retryFor time.Duration
	// failovers counts the moves to another node. Modulo the number of URLs, it is the index of the current one.
	failovers atomic.Uint64
}

// response is an answer that has been read whole.
type response struct {
	tag        string
	status     int
	body       []byte
	retryAfter time.Duration
}

// withRetries repeats an attempt until it succeeds, fails for good, or runs out of time. The attempt must be safe to
// repeat.
func (t *transport) withRetries(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(t.retryFor)
	delays := retry.Jittered(firstRetryDelay, maxRetryDelay)
	for {
		err := attempt()
		if err == nil || !retryable(err) {
			return err
		}
		delay := delays.NextBackOff()
		if refusal, ok := errors.AsType[*Error](err); ok {
			delay += refusal.retryAfter
		}
		if time.Until(deadline) < delay {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		case <-time.After(delay):
		}
	}
}

// sendOnce makes one attempt at a request, and discards the answer's body.
func (t *transport) sendOnce(ctx context.Context, r request) error {
	_, err := t.exchange(ctx, r)
	return err
}

// exchange makes one attempt at a request, and reads the whole answer.
func (t *transport) exchange(ctx context.Context, r request) (response, error) {
	if !r.noTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
	}
	res, err := t.open(ctx, r)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	var body bytes.Buffer
	body.Grow(int(min(res.ContentLength, maxAnswerBytes)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(res.Body, maxAnswerBytes)); err != nil {
		return response{}, noAnswerError{err}
	}
	return response{
		status: res.StatusCode, body: body.Bytes(), retryAfter: retryAfter(res), tag: res.Header.Get("ETag"),
	}, nil
}

// stream retries a request until an answer begins. The caller may read the body for as long as that takes, and must
// close it.
func (t *transport) stream(ctx context.Context, r request) (body io.ReadCloser, header http.Header, _ error) {
	err := t.withRetries(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		timeout := time.AfterFunc(attemptTimeout, cancel)
		res, err := t.open(ctx, r) //nolint:bodyclose // The caller closes it.
		timeout.Stop()
		if err != nil {
			cancel()
			return err
		}
		body = cancelOnClose{res.Body, cancel}
		header = res.Header
		return nil
	})
	return body, header, err
}

// cancelOnClose is a body that ends its request's context when it is closed.
type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

// open makes one attempt at a request on the current node, and returns the answer with its body unread.
func (t *transport) open(ctx context.Context, r request) (*http.Response, error) {
	failovers := t.failovers.Load()
	res, err := t.openAt(ctx, t.urls[failovers%uint64(len(t.urls))], r)
	if retryable(err) || res != nil && res.StatusCode == http.StatusServiceUnavailable {
		// Concurrent requests that fail on the same node move on by only one node between them.
		t.failovers.CompareAndSwap(failovers, failovers+1)
	}
	return res, err
}

// openAt returns a refusal as an *Error, and any other answer as it is.
func (t *transport) openAt(ctx context.Context, baseURL string, r request) (*http.Response, error) {
	target := baseURL + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	body := r.body
	compresses := t.gzip && len(body) > plainBodyBytes
	if compresses {
		body = gzipped(body)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, r.header)
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if compresses {
		req.Header.Set("Content-Encoding", "gzip")
	}
	if t.key != "" {
		req.Header.Set("Authorization", "Bearer "+t.key)
	}
	res, err := t.http.Do(req)
	if err != nil {
		return nil, noAnswerError{err}
	}
	// A batch in which some outcomes are unknown is answered with 503, but has a result for each event.
	hasResults := res.StatusCode == http.StatusServiceUnavailable && r.path == scoresPath &&
		res.Header.Get("Content-Type") == "application/json"
	if res.StatusCode < http.StatusMultipleChoices || hasResults {
		return res, nil
	}
	defer res.Body.Close()
	return nil, readRefusal(req, res)
}

func gzipped(data []byte) []byte {
	var compressed bytes.Buffer
	// The level is valid, and a buffer takes every write.
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return compressed.Bytes()
}

func readRefusal(req *http.Request, res *http.Response) *Error {
	refusal := new(Error)
	err := json.UnmarshalRead(io.LimitReader(res.Body, maxRefusalBytes), refusal)
	if err != nil || refusal.Code == "" {
		// The answer is from a proxy, or from a server that is not Rung.
		refusal.Detail = fmt.Sprintf("%s %s answered %s", req.Method, req.URL.Redacted(), res.Status)
	}
	refusal.Status = res.StatusCode
	refusal.retryAfter = retryAfter(res)
	return refusal
}

// retryAfter returns the wait that an answer asks for, or 0 if it names none.
func retryAfter(res *http.Response) time.Duration {
	seconds, _ := strconv.Atoi(res.Header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}
