package api

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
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

const maxKeyNameBytes = 128

type key struct {
	role role
	name string
}

// Keys are a node's API keys. They are found by their hash, so timing tells nothing of them.
type Keys struct{ byHash map[[sha256.Size]byte]key }

// ParseKeys reads lines of ROLE KEY NAME. Its errors quote nothing, as any field might be a key.
func ParseKeys(text string) (*Keys, error) {
	keys := &Keys{map[[sha256.Size]byte]key{}}
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if len(fields) < 3 {
			return nil, fmt.Errorf("line %d: want ROLE KEY NAME, found %d fields", i+1, len(fields))
		}
		k, hash := key{role(slices.Index(roleNames, fields[0])), strings.Join(fields[2:], " ")}, sha256.Sum256([]byte(fields[1]))
		if k.role <= roleNone {
			return nil, fmt.Errorf("line %d: the role must be read, write or admin", i+1)
		}
		if board.CheckText("", k.name, maxKeyNameBytes) != nil {
			return nil, fmt.Errorf("line %d: the name must be at most %d bytes of UTF-8", i+1, maxKeyNameBytes)
		}
		if _, twice := keys.byHash[hash]; twice {
			return nil, fmt.Errorf("line %d: an earlier line has the same key", i+1)
		}
		keys.byHash[hash] = k
	}
	if len(keys.byHash) == 0 {
		return nil, errors.New("it has no keys; each line is ROLE KEY NAME")
	}
	return keys, nil
}

// Names lists the keys' names. Keys may be nil.
func (keys *Keys) Names() (names []string) {
	if keys != nil {
		for _, k := range keys.byHash {
			names = append(names, k.name)
		}
	}
	return names
}

func (c *call) authorise(needs role) error {
	if c.cfg.Keys == nil {
		return c.checkLocal()
	}
	if needs == roleNone {
		return nil
	}
	scheme, secret, _ := strings.Cut(c.requestHeader("Authorization"), " ")
	k, known := c.cfg.Keys.byHash[sha256.Sum256([]byte(strings.TrimSpace(secret)))]
	if bearer := strings.EqualFold(scheme, "Bearer"); !bearer || !known {
		c.setHeader("WWW-Authenticate", "Bearer")
		if !bearer {
			return problem.New(problem.Unauthorized, "send an API key as Authorization: Bearer KEY")
		}
		return problem.New(problem.Unauthorized, "the API key is not known")
	}
	if k.role < needs {
		return problem.New(problem.Forbidden, "this needs the role %s, and key %q has %s", roleNames[needs], k.name, roleNames[k.role])
	}
	c.keyName = k.name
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
