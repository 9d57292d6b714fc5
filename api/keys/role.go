package keys

import (
	"errors"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
)

// Role is what a key may do, or what a route needs.
type Role int

// A keys file gives the roles from Read to Metrics.
const (
	// None is what a route needs if anybody may use it.
	None Role = iota
	Read
	Write
	Admin
	Backup
	Metrics
	// Player is the role of a token.
	Player
	// Any is what a route needs if every key and token may use it.
	Any
)

var roleNames = []string{
	None: "", Read: "read", Write: "write", Admin: "admin", Backup: "backup", Metrics: "metrics",
	Player: "player", Any: "any",
}

func (r Role) String() string { return roleNames[r] }

// Includes reports that r may do all that another role may.
func (r Role) Includes(other Role) bool {
	switch {
	case r == Admin || r == other || other == None || other == Any:
		return true
	case other == Read:
		return r == Write
	case other == Metrics:
		return r == Read || r == Write
	}
	return false
}

// Scope lists the boards that a key is limited to. Each pattern is a name, or a prefix followed by *. A nil Scope has
// no limit, and an empty one allows no board.
type Scope []string

// ParseScope never returns nil. Its error quotes nothing.
func ParseScope(patterns []string) (Scope, error) {
	for _, pattern := range patterns {
		prefix := strings.TrimSuffix(pattern, "*")
		if pattern != "*" && board.CheckName(prefix) != nil || strings.Contains(prefix, "*") {
			return nil, errors.New("each of boards must be a board's name, or the beginning of one followed by *")
		}
	}
	return append(Scope{}, patterns...), nil
}

// Allows reports whether a board or a counter is in the scope.
func (s Scope) Allows(name string) bool {
	return s == nil || slices.ContainsFunc(s, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return name == pattern || isPrefix && strings.HasPrefix(name, prefix)
	})
}

// includes reports that s has every pattern of another scope.
func (s Scope) includes(other Scope) bool {
	lacks := func(pattern string) bool { return !slices.Contains(s, pattern) }
	return s == nil || other != nil && !slices.ContainsFunc(other, lacks)
}
