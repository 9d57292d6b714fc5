package api

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// call is one request being served.
type call struct {
	*Server
	w http.ResponseWriter
	r *http.Request

	route         *route
	board, member string // from the path
	query         url.Values
	keyName       string
	status        int
	charged       int64  // to bodyMemory
	out           []byte // room for the answer, reused between calls
}

var calls = sync.Pool{New: func() any { return new(call) }}

func newCall(s *Server, w http.ResponseWriter, r *http.Request) *call {
	c := calls.Get().(*call)
	*c = call{Server: s, w: w, r: r, status: http.StatusOK, out: c.out[:0]}
	return c
}

func (c *call) release() {
	if c.charged > 0 {
		c.bodyMemory.Add(-c.charged)
	}
	if *c = (call{out: c.out}); cap(c.out) <= 256<<10 {
		calls.Put(c)
	}
}

// match finds the route. http.ServeMux cannot: it redirects the members "." and "..", and takes
// the member "/" for the end of the path.
func (c *call) match() error {
	path := c.r.URL.RawPath
	if path == "" {
		path = c.r.URL.EscapedPath()
	}
	segments, method := strings.Split(path, "/"), c.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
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
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problem.New(problem.MethodNotAllowed, "this route takes %s, not %.20s", strings.Join(allowed, " or "), c.r.Method)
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
func (c *call) parse() (err error) {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return invalid("in the query: %v", err)
	}
	for name, values := range c.query {
		i := slices.IndexFunc(c.route.params, func(p param) bool { return p.name == name })
		switch {
		case i < 0:
			return invalid("unknown parameter %.40q; this route takes %s", name, c.route.paramNames())
		case len(values) > 1:
			return invalid("parameter %s is given %d times", name, len(values))
		case values[0] != "":
			if err := c.route.params[i].check(values[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *call) text(p param) string { return c.query.Get(p.name) }
func (c *call) flag(p param) bool   { return c.text(p) == "true" }

func (c *call) number(p param) int {
	n, err := strconv.Atoi(c.text(p))
	if err != nil { // absent: parse has checked it otherwise
		return p.usual
	}
	return n
}

func (c *call) ranks() board.Ranks {
	if c.text(paramRanks) == "competition" {
		return board.Competition
	}
	return board.Ordinal
}

var (
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
	noSniff     = []string{"nosniff"}
)

func (c *call) header(status int, contentType []string) {
	h := c.w.Header()
	h["Content-Type"], h["X-Content-Type-Options"] = contentType, noSniff
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		h.Set("Retry-After", "1")
	}
	c.status = status
	c.w.WriteHeader(status)
}

// send answers with a JSON body that was appended to c.out.
func (c *call) send(status int, body []byte) error { return c.sendAs(status, jsonType, body) }

func (c *call) sendAs(status int, contentType []string, body []byte) error {
	c.out = append(body, '\n')
	c.w.Header()["Content-Length"] = []string{strconv.Itoa(len(c.out))}
	c.header(status, contentType)
	_, _ = c.w.Write(c.out) // the client has gone, and cannot be told
	return nil
}

func (c *call) sendNothing(status int) error {
	c.status = status
	c.w.WriteHeader(status)
	return nil
}

func reply[T any](c *call, status int, body T) error {
	data, err := json.Marshal(body)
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
}

func (c *call) fail(err error) {
	p := problem.From(err)
	if p.Code == problem.Internal {
		c.cfg.Logger.Error("a request failed", "method", c.r.Method, "path", c.r.URL.Path, "err", err)
		p.Detail = "the node failed; its log has the cause"
	}
	status, detail := p.Code.Status(), strings.ToValidUTF8(p.Detail, "?")
	if strings.HasPrefix(c.r.URL.Path, rankV1Prefix) {
		_ = reply(c, status, rankV1Error{status, detail}) // valid text always encodes
		return
	}
	body, _ := json.Marshal(problemDocument{http.StatusText(status), status, p.Code, detail})
	_ = c.sendAs(status, problemType, body)
}
