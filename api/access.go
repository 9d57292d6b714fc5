package api

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/ratelimit"
)

// userHeader names the end user on whose behalf a game server reads.
const userHeader = "Rung-User"

// admit lets a request in. A key that is sent must be right, even for a public board.
func admit(r *request) error {
	err := authorize(r)
	if !isPublicRead(r) {
		return err
	}
	allowOrigins(r)
	r.anonymous = err != nil && (r.server.cfg.Keys == nil || r.header("Authorization") == "")
	if r.anonymous {
		r.http.Response.Header.Del("WWW-Authenticate")
		return nil
	}
	return err
}

func authorize(r *request) error {
	ring := r.server.cfg.Keys
	if ring == nil {
		return checkLocal(r)
	}
	needed := keys.Read
	if r.route != nil {
		needed = r.route.role
	}
	if needed == keys.None {
		return nil
	}
	scheme, secret, _ := strings.Cut(r.header("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		r.setHeader("WWW-Authenticate", "Bearer")
		return problem.New(problem.Unauthorized, "send an API key as Authorization: Bearer KEY")
	}
	key := ring.Find(strings.TrimSpace(secret))
	if key == nil {
		r.setHeader("WWW-Authenticate", "Bearer")
		return problem.New(problem.Unauthorized, "the API key is not known")
	}
	if key.Role < needed {
		return problem.New(problem.Forbidden, "this needs the role %s, and key %q has %s", needed, key.Name, key.Role)
	}
	r.key = key
	return nil
}

// checkLocal keeps web pages away from a node without keys. A page can send requests to loopback,
// which Origin gives away, or point its own name at loopback, which Host does.
func checkLocal(r *request) error {
	host := string(r.http.Host())
	name := (&url.URL{Host: host}).Hostname()
	if addr, _ := netip.ParseAddr(name); !addr.IsLoopback() && !strings.EqualFold(name, "localhost") {
		return problem.New(
			problem.ForeignOrigin, "a node without keys answers only to localhost, not to Host %.100q", host)
	}
	if origin := r.header("Origin"); origin != "" &&
		!strings.EqualFold(origin, string(r.http.URI().Scheme())+"://"+host) {
		return problem.New(
			problem.ForeignOrigin, "a node without keys refuses requests from pages of Origin %.100q", origin)
	}
	// An image or script tag sends no Origin, yet its page learns whether it loaded.
	if site := r.header("Sec-Fetch-Site"); site != "" && site != "none" && site != "same-origin" {
		return problem.New(problem.ForeignOrigin, "a node without keys refuses requests from other sites' pages")
	}
	return nil
}

// limitRate follows admit.
func limitRate(r *request) error {
	// Only a key vouches for the user in the header. Anybody else could name another's user, or so many users that
	// the real ones were forgotten.
	if r.anonymous {
		return nil
	}
	cfg := &r.server.cfg
	if r.key != nil {
		if err := r.key.Spend(cfg.Env.Clock.Now()); err != nil {
			return err
		}
	}
	if cfg.UserReadRate == 0 || r.route == nil || r.route.role != keys.Read {
		return nil
	}
	limit := ratelimit.Limit{User: r.header(userHeader), PerSecond: cfg.UserReadRate}
	if limit.User != "" && !cfg.Users.Allow(limit, cfg.Env.Clock.Now()) {
		return problem.New(problem.RateLimited, "the user is over the limit of %d reads a second", limit.PerSecond)
	}
	return nil
}

// isPublicRead reports that the request is a read that anybody may make. A strong one is not, as it costs writes.
func isPublicRead(r *request) bool {
	if r.route == nil || !r.route.public || r.service == nil || r.query.has(paramConsistency) {
		return false
	}
	return r.service.Reader.Public(cmp.Or(r.path.board, r.query.text(paramRankKey)))
}

// mayBePublic reports that the request has no key, and needs none if its board is public.
func mayBePublic(r *request) bool {
	return r.route.public && len(r.http.Request.Header.Peek("Authorization")) == 0
}

func allowOrigins(r *request) {
	r.setHeader("Access-Control-Allow-Origin", "*")
	r.setHeader("Access-Control-Expose-Headers", "ETag, Retry-After")
}

// preflight answers a browser that is about to read a public board from another site.
func preflight(r *request) error {
	if !isPublicRead(r) {
		return problem.New(problem.ForeignOrigin, "pages of other sites can only read public boards")
	}
	r.setHeader("Access-Control-Allow-Origin", "*")
	r.setHeader("Access-Control-Allow-Methods", r.route.method)
	r.setHeader("Access-Control-Allow-Headers", "Content-Type, If-None-Match, Last-Event-ID, "+userHeader)
	r.setHeader("Access-Control-Max-Age", "600")
	return r.sendNoContent(nil)
}

// cutOffWhenRevoked closes the connection of a streamed answer when its key is revoked. A watch would otherwise
// outlive its key for as long as its client liked.
func cutOffWhenRevoked(r *request) {
	conn := r.conn
	stop := r.key.OnRevoke(func() { _ = conn.Close() })
	// fasthttp closes a request's user values once its answer has been sent.
	r.http.SetUserValue(r.key, stopOnClose(stop))
}

type stopOnClose func() bool

func (stop stopOnClose) Close() error {
	stop()
	return nil
}
