package stored

import (
	"bytes"

	"github.com/rungdb/rung/board"
)

// NewErasure returns all that may remain of a member. The key must be board.HashBytes random bytes.
func NewErasure(entity, member string, key []byte) *Erasure {
	mac := board.KeyedHash(key, board.EntityKey(entity, member))
	return &Erasure{Entity: entity, Bucket: board.ErasureBucket(member), Key: key, Mac: mac}
}

// Matches reports that the erasure is of this id. AppliesTo tells on which boards.
func (e *Erasure) Matches(member string) bool {
	return bytes.Equal(board.KeyedHash(e.Key, board.EntityKey(e.Entity, member)), e.Mac)
}

// AppliesTo reports whether the erasure covers the boards of an entity.
func (e *Erasure) AppliesTo(entity board.Entity) bool { return entity.SubjectTo(e.Entity, e.Time) }
