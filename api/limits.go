package api

import (
	"cmp"
	"hash/maphash"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

const (
	maxRate         = 100_000_000
	defaultMaxUsers = 250_000
	userHeader      = "Rung-User"
)

// Rates are in requests a second on this node, and allow a second's worth at once. 0 is no limit.
type Rates struct {
	// Key is for each key that ByKeyName does not name.
	Key       int
	ByKeyName map[string]int
	// UserReads is for each user that reads name in a header.
	UserReads int
	// MaxUsers is how many users' allowances are remembered, at about 200 bytes each; 0 means 250,000.
	// A second's quiet fills an allowance, so forgetting the user who has been quiet longest changes
	// nothing until more than MaxUsers come within a second.
	MaxUsers int
}

// limits holds the users' allowances. Those of the keys are in the Keyring, so that users cannot push them out.
type limits struct {
	seed  maphash.Seed
	users *lru.Cache[uint64, *rate.Limiter]
}

func newLimits(rates Rates) *limits {
	l := &limits{seed: maphash.MakeSeed()}
	l.users, _ = lru.New[uint64, *rate.Limiter](cmp.Or(rates.MaxUsers, defaultMaxUsers)) // it fails only for a size under 1
	return l
}

// limited is a user of one board, or with board 0 a reader. The rate is part of it, so that a new one applies at once.
type limited struct {
	board     board.Incarnation
	user      string
	perSecond int
}

func (l *limits) allow(who limited, now time.Time) bool {
	id := maphash.Comparable(l.seed, who)
	limiter, ok := l.users.Get(id)
	if !ok {
		limiter = rate.NewLimiter(rate.Limit(who.perSecond), who.perSecond)
		if other, raced, _ := l.users.PeekOrAdd(id, limiter); raced {
			limiter = other
		}
	}
	return limiter.AllowN(now, 1)
}

// limitRequest follows authorise.
func (c *call) limitRequest() error {
	// Only a key vouches for the user in the header. Anybody else could name another's user, or so many
	// users that the real ones were forgotten.
	if c.anonymous {
		return nil
	}
	if k := c.grant; k != nil && k.limiter != nil && !k.limiter.Allow() {
		return problem.New(problem.RateLimited, "key %q is over its limit of %d requests a second", k.name, k.limiter.Burst())
	}
	if perSecond := c.cfg.Rates.UserReads; perSecond > 0 && c.route != nil && c.route.role == roleRead {
		if user := c.req.Request.Header.Peek(userHeader); len(user) > 0 && !c.limits.allow(limited{0, string(user), perSecond}, time.Now()) {
			return problem.New(problem.RateLimited, "the user is over the limit of %d reads a second", perSecond)
		}
	}
	return nil
}

// limitUser leaves a queue's or a file's events alone: they come faster than their users made them.
func (c *call) limitUser(def *board.Definition, e *event, now time.Time) *problem.Error {
	perSecond := int(def.GetEventsPerUserPerSecond())
	if perSecond == 0 || e.stopAfterRefusal || strings.HasPrefix(e.Source, importSource) ||
		c.limits.allow(limited{def.Incarnation, string(cmp.Or(e.User, e.Member)), perSecond}, now) {
		return nil
	}
	c.turnedAway.Inc()
	return problem.New(problem.RateLimited, "the user is over the board's limit of %d events a second", perSecond)
}
