package api

import (
	"fmt"
	"strings"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// playerAccess is what a player's token may do with a route.
type playerAccess int

const (
	notForPlayers playerAccess = iota
	forPlayers
	// forOwnMember needs the member in the path to be the token's subject.
	forOwnMember
)

// permit checks the request's key against its route and its path.
func permit(r *request, key *keys.Key) error {
	route := r.route
	switch {
	case route == nil:
		return nil
	case key.Role == keys.Player:
		if err := permitPlayer(r, key); err != nil {
			return err
		}
	case !key.Role.Includes(route.role):
		return forbidden("this needs the role %s, and key %q has %s", route.role, key.Name, key.Role)
	}
	switch {
	case key.Boards == nil || route.checksScope:
		return nil
	case strings.Contains(route.path, "{board}"):
		return checkScope(key.Boards, r.path.board)
	case strings.HasPrefix(route.path, "/v1/counters/"):
		return checkScope(key.Boards, r.path.id)
	}
	return forbidden("this concerns all boards, and key %q is limited to some", key.Name)
}

func permitPlayer(r *request, token *keys.Key) error {
	switch {
	case r.route.players == notForPlayers:
		return forbidden("a player's token cannot do this")
	case r.route.players == forOwnMember && r.path.member != token.Name:
		return forbidden("the token is that of member %q, and reads only their own place", token.Name)
	case r.query.has(paramConsistency):
		return forbidden("a player's token cannot make strong reads")
	}
	return nil
}

// scope is nil unless the caller is limited to some boards.
func (r *request) scope() keys.Scope {
	if r.key == nil {
		return nil
	}
	return r.key.Boards
}

// checkScope answers the same whether or not the board exists.
func checkScope(scope keys.Scope, name string) error {
	if scope.Allows(name) {
		return nil
	}
	return forbidden("%.130q is not among the caller's boards, which are %s", name, strings.Join(scope, ", "))
}

// checkScopeOfEvents refuses a whole request if one of its events is for a board beyond the caller's scope.
func checkScopeOfEvents(scope keys.Scope, events []board.Event) error {
	if scope == nil {
		return nil
	}
	for i := range events {
		if err := checkScope(scope, events[i].Board); err != nil {
			return fmt.Errorf("index %d: %w", i, err)
		}
		// A source is otherwise shared by all boards, so the caller could make others' events look like duplicates.
		events[i].SourceIsPerBoard = true
	}
	return nil
}

func forbidden(format string, args ...any) error {
	return problem.New(problem.Forbidden, format, args...)
}
