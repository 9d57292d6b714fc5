package api

import (
	"net/http"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/board"
)

// defaultMaxAge is how many seconds a public board's answers may be cached.
const defaultMaxAge = 1

// setCaching gives an answer the caching that def allows, and none if def is nil. It runs after every
// handler, so that none can forget it: Fastly and CloudFront store an answer that has no Cache-Control,
// whatever the request's Authorization, and would then serve it to anybody.
func setCaching(response *fasthttp.ResponseHeader, def *board.Definition) {
	switch {
	case def != nil && def.Public:
		seconds := defaultMaxAge
		if def.MaxAge != nil {
			seconds = int(*def.MaxAge)
		}
		response.Set("Cache-Control", "public, max-age="+strconv.Itoa(seconds))
		response.Set("Surrogate-Key", audit.CacheTag) // Fastly
		response.Set("Cache-Tag", audit.CacheTag)     // Cloudflare
	case def != nil && def.MaxAge != nil:
		response.Set("Cache-Control", "private, max-age="+strconv.Itoa(int(*def.MaxAge)))
		response.Set("Vary", "Authorization") // or a browser would show it to its next user, who has no key
	default:
		response.Set("Cache-Control", "private, no-store")
	}
}

// cacheableBoard returns the board whose definition says how the answer may be cached. It is nil for
// all but a successful read of the kind that a public board allows anybody.
func cacheableBoard(r *request) *board.Definition {
	status := r.http.Response.StatusCode()
	switch {
	case status != http.StatusOK && status != http.StatusNotModified:
		return nil
	case !r.http.IsGet() && !r.http.IsHead(), r.http.Response.IsBodyStream():
		return nil
	case r.route == nil || !r.route.public || r.query.has(paramConsistency):
		return nil
	}
	return r.view.Def
}
