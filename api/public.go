package api

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// defaultMaxAge is how many seconds a public board's pages may be cached.
const defaultMaxAge = 1

// public reports that the request is a read that anybody may make. A strong one is not, as it costs writes.
func (c *call) public() bool {
	if c.route == nil || !c.route.public || c.text(paramConsistency) != "" {
		return false
	}
	return c.region.Public(cmp.Or(c.board, c.text(paramRankKey)))
}

// admit lets a request in. A key that is sent must be right, also for a public board.
func (c *call) admit(needs role) error {
	err := c.authorise(needs)
	if c.public() {
		c.setHeader("Access-Control-Allow-Origin", "*")
		c.setHeader("Access-Control-Expose-Headers", "ETag, Retry-After")
		if c.anonymous = err != nil && (c.cfg.Keys == nil || c.requestHeader("Authorization") == ""); c.anonymous {
			c.req.Response.Header.Del("WWW-Authenticate")
			return nil
		}
	}
	return err
}

// preflight answers a browser that is about to read a public board from another site.
func (c *call) preflight() error {
	if !c.public() {
		return problem.New(problem.ForeignOrigin, "pages of other sites can only read public boards")
	}
	c.setHeader("Access-Control-Allow-Origin", "*")
	c.setHeader("Access-Control-Allow-Methods", c.route.method)
	c.setHeader("Access-Control-Allow-Headers", "Content-Type, If-None-Match, Last-Event-ID, "+userHeader)
	c.setHeader("Access-Control-Max-Age", "600")
	return c.sendNothing(http.StatusNoContent)
}

// cacheControl keeps a private board out of shared caches. Without a maxAge it also keeps a browser
// from showing a page that lacks its user's own write.
func (c *call) cacheControl(def *board.Definition) {
	switch seconds := strconv.Itoa(int(def.GetMaxAge())); {
	case c.text(paramConsistency) != "" || !def.Public && def.MaxAge == nil:
		c.setHeader("Cache-Control", "private, no-cache")
	case !def.Public:
		c.setHeader("Cache-Control", "private, max-age="+seconds)
	default:
		if def.MaxAge == nil {
			seconds = strconv.Itoa(defaultMaxAge)
		}
		c.setHeader("Cache-Control", "public, max-age="+seconds)
		c.setHeader("Surrogate-Key", "rung")
		c.setHeader("Cache-Tag", "rung")
	}
}
