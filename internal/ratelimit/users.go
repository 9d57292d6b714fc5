// Package ratelimit holds end users' allowances of reads and events, in bounded memory.
//
// The allowances of API keys are not held here, so that users cannot push them out.
package ratelimit

import (
	"hash/maphash"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

// Limit names one allowance, which holds a second's worth.
type Limit struct {
	// Board is the incarnation of the board that the user's events go to, or 0 for the user's reads.
	Board uint64
	User  string
	// PerSecond is part of the name, so that a new rate applies at once.
	PerSecond int
}

// Users is safe for concurrent use.
type Users struct {
	seed     maphash.Seed
	limiters *lru.Cache[uint64, *rate.Limiter]
}

// NewUsers remembers up to capacity allowances, at about 200 bytes each. A second's quiet fills an allowance, so
// forgetting the user who has been quiet longest changes nothing until more than that many come within a second.
func NewUsers(capacity int) *Users {
	limiters, _ := lru.New[uint64, *rate.Limiter](max(capacity, 1)) // It fails only for a size under 1.
	return &Users{seed: maphash.MakeSeed(), limiters: limiters}
}

// Allow takes one from an allowance, and reports whether there was one left. now must be monotonic.
func (u *Users) Allow(limit Limit, now time.Time) bool {
	id := maphash.Comparable(u.seed, limit)
	limiter, known := u.limiters.Get(id)
	if !known {
		limiter = rate.NewLimiter(rate.Limit(limit.PerSecond), limit.PerSecond)
		if other, raced, _ := u.limiters.PeekOrAdd(id, limiter); raced {
			limiter = other
		}
	}
	return limiter.AllowN(now, 1)
}
