package api

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

// call is one request being served. The request's bytes are reused afterwards, so whatever
// outlives it is a copy.
type call struct {
	*Server
	req  *fasthttp.RequestCtx
	conn *conn

	route             *route
	board, member, id string      // from the path
	query             [][2]string // names and values
	anonymous         bool        // it is let in only because its board is public
	grant             *grant      // nil without a key
	keyName           string
	view              features.View // of the board being read
	retryAfter        time.Duration // for the header, if it is known
	bodyRead          bool
	bodyMemory        memory.Reservation
	turn              turns  // nil unless it has one
	refusedWith       int    // the status that an error stands for
	out               []byte // room for the answer, reused between calls
}

var calls = sync.Pool{New: func() any { return new(call) }}

func newCall(s *Server) *call {
	c := calls.Get().(*call)
	c.Server = s
	return c
}

func (c *call) release() {
	c.bodyMemory.Release()
	if c.turn != nil {
		<-c.turn
	}
	*c = call{out: c.out[:0], query: c.query[:0]}
	if cap(c.out) <= smallAnswerBytes {
		calls.Put(c)
	}
}

func (c *call) requestHeader(name string) string { return string(c.req.Request.Header.Peek(name)) }
func (c *call) setHeader(name, value string)     { c.req.Response.Header.Set(name, value) }

// match finds the route in the path as sent: "/", "." and ".." are members like any other.
func (c *call) match() error {
	path, method := string(c.req.URI().PathOriginal()), string(c.req.Method())
	if method == http.MethodHead {
		method = http.MethodGet
	} else if asked := c.req.Request.Header.Peek("Access-Control-Request-Method"); method == http.MethodOptions && asked != nil {
		method = string(asked)
	}
	segments := make([]string, 0, 8)
	for segment := range strings.SplitSeq(path, "/") {
		segments = append(segments, segment)
	}
	var allowed []string
	for _, r := range c.routes {
		if !slices.EqualFunc(r.segments, segments, func(want, got string) bool { return want == got || want != "" && want[0] == '{' }) {
			continue
		}
		if r.method != method {
			allowed = append(allowed, r.method)
			continue
		}
		c.route = r
		return c.takePath(segments)
	}
	if allowed == nil {
		return problem.New(problem.NoRoute, "there is no route %.200q; /openapi.json lists them", path)
	}
	c.setHeader("Allow", strings.Join(allowed, ", "))
	return problem.New(problem.MethodNotAllowed, "this route takes %s, not %.20s", strings.Join(allowed, " or "), c.req.Method())
}

func (c *call) takePath(segments []string) (err error) {
	for i, name := range c.route.segments {
		switch name {
		case "{board}":
			if c.board, err = url.PathUnescape(segments[i]); err == nil {
				err = board.CheckName(c.board)
			}
		case "{member}":
			if c.member, err = url.PathUnescape(segments[i]); err == nil {
				err = board.CheckMember(c.member)
			}
		case "{id}", "{name}":
			c.id, err = url.PathUnescape(segments[i])
		}
		if err != nil {
			return invalid("in the path: %v", err)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return problem.New(problem.InvalidRequest, format, args...)
}

// parse checks the query against the route's parameters. An empty value is the same as none.
func (c *call) parse() error {
	for pair := range strings.SplitSeq(string(c.req.URI().QueryString()), "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		value, err := url.QueryUnescape(value)
		i := slices.IndexFunc(c.route.params, func(p param) bool { return p.name == name })
		switch {
		case i < 0:
			return invalid("unknown parameter %.40q; this route takes %s", name, c.route.paramNames())
		case err != nil:
			return invalid("%s: %v", name, err)
		case value == "":
			continue
		case c.text(c.route.params[i]) != "":
			return invalid("parameter %s is given twice", name)
		}
		if err := c.route.params[i].check(value); err != nil {
			return err
		}
		c.query = append(c.query, [2]string{name, value})
	}
	return nil
}

func (c *call) text(p param) string {
	for _, given := range c.query {
		if given[0] == p.name {
			return given[1]
		}
	}
	return ""
}

func (c *call) flag(p param) bool { return c.text(p) == "true" }

func (c *call) number(p param) int {
	if c.text(p) == "" {
		return p.usual
	}
	n, _ := strconv.Atoi(c.text(p)) // parse has checked it
	return n
}

func (c *call) ranks() board.Ranks {
	if c.text(paramRanks) == "competition" {
		return board.Competition
	}
	return board.Ordinal
}

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
)

func (c *call) header(status int, contentType string) {
	c.req.SetStatusCode(status)
	c.req.SetContentType(contentType)
	c.setHeader("X-Content-Type-Options", "nosniff")
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || c.retryAfter > 0 {
		seconds := max((c.retryAfter+time.Second-1)/time.Second, 1)
		c.setHeader("Retry-After", strconv.Itoa(int(seconds)))
	}
}

// send answers with a JSON body that was appended to c.out.
func (c *call) send(status int, body []byte) error {
	c.header(status, jsonType)
	c.out = c.req.Response.SwapBody(append(body, '\n'))
	return nil
}

func (c *call) sendNothing(status int) error {
	c.req.SetStatusCode(status)
	return nil
}

func reply[T any](c *call, status int, body T) error {
	data, err := json.Marshal(body, json.Deterministic(true))
	if err != nil {
		return err
	}
	return c.send(status, data)
}

// problemDocument is an RFC 9457 error.
type problemDocument struct {
	Title  string       `json:"title"`
	Status int          `json:"status"`
	Code   problem.Code `json:"code" doc:"Stable; programs should test this."`
	Detail string       `json:"detail" doc:"The cause, for people."`
	Stale  bool         `json:"stale,omitzero" required:"false" doc:"What was not found may exist, as this node's copy may be behind."`
}

// describe logs a fault of the node's own, and keeps its cause from the sender.
func (c *call) describe(err error) problemDocument {
	p, route := problem.From(err), "none"
	if c.route != nil {
		route = c.route.id // not the path, which may name a member
	}
	if p.Code == problem.Internal {
		c.cfg.Logger.Error("a request failed", "route", route, "board", c.board, "err", err)
		p.Detail = "the node failed; its log has the cause"
	}
	status := p.Code.Status()
	return problemDocument{http.StatusText(status), status, p.Code, strings.ToValidUTF8(p.Detail, "?"), c.view.Overall().Stale && status == http.StatusNotFound}
}

func (c *call) fail(err error) {
	if length := c.req.Request.Header.ContentLength(); !c.bodyRead && (length > 0 || length == chunked) {
		c.linger()
	}
	// Valid text always encodes.
	p := c.describe(err)
	c.retryAfter, c.refusedWith = problem.From(err).RetryAfter, p.Status
	if p.Code.Retryable() && c.fromEventSource() {
		c.askToReconnect(p)
		return
	}
	if bytes.HasPrefix(c.req.URI().PathOriginal(), []byte(rankV1Prefix)) {
		_ = reply(c, p.Status, rankV1Error{p.Status, p.Detail})
		return
	}
	_ = reply(c, p.Status, p)
	c.req.SetContentType(problemType)
}

// linger ends the connection after the answer, in a way that lets a client that is still sending read it.
func (c *call) linger() {
	c.req.SetConnectionClose()
	c.conn.lingering.Store(true)
}
