package keys

import (
	"context"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rungdb/rung/internal/problem"
)

// Rates are in requests a second on this node, and allow a second's worth at once. 0 is no limit.
type Rates struct {
	// Default is for each key that ByName does not name.
	Default int
	ByName  map[string]int
}

// Ring holds the keys that are in force. They can be replaced while requests are served.
type Ring struct {
	rates     Rates
	replacing sync.Mutex
	keys      atomic.Pointer[map[secretHash]*Key] // The map is never changed.
}

// Key is a key that is in force.
type Key struct {
	Name string
	Role Role
	// Boards is nil unless the key is limited to some.
	Boards Scope
	// Expires is zero but for a token.
	Expires time.Time
	// IsGuessable says that the secret is short.
	IsGuessable bool

	hash secretHash
	// limiter is shared by the keys of one name. It is nil if they have no limit.
	limiter *rate.Limiter
	// lifetime ends when the key is removed, or loses some of its rights.
	lifetime
}

// NewRing returns a ring that knows no key until Replace is called.
func NewRing(rates Rates) *Ring {
	ring := &Ring{rates: rates}
	ring.keys.Store(new(map[secretHash]*Key))
	return ring
}

// Replace puts a file's keys in force instead of the present ones. A name that stays keeps what is left of its
// allowance, and a key that stays keeps its open streams unless it loses some of its rights.
func (r *Ring) Replace(file *File) {
	r.replacing.Lock()
	defer r.replacing.Unlock()
	old := *r.keys.Load()
	limiters := map[string]*rate.Limiter{}
	for _, key := range old {
		limiters[key.Name] = key.limiter
	}
	next := make(map[secretHash]*Key, len(file.entries))
	for hash, e := range file.entries {
		if limiters[e.name] == nil {
			limiters[e.name] = r.newLimiter(e.name)
		}
		key := &Key{Name: e.name, Role: e.role, Boards: e.boards, IsGuessable: e.isGuessable, hash: hash}
		key.limiter = limiters[e.name]
		if before := old[hash]; before != nil && e.role.Includes(before.Role) && e.boards.includes(before.Boards) {
			key.lifetime = before.lifetime
		} else {
			key.lifetime = newLifetime()
		}
		next[hash] = key
	}
	r.keys.Store(&next)
	for hash, before := range old {
		if next[hash] == nil || next[hash].valid != before.valid {
			before.revoke()
		}
	}
}

func (r *Ring) newLimiter(name string) *rate.Limiter {
	perSecond, named := r.rates.ByName[name]
	if !named {
		perSecond = r.rates.Default
	}
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), perSecond)
}

// Find returns nil for a secret that is not in force.
func (r *Ring) Find(secret string) *Key { return (*r.keys.Load())[sha256.Sum256([]byte(secret))] }

// Spend takes one request from the key's allowance, or refuses it.
func (k *Key) Spend(now time.Time) error {
	if k.limiter == nil || k.limiter.AllowN(now, 1) {
		return nil
	}
	return problem.New(problem.RateLimited,
		"key %q is over its limit of %d requests a second", k.Name, k.limiter.Burst())
}

// OnRevoke has do called when the key is removed or loses some of its rights, unless stop is called first.
func (k *Key) OnRevoke(do func()) (stop func() bool) { return context.AfterFunc(k.valid, do) }
