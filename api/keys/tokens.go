package keys

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/rungdb/rung/board"
)

const (
	// minSecretBytes is the size of the hash, as RFC 7518 demands for HS256.
	minSecretBytes = 32
	// maxSecrets bounds the signatures that one token is checked against.
	maxSecrets = 8
)

// ErrNotSigned refuses a token that no secret has signed. Any other refusal is of a token that the game server made.
var ErrNotSigned = errors.New("it is not signed with HS256 and a secret of this node")

// Tokens checks players' tokens. Its secrets can be replaced while requests are served.
type Tokens struct {
	replacing sync.Mutex
	secrets   atomic.Pointer[map[string]lifetime] // The map is never changed.
}

// NewTokens takes no token until Replace is called.
func NewTokens() *Tokens {
	t := new(Tokens)
	t.secrets.Store(new(map[string]lifetime))
	return t
}

// Replace puts the secrets of a file, one on each line, in force instead of the present ones. Its errors quote nothing.
func (t *Tokens) Replace(text string) error {
	t.replacing.Lock()
	defer t.replacing.Unlock()
	next := map[string]lifetime{}
	for i, line := range strings.Split(text, "\n") {
		secret := strings.TrimSpace(line)
		if secret == "" || strings.HasPrefix(secret, "#") {
			continue
		}
		if len(secret) < minSecretBytes {
			return fmt.Errorf("line %d: a secret must have at least %d bytes", i+1, minSecretBytes)
		}
		next[secret] = lifetime{}
	}
	if len(next) == 0 || len(next) > maxSecrets {
		return fmt.Errorf("it must have 1 to %d secrets, one on each line; found %d", maxSecrets, len(next))
	}
	old := *t.secrets.Load()
	for secret := range next {
		kept, stays := old[secret]
		if !stays {
			kept = newLifetime()
		}
		next[secret] = kept
	}
	t.secrets.Store(&next)
	for secret, before := range old {
		if _, stays := next[secret]; !stays {
			before.revoke()
		}
	}
	return nil
}

type claims struct {
	jwt.RegisteredClaims
	Boards []string `json:"boards"`
}

// Verify returns the key that a token amounts to. Its name is the token's subject.
func (t *Tokens) Verify(token string, now time.Time) (*Key, error) {
	parser := jwt.NewParser(
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}),
		jwt.WithExpirationRequired(),
		jwt.WithTimeFunc(func() time.Time { return now }),
	)
	for secret, life := range *t.secrets.Load() {
		var claimed claims
		_, err := parser.ParseWithClaims(token, &claimed, func(*jwt.Token) (any, error) { return []byte(secret), nil })
		switch {
		case err == nil:
			return claimed.key(life)
		case errors.Is(err, jwt.ErrTokenInvalidClaims): // Claims are checked only once the signature has been.
			return nil, err
		case errors.Is(err, jwt.ErrTokenMalformed):
			return nil, fmt.Errorf("%w, or sub is not a string, exp not a number or boards not an array", ErrNotSigned)
		}
	}
	return nil, ErrNotSigned
}

func (c *claims) key(life lifetime) (*Key, error) {
	if err := board.CheckMember(c.Subject); err != nil {
		return nil, fmt.Errorf("sub: %w", err)
	}
	if len(c.Boards) == 0 {
		return nil, errors.New(`it needs boards, like ["arena","xp:*"]`)
	}
	scope, err := ParseScope(c.Boards)
	if err != nil {
		return nil, err
	}
	return &Key{Name: c.Subject, Role: Player, Boards: scope, Expires: c.ExpiresAt.Time, lifetime: life}, nil
}

// lifetime ends when a key or a secret is withdrawn.
type lifetime struct {
	valid  context.Context
	revoke context.CancelFunc
}

func newLifetime() (l lifetime) {
	l.valid, l.revoke = context.WithCancel(context.Background())
	return l
}
