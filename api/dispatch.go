package api

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// serve takes a request to its handler. A caller without the right key learns nothing else of what is wrong.
func serve(r *request) error {
	malformed := findRoute(r)
	if malformed == nil {
		r.query, malformed = parseQuery(r.query, string(r.http.URI().QueryString()), r.route.params)
	}
	if malformed == nil && mayBePublic(r) {
		// Until it has loaded, the node does not know which boards are public. A 401 would be taken as final.
		if err := awaitService(r); err != nil {
			allowOrigins(r)
			return err
		}
	}
	if r.http.IsOptions() && r.route != nil {
		return preflight(r)
	}
	if err := admit(r); err != nil {
		return err
	}
	if err := cmp.Or(malformed, limitRate(r)); err != nil {
		return err
	}
	if !r.route.whileLoading {
		if err := awaitService(r); err != nil {
			return err
		}
	}
	return r.route.handle(r)
}

// awaitService sets the request's service, or says why the node is not ready.
func awaitService(r *request) error {
	if r.service != nil {
		return nil
	}
	node := r.server.node
	select {
	case <-node.Loaded():
	case <-r.server.cfg.Env.Clock.After(loadTimeout):
		if err := node.Ready(); err != nil {
			return err
		}
	}
	r.service = node.Service()
	return nil
}

// findRoute goes by the path as it was sent, since "/", "." and ".." are members like any other.
func findRoute(r *request) error {
	path := string(r.http.URI().PathOriginal())
	method := routedMethod(r.http)
	segments := make([]string, 0, 8)
	for segment := range strings.SplitSeq(path, "/") {
		segments = append(segments, segment)
	}
	var allowed []string
	for _, candidate := range r.server.routesByDepth[len(segments)] {
		if !matches(candidate.segments, segments) {
			continue
		}
		if candidate.method == method {
			r.route = candidate
			return r.path.parse(candidate.segments, segments)
		}
		allowed = append(allowed, candidate.method)
	}
	if allowed == nil {
		return problem.New(problem.NoRoute, "there is no route %.200q; /openapi.json lists them", path)
	}
	r.setHeader("Allow", strings.Join(allowed, ", "))
	return problem.New(problem.MethodNotAllowed,
		"this route takes %s, not %.20s", strings.Join(allowed, " or "), r.http.Method())
}

// routedMethod is GET for a HEAD, and for a browser's preflight the method that it asks about.
func routedMethod(http *fasthttp.RequestCtx) string {
	if http.IsHead() {
		return fasthttp.MethodGet
	}
	if http.IsOptions() {
		if asked := http.Request.Header.Peek("Access-Control-Request-Method"); asked != nil {
			return string(asked)
		}
	}
	return string(http.Method())
}

// matches takes lists of one length. It begins at their end, where routes differ most.
func matches(patterns, segments []string) bool {
	for i, pattern := range slices.Backward(patterns) {
		if pattern != segments[i] && (pattern == "" || pattern[0] != '{') {
			return false
		}
	}
	return true
}

// pathValues are the variable parts of a request's path.
type pathValues struct {
	board, member string
	// id stands for {id}, {name}, {prefix}, {user} and {job}.
	id, value string
}

func (p *pathValues) parse(patterns, segments []string) error {
	for i, pattern := range patterns {
		if !strings.HasPrefix(pattern, "{") {
			continue
		}
		value, err := url.PathUnescape(segments[i])
		switch {
		case err != nil:
		case pattern == "{board}":
			p.board = value
			err = board.CheckName(value)
		case pattern == "{member}":
			p.member = value
			err = board.CheckMember(value)
		case pattern == "{prefix}":
			p.id = value
			err = board.CheckName(value)
		case pattern == "{value}":
			p.value = value
		default:
			p.id = value
		}
		if err != nil {
			return invalid("in the path: %v", err)
		}
	}
	return nil
}
