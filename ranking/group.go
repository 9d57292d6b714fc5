package ranking

import (
	"iter"
	"runtime"
)

// Group reads several indexes with no member in common as one. None may change meanwhile.
type Group []*Index

// Len is the number of members.
func (g Group) Len() (n int) {
	for _, x := range g {
		n += x.Len()
	}
	return n
}

// Ahead counts the entries before k.
func (g Group) Ahead(k Key) (n int) {
	var counts [lanes]int
	for ; len(g) > lanes; g = g[lanes:] {
		n += g[:lanes].aheadInStep(k, counts[:])
	}
	return n + g.aheadInStep(k, counts[:])
}

// From yields the entries in order, starting with number offset.
func (g Group) From(offset int) iter.Seq[Item] {
	return merge(g.cursors(g.split(offset)))
}

func (g Group) cursors(positions []int) []cursor {
	cursors := make([]cursor, len(g))
	for i, number := range positions {
		c := &cursors[i]
		c.chunks, c.tree = g[i].chunks(), g[i].tree
		c.leaf, c.pos = g[i].entryAt(number)
	}
	var touched byte
	for i := range cursors {
		if c := &cursors[i]; c.leaf != nil {
			touched += c.leaf.touchEntry(c.pos)
		}
	}
	runtime.KeepAlive(touched)
	for i := range cursors {
		cursors[i].moveTo(cursors[i].leaf, cursors[i].pos)
	}
	return cursors
}

// aheadInEach writes each index's count of entries before k to counts, and returns their sum.
func (g Group) aheadInEach(k Key, counts []int) (sum int) {
	for i := 0; i < len(g); i += lanes {
		sum += g[i:min(i+lanes, len(g))].aheadInStep(k, counts[i:])
	}
	return sum
}

// Spot is a place between the entries of a group.
type Spot struct {
	// Ahead counts the entries before it.
	Ahead int

	group     Group
	positions []int
}

// SpotBefore returns the place just before k.
func (g Group) SpotBefore(k Key) Spot {
	positions := make([]int, len(g))
	return Spot{Ahead: g.aheadInEach(k, positions), group: g, positions: positions}
}

// From is Group.From for an offset at the spot or a little before it. It uses the spot up.
func (s Spot) From(offset int) iter.Seq[Item] {
	cursors := s.group.cursors(s.positions)
	s.stepBack(cursors, s.Ahead-offset)
	return merge(cursors)
}

// stepBack merges the indexes in reverse, which inverting their scores and tie times brings about.
func (s Spot) stepBack(cursors []cursor, entries int) {
	if entries == 0 {
		return
	}
	previous := make([]cursor, len(s.group))
	merger := NewMerger(len(s.group), func(a, b int) bool { return previous[b].before(&previous[a]) })
	lookBack := func(i int) (score, tie int64) {
		if c := cursors[i]; c.pos > 0 {
			previous[i] = c
			previous[i].moveTo(c.leaf, c.pos-1)
		} else {
			previous[i] = s.group[i].cursor(s.positions[i] - 1)
		}
		score, tie = previous[i].point.signed()
		return ^score, ^tie
	}
	for i, pos := range s.positions {
		if pos > 0 {
			score, tie := lookBack(i)
			merger.Add(i, score, tie)
		}
	}
	for range entries {
		i := merger.First()
		s.positions[i]--
		cursors[i] = previous[i]
		if s.positions[i] == 0 {
			merger.Drop()
		} else {
			merger.Advance(lookBack(i))
		}
	}
}

// split finds how many of the first offset entries each index holds.
func (g Group) split(offset int) []int {
	sizeOf := func(index int) int { return g[index].Len() }
	return Select(len(g), sizeOf, offset, func(index, position int, ahead []int) bool {
		c := g[index].cursor(position)
		g.aheadInEach(c.item().Key(), ahead)
		return true
	})
}
