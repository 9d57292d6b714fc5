package api

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"

	"github.com/rungdb/rung/api/connection"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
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
type bodyCost struct {
	length, objects, quotes int
	// reader is the memory for decompressing.
	reader int64
}

func (b *bodyCost) add(part []byte) {
	b.length += len(part)
	b.objects += bytes.Count(part, []byte("{"))
	b.quotes += bytes.Count(part, []byte(`"`))
}

// total is the body, its copy as strings, and an event for each object.
func (b *bodyCost) total() int64 {
	return b.reader + int64(2*b.length+min(b.objects, eventjson.MaxEvents)*eventBytes+b.quotes/2*stringBytes)
}

// reserveBody keeps a caller without a key, who can only be looking members up, out of the writers' pool.
func reserveBody(r *request, bytes int64) error {
	if r.anonymous {
		return r.conn.Hold(r.server.cfg.Memory.Public, bytes)
	}
	return r.bodyMemory.Resize(r.server.cfg.Memory.Requests, bytes)
}

// readBody reads the request's body, whatever its Content-Type, as curl -d sends a wrong one. Memory is charged as
// the bytes come, so promising a large body reserves nothing.
func readBody(r *request) ([]byte, error) {
	length := r.http.Request.Header.ContentLength()
	if length > maxBodyBytes {
		return nil, problem.New(problem.TooLarge, "the body has %d bytes, and the limit is %d", length, maxBodyBytes)
	}
	stream := r.http.RequestBodyStream()
	if stream == nil {
		return nil, nil
	}
	if r.anonymous {
		r.conn.MarkWaiting()
		defer r.conn.MarkBusy()
	}
	isCompressed, err := isGzipped(r)
	if err != nil {
		return nil, err
	}
	if !isCompressed || length == 0 {
		return readCharged(r, stream, length, bodyCost{})
	}
	decompressed, err := gzip.NewReader(stream)
	if connection.IsTimeout(err) {
		return nil, errSlow
	}
	if err != nil {
		return nil, invalid("the body is not gzip, which its Content-Encoding says: %v", err)
	}
	return readCharged(r, decompressed, chunked, bodyCost{reader: gzipReaderBytes})
}

// readCharged reads a body as it is after decompression, which is what the limits apply to.
func readCharged(r *request, stream io.Reader, length int, cost bodyCost) ([]byte, error) {
	longest := length
	if length == chunked {
		longest = maxBodyBytes
	}
	clock := r.server.cfg.Env.Clock
	began := clock.Now()
	data := make([]byte, 0, min(max(length+1, 1), 16<<10))
	for {
		n, err := stream.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		cost.add(data[len(data)-n:])
		refusal := reserveBody(r, cost.total())
		switch {
		case len(data) > maxBodyBytes:
			return nil, problem.New(problem.TooLarge, "the body has more than the limit of %d bytes", maxBodyBytes)
		case refusal != nil:
			return nil, refusal
		case len(data) == length || errors.Is(err, io.EOF) && length == chunked:
			r.bodyWasRead = true
			return strictjson.TrimBOM(data), nil
		case connection.IsTimeout(err):
			return nil, errSlow
		case err != nil:
			return nil, invalid("the body broke off after %d bytes: %v", len(data), err)
		}
		if len(data) == cap(data) {
			data = append(make([]byte, 0, min(2*len(data), longest+1)), data...)
		}
		earned := time.Duration(len(data)) * time.Second / minBodyRate
		if err := r.conn.SetReadTimeout(connection.StallTimeout + min(earned-clock.Since(began), 0)); err != nil {
			return nil, invalid("the connection failed: %v", err)
		}
	}
}

var errSlow = problem.New(problem.SlowRequest,
	"the request stalled for %v, or came at under %d KiB a second", connection.StallTimeout, minBodyRate>>10)

// readJSON returns nil for a body that is missing or blank.
func readJSON(r *request) ([]byte, error) {
	data, err := readBody(r)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return nil, err
	}
	if jsontext.Value(data).Kind() == 'n' {
		return nil, invalid("the body must be a JSON object")
	}
	return data, nil
}

// decodeBody reads a JSON object. No body at all leaves it empty.
func decodeBody[T any](r *request) (body T, _ error) {
	data, err := readJSON(r)
	if data == nil {
		return body, err
	}
	err = strictjson.Unmarshal(data, &body)
	return body, err
}
