package api

import (
	"context"
	"crypto/sha256"
	"sync"
	"sync/atomic"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"
)

// Keyring holds the keys that are in force. They can be replaced while requests are served.
type Keyring struct {
	rates     Rates
	replacing sync.Mutex
	grants    atomic.Pointer[map[keyHash]*grant] // the map is never changed
}

// grant is a key that is in force.
type grant struct {
	key
	// limiter is shared by the keys of one name. It is nil if they have no limit.
	limiter *rate.Limiter
	// valid ends when the key is removed, or its role is lowered.
	valid  context.Context
	revoke context.CancelFunc
}

// NewKeyring returns a keyring that knows no key until Replace is called.
func NewKeyring(rates Rates) *Keyring {
	ring := &Keyring{rates: rates}
	ring.grants.Store(new(map[keyHash]*grant))
	return ring
}

// Replace puts keys in force instead of the present ones. A name that stays keeps what is left of its
// allowance, and a key that stays keeps its open streams unless its role is lowered.
func (ring *Keyring) Replace(keys *Keys) {
	ring.replacing.Lock()
	defer ring.replacing.Unlock()
	old := *ring.grants.Load()
	limiters := map[string]*rate.Limiter{}
	for _, g := range old {
		limiters[g.name] = g.limiter
	}
	next := make(map[keyHash]*grant, len(keys.byHash))
	for hash, k := range keys.byHash {
		if limiters[k.name] == nil {
			limiters[k.name] = ring.newLimiter(k.name)
		}
		g := &grant{key: k, limiter: limiters[k.name]}
		if before := old[hash]; before != nil && before.role <= k.role {
			g.valid, g.revoke = before.valid, before.revoke
		} else {
			g.valid, g.revoke = context.WithCancel(context.Background())
		}
		next[hash] = g
	}
	ring.grants.Store(&next)
	for hash, before := range old {
		if next[hash] == nil || next[hash].valid != before.valid {
			before.revoke()
		}
	}
}

func (ring *Keyring) newLimiter(name string) *rate.Limiter {
	perSecond, named := ring.rates.ByKeyName[name]
	if !named {
		perSecond = ring.rates.Key
	}
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), perSecond)
}

// find returns nil for a key that is not in force.
func (ring *Keyring) find(secret string) *grant {
	return (*ring.grants.Load())[sha256.Sum256([]byte(secret))]
}

// cutOffWhenRevoked closes the connection of a streamed answer when its key is revoked. A watch would
// otherwise outlive its key for as long as its client liked.
func (g *grant) cutOffWhenRevoked(req *fasthttp.RequestCtx) {
	conn := req.Conn()
	stop := context.AfterFunc(g.valid, func() { _ = conn.Close() })
	// fasthttp closes a request's user values once its answer has been sent.
	req.SetUserValue(g, stopOnClose(stop))
}

type stopOnClose func() bool

func (stop stopOnClose) Close() error {
	stop()
	return nil
}
