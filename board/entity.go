package board

import (
	"cmp"
	"regexp"

	"github.com/rungdb/rung/internal/problem"
)

// DefaultEntity is the entity of a board that names none. It is stored as the empty string.
const DefaultEntity = "member"

var entityPattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`)

// ParseEntity checks an entity as users write it, and returns its stored form.
func ParseEntity(text string) (string, error) {
	if text == "" || text == DefaultEntity {
		return "", nil
	}
	if !entityPattern.MatchString(text) {
		return "", problem.New(problem.InvalidRequest,
			"entity must be 1 to 32 of a-z, 0-9, _ and -, beginning with a letter; found %.40q", text)
	}
	return text, nil
}

// Entity says what a board's ids stand for, and so which hides and erasures apply to it.
type Entity struct {
	// Name is empty for DefaultEntity.
	Name string
	// Since is when a board of the default entity was given this one, in Unix nanoseconds. It is 0
	// for a board that has always had its entity.
	Since int64
}

// EntityOf returns a board's entity. A nil definition has the default one.
func EntityOf(def *Definition) Entity {
	if def == nil {
		return Entity{}
	}
	return def.Entity
}

// String is the name as users write it.
func (e Entity) String() string { return cmp.Or(e.Name, DefaultEntity) }

// SubjectTo reports whether an erasure, of an id of some entity at some time, applies to a board of this
// entity. A board stays subject to the erasures from before it was given its entity, or giving it one
// would bring erased events back.
func (e Entity) SubjectTo(erasedEntity string, erasedAt int64) bool {
	return erasedEntity == e.Name || erasedEntity == "" && e.Since != 0 && erasedAt < e.Since
}

// EntityKey is one string for an id and its entity. For the default entity it is the id itself, as
// stored erasures require. No id has the byte 0xff, which is not UTF-8, so no two keys are alike.
func EntityKey(entity, member string) string {
	if entity == "" {
		return member
	}
	return "\xff" + entity + "\xff" + member
}
