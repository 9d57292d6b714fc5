package api

import "github.com/rungdb/rung/board"

// entityOf returns the stored form of the request's entity parameter.
func entityOf(c *call) (string, error) { return board.ParseEntity(c.text(paramEntity)) }

// checkEntity refuses to look for one entity on a board of another, where nothing could be found.
// def is nil if there is no such board.
func checkEntity(def *board.Definition, entity string) error {
	if def == nil || def.Entity == entity {
		return nil
	}
	return invalid("the ids of board %q stand for %s, not %s; give entity=%[2]s",
		def.Name, board.EntityOf(def), board.Entity{Name: entity})
}
