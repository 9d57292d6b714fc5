package api

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/internal/problem"
)

var errGuessing = problem.New(problem.RateLimited, "too many wrong keys or tokens have come from this address")

// signIn finds the request's key, or the one that its token amounts to.
func signIn(r *request) (*keys.Key, error) {
	cfg := &r.server.cfg
	scheme, secret, _ := strings.Cut(r.header("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized(r, "send an API key as Authorization: Bearer KEY")
	}
	secret = strings.TrimSpace(secret)
	if key := cfg.Keys.Find(secret); key != nil {
		if key.IsGuessable && !r.server.guard.Accept(addressOf(r), key, cfg.Env.Clock.Now()) {
			return nil, errGuessing
		}
		return key, nil
	}
	if cfg.Tokens == nil || strings.Count(secret, ".") != 2 {
		return nil, refuseGuess(r, "the API key is not known")
	}
	// A page on any site may have sent the token, and must also be able to read that it has expired.
	allowOrigins(r)
	key, err := cfg.Tokens.Verify(secret, cfg.Env.Clock.Now())
	switch {
	case errors.Is(err, keys.ErrNotSigned):
		return nil, refuseGuess(r, "the token is refused: "+err.Error())
	case err != nil:
		r.server.failedSignIns.Inc()
		return nil, unauthorized(r, "the token is refused: "+err.Error())
	}
	return key, nil
}

func refuseGuess(r *request, cause string) error {
	r.server.failedSignIns.Inc()
	if !r.server.guard.Fail(addressOf(r), r.server.cfg.Env.Clock.Now()) {
		return errGuessing
	}
	return unauthorized(r, cause)
}

func unauthorized(r *request, cause string) error {
	r.setHeader("WWW-Authenticate", "Bearer")
	return problem.New(problem.Unauthorized, "%s", cause)
}

func addressOf(r *request) netip.Addr {
	tcp, _ := r.http.RemoteAddr().(*net.TCPAddr)
	return tcp.AddrPort().Addr()
}

type callerAnswer struct {
	Name   string   `json:"name" doc:"The key's name, or a token's sub. It is empty on a node without keys."`
	Role   string   `json:"role" enum:"read,write,admin,backup,metrics,player"`
	Boards []string `json:"boards" doc:"Names, and prefixes followed by *."`
}

func getCaller(r *request) error {
	answer := callerAnswer{Role: keys.Admin.String(), Boards: []string{"*"}}
	if r.key != nil {
		answer.Name = r.key.Name
		answer.Role = r.key.Role.String()
	}
	if r.scope() != nil {
		answer.Boards = r.scope()
	}
	return reply(r, http.StatusOK, answer)
}
