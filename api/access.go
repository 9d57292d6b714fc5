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
	if err != nil && (r.server.cfg.Keys == nil || r.header("Authorization") == "") {
		r.anonymous = true
		r.needsPublic = true
		r.http.Response.Header.Del("WWW-Authenticate")
		return nil
	}
	return err
}

func authorize(r *request) error {
	if r.server.cfg.Keys == nil {
		return checkLocal(r)
	}
	if r.route != nil && r.route.role == keys.None {
		return nil
	}
	key, err := signIn(r)
	if err != nil {
		return err
	}
	if err := permit(r, key); err != nil {
		return err
	}
	r.key = key
	r.anonymous = key.Role == keys.Player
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
	if r.needsPublic {
		return nil
	}
	cfg := &r.server.cfg
	if r.anonymous {
		return limitUser(cfg, r.key.Name)
	}
	if r.key != nil {
		if err := r.key.Spend(cfg.Env.Clock.Now()); err != nil {
			return err
		}
	}
	if r.route == nil || r.route.role != keys.Read {
		return nil
	}
	return limitUser(cfg, r.header(userHeader))
}

func limitUser(cfg *Config, user string) error {
	limit := ratelimit.Limit{User: user, PerSecond: cfg.UserReadRate}
	if user != "" && limit.PerSecond > 0 && !cfg.Users.Allow(limit, cfg.Env.Clock.Now()) {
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

// preflight answers a browser that is about to read a board from another site.
func preflight(r *request) error {
	headers := "Content-Type, If-None-Match, Last-Event-ID, " + userHeader
	if r.server.cfg.Tokens != nil && r.route.players != notForPlayers {
		headers += ", Authorization"
	} else if !isPublicRead(r) {
		return problem.New(problem.ForeignOrigin, "pages of other sites can only read public boards, or with a token")
	}
	r.setHeader("Access-Control-Allow-Origin", "*")
	r.setHeader("Access-Control-Allow-Methods", r.route.method)
	r.setHeader("Access-Control-Allow-Headers", headers)
	r.setHeader("Access-Control-Max-Age", "600")
	return r.sendNoContent(nil)
}

// cutOffWhenRevoked closes the connection of a streamed answer when its key is revoked, or its token expires. A watch
// would otherwise outlive them for as long as its client liked.
func cutOffWhenRevoked(r *request) {
	conn := r.conn
	cutOff := func() { _ = conn.Close() }
	stops := stopOnClose{r.key.OnRevoke(cutOff)}
	if clock := r.server.cfg.Env.Clock; !r.key.Expires.IsZero() {
		stops = append(stops, clock.AfterFunc(r.key.Expires.Sub(clock.Now()), cutOff).Stop)
	}
	// fasthttp closes a request's user values once its answer has been sent.
	r.http.SetUserValue(r.key, stops)
}

type stopOnClose []func() bool

func (stops stopOnClose) Close() error {
	for _, stop := range stops {
		stop()
	}
	return nil
}
