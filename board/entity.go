package board

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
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
func EntityOf(def *Definition) Entity { return Entity{def.GetEntity(), def.GetEntitySince()} }

// String is the name as users write it.
func (e Entity) String() string { return cmp.Or(e.Name, DefaultEntity) }

// Blank returns a definition that has only this entity, for a query that names no board.
func (e Entity) Blank() *Definition { return &Definition{Entity: e.Name, EntitySince: e.Since} }

// SubjectTo reports whether an erasure applies to a board of this entity. A board stays subject to
// the erasures from before it was given its entity, or changing it would bring erased events back.
func (e Entity) SubjectTo(erasure *stored.Erasure) bool {
	return erasure.Entity == e.Name || erasure.Entity == "" && e.Since != 0 && erasure.Time < e.Since
}

// subjectKey is one string for an id and its entity. For the default entity it is the id itself, as
// stored erasures require. No id has the byte 0xff, which is not UTF-8, so no two keys are alike.
func subjectKey(entity, member string) string {
	if entity == "" {
		return member
	}
	return "\xff" + entity + "\xff" + member
}

// changeEntity sets when next, the new version of old, got its entity. Only the default can be left.
func changeEntity(old, next *Definition, now int64) error {
	if old.Entity == next.Entity {
		next.EntitySince = old.EntitySince
		return nil
	}
	if old.Entity != "" {
		return problem.New(problem.BoardConflict,
			"board %q has the entity %s, which cannot change; repeat it, or delete the board first", old.Name, old.Entity)
	}
	next.EntitySince = now
	return nil
}

// mergeEntities picks the entity of a global board from two regions' in a way that does not depend
// on their order. It is separate from the other rules, so that a later change of those, from a
// region that has not heard of the entity, cannot take it away.
func mergeEntities(a, b Entity) Entity {
	if cmp.Or(cmp.Compare(a.Since, b.Since), strings.Compare(a.Name, b.Name)) >= 0 {
		return a
	}
	return b
}

// LastEntityChange is the latest time at which a board was given an entity, or 0.
func (c *Catalog) LastEntityChange() int64 { return c.lastEntityChange }

func (b *shardBoard) entity() Entity {
	if b == nil || b.more == nil {
		return Entity{}
	}
	return b.more.entity
}

// UseEntities journals the definitions of the boards whose entity in the shard is not yet the
// catalog's. It reports false if some did not fit in this batch.
func (d *Draft) UseEntities(catalog *Catalog) (done bool) {
	if catalog.LastEntityChange() == 0 {
		return true
	}
	for incarnation, b := range d.state.boards {
		def := catalog.ByIncarnation(incarnation)
		if def == nil || def.Version <= b.version || EntityOf(def) == b.entity() {
			continue
		}
		if d.Full() || !d.Ready(def) {
			return false
		}
		d.Use(def)
	}
	return true
}

// setEntity makes a board follow the hides of another entity. Sealed tables stay as they are.
func (s *State) setEntity(b *shardBoard, entity Entity) {
	b.extras().entity = entity
	for key, t := range b.tables() {
		if key.ranked() && !b.sealed(key) {
			s.applyHides(t, entity)
		}
	}
}

// applyHides hides exactly those members of a table who are hidden as an entity.
func (s *State) applyHides(t *table, entity Entity) {
	if t.len() == 0 {
		return
	}
	for _, member := range t.hiddenMembers() {
		t.move(member, false)
	}
	for h := range s.HiddenAs(entity.Name, "") {
		t.move(h.Member, true)
	}
	s.reshaped++
	s.withdrawals++
}

// conform prepares the table of a staged board for the board whose scores it replaces. Only a board
// that was given its entity later is subject to erasures that the staged one was not.
func (s *State) conform(staged *shardBoard, entity Entity) {
	t := &staged.table
	if staged.entity().Name != entity.Name {
		s.applyHides(t, entity)
	}
	if entity.Since == 0 || s.erasures.all.Len() == 0 {
		return
	}
	for _, index := range t.whole() {
		var erased []string
		for it := range (ranking.Group{index}).From(0) {
			if s.ErasureIn(entity, string(it.Member)) != nil {
				erased = append(erased, string(it.Member))
			}
		}
		for _, member := range erased {
			index.Delete(member)
		}
		s.count(tableKey{}, -len(erased))
	}
}
