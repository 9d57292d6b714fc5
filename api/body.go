package api

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

const (
	// minBodyRate, in bytes a second, ends a client that drips just often enough not to stall.
	minBodyRate = 16 << 10
	// maxBodyMemory bounds what all requests under way hold, as bodyCost estimates it.
	maxBodyMemory = 1 << 30
	// chunked is how fasthttp gives the length of a body that has none.
	chunked = -1
)

// bodyCost is the bytes, their copy as strings, and about 500 bytes for each of the shortest events
// that they could hold.
func bodyCost(bytes int) int64 { return int64(2*bytes + min(24*bytes, maxEvents*500)) }

// body reads the request's body, whatever its Content-Type, as curl -d sends a wrong one. Memory is
// charged as the bytes come, so promising a large body reserves nothing.
func (c *call) body() ([]byte, error) {
	length, stream := c.req.Request.Header.ContentLength(), c.req.RequestBodyStream()
	if length > maxBodyBytes {
		return nil, problem.New(problem.TooLarge, "the body has %d bytes, and the limit is %d", length, maxBodyBytes)
	}
	if stream == nil {
		return nil, nil
	}
	data := make([]byte, 0, min(max(length+1, 1), 16<<10))
	for began := time.Now(); ; {
		n, err := stream.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		more := bodyCost(len(data)) - c.charged
		c.charged += more
		switch {
		case c.bodyMemory.Add(more) > maxBodyMemory:
			return nil, problem.New(problem.Busy, "the requests under way hold their limit of %d MiB", maxBodyMemory>>20)
		case len(data) > maxBodyBytes:
			return nil, problem.New(problem.TooLarge, "the body has more than the limit of %d bytes", maxBodyBytes)
		case len(data) == length || errors.Is(err, io.EOF) && length == chunked:
			c.bodyRead = true
			return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
		case isTimeout(err):
			return nil, errSlow
		case err != nil:
			return nil, invalid("the body broke off after %d bytes: %v", len(data), err)
		}
		if len(data) == cap(data) {
			data = slices.Grow(data, len(data))
		}
		allowed := time.Until(began) + stallTimeout + time.Duration(len(data))*time.Second/minBodyRate
		if err := c.req.Conn().SetReadDeadline(time.Now().Add(min(stallTimeout, allowed))); err != nil {
			return nil, invalid("the connection failed: %v", err)
		}
	}
}

var errSlow = problem.New(problem.SlowRequest, "the request stalled for %v, or came at under %d KiB a second", stallTimeout, minBodyRate>>10)

func isTimeout(err error) bool {
	var failure interface{ Timeout() bool }
	return errors.As(err, &failure) && failure.Timeout()
}
