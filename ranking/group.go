package ranking

import "iter"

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
	cursors := make([]cursor, len(g))
	for i, pos := range g.split(offset) {
		cursors[i] = g[i].cursor(pos)
	}
	return merge(cursors)
}

// split finds how many of the first offset entries each index holds.
func (g Group) split(offset int) []int {
	sizeOf := func(index int) int { return g[index].Len() }
	return Select(len(g), sizeOf, offset, func(index, position int, ahead []int) bool {
		c := g[index].cursor(position)
		pivot := c.item().Key()
		for i := 0; i < len(g); i += lanes {
			g[i:min(i+lanes, len(g))].aheadInStep(pivot, ahead[i:])
		}
		return true
	})
}
