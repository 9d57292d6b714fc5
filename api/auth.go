package api

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/rungdb/rung/internal/problem"
)

// role is what a key may do. Each includes those before it.
type role int

const (
	roleNone role = iota
	roleRead
	roleWrite
	roleAdmin
)

var roleNames = []string{roleNone: "", roleRead: "read", roleWrite: "write", roleAdmin: "admin"}

func (c *call) authorise(needs role) error {
	if c.cfg.Keys == nil {
		return c.checkLocal()
	}
	if needs == roleNone {
		return nil
	}
	scheme, secret, _ := strings.Cut(c.requestHeader("Authorization"), " ")
	k := c.cfg.Keys.find(strings.TrimSpace(secret))
	if bearer := strings.EqualFold(scheme, "Bearer"); !bearer || k == nil {
		c.setHeader("WWW-Authenticate", "Bearer")
		if !bearer {
			return problem.New(problem.Unauthorized, "send an API key as Authorization: Bearer KEY")
		}
		return problem.New(problem.Unauthorized, "the API key is not known")
	}
	if k.role < needs {
		return problem.New(problem.Forbidden, "this needs the role %s, and key %q has %s", roleNames[needs], k.name, roleNames[k.role])
	}
	c.grant, c.keyName = k, k.name
	return nil
}

// checkLocal keeps web pages away from a node without keys. A page can send requests to loopback,
// which Origin gives away, or point its own name at loopback, which Host does.
func (c *call) checkLocal() error {
	host := string(c.req.Host())
	name := (&url.URL{Host: host}).Hostname()
	if addr, _ := netip.ParseAddr(name); !addr.IsLoopback() && !strings.EqualFold(name, "localhost") {
		return problem.New(problem.ForeignOrigin, "a node without keys answers only to localhost, not to Host %.100q", host)
	}
	if origin := c.requestHeader("Origin"); origin != "" && !strings.EqualFold(origin, string(c.req.URI().Scheme())+"://"+host) {
		return problem.New(problem.ForeignOrigin, "a node without keys refuses requests from pages of Origin %.100q", origin)
	}
	// An image or script tag sends no Origin, yet its page learns whether it loaded.
	if site := c.requestHeader("Sec-Fetch-Site"); site != "" && site != "none" && site != "same-origin" {
		return problem.New(problem.ForeignOrigin, "a node without keys refuses requests from other sites' pages")
	}
	return nil
}
