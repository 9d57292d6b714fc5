package api

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/api/connection"
	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/service"
)

// These are the JSON forms of values, by the short names that this package's bodies use.
type (
	decimal = strictjson.Decimal
	label   = strictjson.Label
	instant = strictjson.Time
	object  = strictjson.Object
)

const (
	jsonType    = "application/json"
	binaryType  = "application/octet-stream"
	problemType = "application/problem+json"
)

// handler answers a request, or returns the error to answer with.
type handler func(*request) error

// request is one request being served. Its bytes are reused afterwards, so whatever outlives it must be a copy.
type request struct {
	server *Server
	http   *fasthttp.RequestCtx
	conn   *connection.Conn
	ctx    context.Context
	route  *route
	path   pathValues
	// key is nil if the request has none.
	key *keys.Key
	boardRead

	bodyWasRead bool
	bodyMemory  memory.Reservation
	endTurn     func()
	// retryAfter goes into the header of that name, if it is known.
	retryAfter time.Duration
	// refusedWith is the status that an error stands for, even if another is sent.
	refusedWith int
	// out is room for the answer, which is reused between requests.
	out []byte
}

var requestPool = sync.Pool{New: func() any { return new(request) }}

func newRequest(s *Server, http *fasthttp.RequestCtx) *request {
	r := requestPool.Get().(*request)
	r.server = s
	r.http = http
	r.conn = connection.Of(http.Conn())
	r.ctx = s.ctx
	r.service = s.node.Service()
	return r
}

func (r *request) release() {
	r.bodyMemory.Release()
	if r.endTurn != nil {
		r.endTurn()
	}
	*r = request{out: r.out[:0], boardRead: boardRead{query: r.query[:0]}}
	if cap(r.out) <= smallAnswerBytes {
		requestPool.Put(r)
	}
}

func (r *request) caller() service.Caller {
	if r.key == nil {
		return service.Caller{}
	}
	return service.Caller{KeyName: r.key.Name}
}

func (r *request) header(name string) string    { return string(r.http.Request.Header.Peek(name)) }
func (r *request) setHeader(name, value string) { r.http.Response.Header.Set(name, value) }

// beginAnswer sets the status, and the headers that every answer with a body has.
func (r *request) beginAnswer(status int, contentType string) {
	r.http.SetStatusCode(status)
	r.http.SetContentType(contentType)
	r.setHeader("X-Content-Type-Options", "nosniff")
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || r.retryAfter > 0 {
		seconds := max((r.retryAfter+time.Second-1)/time.Second, 1)
		r.setHeader("Retry-After", strconv.Itoa(int(seconds)))
	}
}

// send answers with a JSON body, which may have been appended to r.out.
func (r *request) send(status int, body []byte) error {
	r.beginAnswer(status, jsonType)
	r.out = r.http.Response.SwapBody(append(r.query.formatScores(body), '\n'))
	return nil
}

// sendNoContent answers with 204, unless it is given an error.
func (r *request) sendNoContent(err error) error {
	if err == nil {
		r.http.SetStatusCode(http.StatusNoContent)
	}
	return err
}

// noteStale is for answers that have no field to say so.
func (r *request) noteStale() {
	if r.view.Stale {
		r.setHeader("Rung-Stale", "true")
	}
}

func reply[T any](r *request, status int, body T) error {
	data, err := json.Marshal(body, json.Deterministic(true))
	if err != nil {
		return err
	}
	return r.send(status, data)
}

func invalid(format string, args ...any) error {
	return problem.New(problem.InvalidRequest, format, args...)
}
