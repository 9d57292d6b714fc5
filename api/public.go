package api

import (
	"cmp"
	"net/http"

	"github.com/rungdb/rung/internal/problem"
)

// public reports that the request is a read that anybody may make. A strong one is not, as it costs writes.
func (c *call) public() bool {
	if c.route == nil || !c.route.public || c.text(paramConsistency) != "" {
		return false
	}
	return c.region.Public(cmp.Or(c.board, c.text(paramRankKey)))
}

// mayBePublic reports that the request has no key, and needs none if its board is public.
func (c *call) mayBePublic() bool {
	return c.route.public && len(c.req.Request.Header.Peek("Authorization")) == 0
}

func (c *call) allowOrigins() {
	c.setHeader("Access-Control-Allow-Origin", "*")
	c.setHeader("Access-Control-Expose-Headers", "ETag, Retry-After")
}

// admit lets a request in. A key that is sent must be right, also for a public board.
func (c *call) admit(needs role) error {
	err := c.authorise(needs)
	if c.public() {
		c.allowOrigins()
		c.anonymous = err != nil && (c.cfg.Keys == nil || c.requestHeader("Authorization") == "")
		if c.anonymous {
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
