package keys

import (
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

const (
	// FailureBurst is how often an address may fail to sign in at once. After that, it may once a second.
	FailureBurst = 20
	// strongSecretBytes is the length from which a random key cannot be guessed at any rate.
	strongSecretBytes = 32
	// rememberedAddresses keeps each of the guard's two lists under 2 MiB.
	rememberedAddresses = 8192
	// ipv6SiteBits is the prefix that one subscriber usually has to themselves.
	ipv6SiteBits = 64
)

// Guard slows down the guessing of keys.
//
// To do that, it must also refuse a right guess from an address that has failed too often. But many callers share the
// address of a load balancer, and one of them must not lock the others out. So it never refuses a key that is too long
// to be guessed, or that has been accepted from the address before.
type Guard struct {
	failures *lru.Cache[netip.Prefix, *rate.Limiter]
	accepted *lru.Cache[signIn, struct{}]
}

type signIn struct {
	site netip.Prefix
	key  secretHash
}

// NewGuard returns a guard that knows of no failures.
func NewGuard() *Guard {
	// These fail only for a size under 1.
	failures, _ := lru.New[netip.Prefix, *rate.Limiter](rememberedAddresses)
	accepted, _ := lru.New[signIn, struct{}](rememberedAddresses)
	return &Guard{failures: failures, accepted: accepted}
}

func siteOf(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	site, _ := address.Prefix(min(address.BitLen(), ipv6SiteBits)) // The address has at least that many bits.
	return site
}

// Fail counts a wrong key, and reports whether its address is still within its limit.
func (g *Guard) Fail(address netip.Addr, now time.Time) (withinLimit bool) {
	limiter := rate.NewLimiter(1, FailureBurst)
	if known, found, _ := g.failures.PeekOrAdd(siteOf(address), limiter); found {
		limiter = known
	}
	return limiter.AllowN(now, 1)
}

// Accept reports whether a right key may be used from an address now. It is needed only for a key that IsGuessable.
func (g *Guard) Accept(address netip.Addr, key *Key, now time.Time) bool {
	attempt := signIn{site: siteOf(address), key: key.hash}
	if g.accepted.Contains(attempt) {
		return true
	}
	if limiter, failed := g.failures.Get(attempt.site); failed && limiter.TokensAt(now) < 1 {
		return false
	}
	g.accepted.Add(attempt, struct{}{})
	return true
}
