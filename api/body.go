package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

const (
	// minBodyRate, in bytes a second, ends a client that drips just often enough not to stall.
	minBodyRate = 16 << 10
	// maxBodyMemory bounds what all requests under way hold, as bodyCost estimates it.
	maxBodyMemory = 1 << 30
)

// bodyCost is the bytes, their copy as strings, and about 500 bytes for each of the shortest events
// that they could hold.
func bodyCost(bytes int) int64 { return int64(2*bytes + min(24*bytes, maxEvents*500)) }

// body reads the request's body, whatever its Content-Type, as curl -d sends a wrong one. Memory is
// charged as the bytes come, so promising a large body reserves nothing.
func (c *call) body() (_ []byte, err error) {
	defer func() {
		if err != nil {
			c.w.Header().Set("Connection", "close") // rather than wait for the rest
		}
	}()
	if c.r.ContentLength > maxBodyBytes {
		return nil, problem.New(problem.TooLarge, "the body has %d bytes, and the limit is %d", c.r.ContentLength, maxBodyBytes)
	}
	data := make([]byte, 0, min(max(c.r.ContentLength+1, 1), 16<<10))
	control, began := http.NewResponseController(c.w), time.Now()
	for {
		n, err := c.r.Body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		more := bodyCost(len(data)) - c.charged
		c.charged += more
		switch {
		case c.bodyMemory.Add(more) > maxBodyMemory:
			return nil, problem.New(problem.Busy, "the requests under way hold their limit of %d MiB", maxBodyMemory>>20)
		case len(data) > maxBodyBytes:
			return nil, problem.New(problem.TooLarge, "the body has more than the limit of %d bytes", maxBodyBytes)
		case errors.Is(err, io.EOF):
			return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, problem.New(problem.SlowRequest, "the body stalled for %v, or came at under %d KiB a second", stallTimeout, minBodyRate>>10)
		case err != nil:
			return nil, invalid("the body broke off after %d bytes: %v", len(data), err)
		}
		if len(data) == cap(data) {
			data = slices.Grow(data, len(data))
		}
		deadline := time.Now().Add(min(stallTimeout, time.Until(began)+stallTimeout+time.Duration(len(data))*time.Second/minBodyRate))
		if err := errors.Join(control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline.Add(sendTimeout))); err != nil {
			return nil, invalid("the connection failed: %v", err)
		}
	}
}
