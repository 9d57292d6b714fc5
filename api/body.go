package api

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

const (
	// minBodyRate, in bytes a second, ends a client that drips just often enough not to stall.
	minBodyRate = 16 << 10
	// chunked is how fasthttp gives the length of a body that has none.
	chunked = -1
)

// What the parts of a body cost once they are decoded, besides their text.
const (
	eventBytes  = 500
	stringBytes = 32
)

// bodyCost estimates what a JSON body needs as its bytes come.
type bodyCost struct{ length, objects, quotes int }

func (b *bodyCost) add(part []byte) {
	b.length += len(part)
	b.objects += bytes.Count(part, []byte("{"))
	b.quotes += bytes.Count(part, []byte(`"`))
}

// total is the body, its copy as strings, and an event for each object.
func (b *bodyCost) total() int64 {
	return int64(2*b.length + min(b.objects, maxEvents)*eventBytes + b.quotes/2*stringBytes)
}

// reserveBody keeps a caller without a key, who can only be looking members up, out of the writers' pool.
func (c *call) reserveBody(bytes int64) error {
	if c.anonymous {
		return c.conn.hold(c.cfg.Memory.Public, bytes)
	}
	return c.bodyMemory.Resize(c.cfg.Memory.Requests, bytes)
}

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
	longest := length
	if length == chunked {
		longest = maxBodyBytes
	}
	data := make([]byte, 0, min(max(length+1, 1), 16<<10))
	if c.anonymous {
		c.conn.startWaiting()
		defer c.conn.waitingSince.Store(neverShed)
	}
	var cost bodyCost
	for began := time.Now(); ; {
		n, err := stream.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		cost.add(data[len(data)-n:])
		refusal := c.reserveBody(cost.total())
		switch {
		case len(data) > maxBodyBytes:
			return nil, problem.New(problem.TooLarge, "the body has more than the limit of %d bytes", maxBodyBytes)
		case refusal != nil:
			return nil, refusal
		case len(data) == length || errors.Is(err, io.EOF) && length == chunked:
			c.bodyRead = true
			return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
		case isTimeout(err):
			return nil, errSlow
		case err != nil:
			return nil, invalid("the body broke off after %d bytes: %v", len(data), err)
		}
		if len(data) == cap(data) {
			data = append(make([]byte, 0, min(2*len(data), longest+1)), data...)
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
