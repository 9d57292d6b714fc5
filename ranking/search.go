package ranking

import (
	"runtime"
	"sort"
)

// lanes is how many indexes are searched in step. More, for several keys at once, gain nothing.
const lanes = 16

// inStep is the search for one key in several indexes that have a tree. A search is a chain of cache misses; taking
// the same step in every index before the next, with no branch on what was read, lets the processor wait for all of
// them at once.
type inStep struct {
	key   Key
	point point
	used  int
	// The remaining fields are by lane. ahead counts the entries that the search has passed.
	indexes  [lanes]*Index
	ahead    [lanes]int
	branches [lanes]*branch
	leaves   [lanes]*leaf
}

// aheadInStep writes each index's count of entries before k to counts, and returns their sum.
func (g Group) aheadInStep(k Key, counts []int) (sum int) {
	s := inStep{key: k, point: k.point()}
	for _, x := range g {
		if x.tree != nil {
			s.indexes[s.used] = x
			s.used++
		}
	}
	s.findBranches()
	s.findLeaves()
	s.findPositions()
	lane := 0
	for i, x := range g {
		switch {
		case x.tree != nil:
			counts[i] = s.ahead[lane]
			lane++
		case x.only != nil:
			counts[i] = x.only.search(k, x.chunks())
		default:
			counts[i] = 0
		}
		sum += counts[i]
	}
	return sum
}

func (s *inStep) findBranches() {
	var bounds [lanes][]point
	var at [lanes]int
	widest := 1
	for lane, x := range s.indexes[:s.used] {
		bounds[lane] = x.tree.bounds
		widest = max(widest, len(bounds[lane]))
	}
	p := s.point
	for step := firstStep(widest); step > 0; step >>= 1 {
		for lane, own := range bounds[:s.used] {
			at[lane] = narrow(own, at[lane], step, p)
		}
	}
	for lane, x := range s.indexes[:s.used] {
		ordinal := at[lane]
		if x.tree.isTiedAfter(ordinal, p) {
			ordinal = x.tree.branchAmongTies(s.key)
		}
		s.ahead[lane] = x.tree.counts.before(ordinal)
		s.branches[lane] = x.tree.ordered[ordinal]
	}
}

func (s *inStep) findLeaves() {
	var at [lanes]int
	p := s.point
	for step := branchCap / 2; step > 0; step >>= 1 {
		for lane, b := range s.branches[:s.used] {
			at[lane] = b.narrow(at[lane], step, p)
		}
	}
	for lane, b := range s.branches[:s.used] {
		i := at[lane]
		if b.firsts[uint(i+1)%branchCap] == p {
			i = b.passTies(i, s.key, s.indexes[lane].chunks())
		}
		s.ahead[lane] += int(b.before[i])
		s.leaves[lane] = b.leaves[i]
	}
}

// findPositions has loops that only touch memory, as the processor looks only some hundred instructions ahead.
func (s *inStep) findPositions() {
	var heads [lanes]uint32
	var lines [lanes]int
	var touched byte
	leaves := s.leaves[:s.used]
	for _, l := range leaves {
		touched += l.touch()
	}
	for lane, l := range leaves {
		heads[lane] = l.head(l.frame().encode(s.point))
		lines[lane] = l.lineFor(heads[lane])
	}
	for lane, l := range leaves {
		touched += l.data[lines[lane]*headBytes]
	}
	runtime.KeepAlive(touched)
	for lane, l := range leaves {
		pos := l.headsBelow(lines[lane], lineHeads, heads[lane])
		if l.hasHeadAt(pos, heads[lane]) {
			pos = l.passTies(pos, s.key, s.indexes[lane].chunks())
		}
		s.ahead[lane] += pos
	}
}

// isBelow is 1 if a is less than b, and otherwise 0. It does not branch.
func isBelow(a, b uint32) int { return int((uint64(a) - uint64(b)) >> 63) }

// touch reads a tree's leaf and its place. The result means nothing.
func (l *leaf) touch() byte { return l.count + byte(l.place.id) }

// lineFor returns the position of the line of a tree's leaf in which the heads below some head end.
func (l *leaf) lineFor(head uint32) int {
	fences := &l.place.fences
	line := isBelow(fences[7], head) << 3
	line += isBelow(fences[line&8+3], head) << 2
	line += isBelow(fences[line&12+1], head) << 1
	line += isBelow(fences[line&14], head)
	return line * lineHeads
}

// headsBelow counts the heads below some head. It knows that there are at least start of them, and fewer than start
// and span, which is a power of two.
func (l *leaf) headsBelow(start, span int, head uint32) int {
	last := l.len() - 1
	for step := span / 2; step > 0; step >>= 1 {
		start += step & -isBelow(l.headAt(min(start+step-1, last)), head)
	}
	return min(start, l.len())
}

// search counts the entries before k.
func (l *leaf) search(k Key, c chunks) int {
	if l.count == 0 {
		return 0
	}
	head := l.head(l.frame().encode(k.point()))
	start, span := 0, leafCap+1
	if l.place != nil {
		start, span = l.lineFor(head), lineHeads
	}
	pos := l.headsBelow(start, span, head)
	if l.hasHeadAt(pos, head) {
		return l.passTies(pos, k, c)
	}
	return pos
}

func (l *leaf) hasHeadAt(pos int, head uint32) bool { return pos < l.len() && l.headAt(pos) == head }

// passTies goes on from the first entry that has the head of k, over those that are before k all the same.
func (l *leaf) passTies(pos int, k Key, c chunks) int {
	if !l.before(pos, k, c) {
		return pos
	}
	head := l.headAt(pos)
	pos++
	return pos + sort.Search(l.len()-pos, func(i int) bool { return l.headAt(pos+i) != head || !l.before(pos+i, k, c) })
}

func (l *leaf) before(pos int, k Key, c chunks) bool {
	if p := l.pointAt(pos); p != k.point() {
		return p.below(k.point()) == 1
	}
	return c.before(l.refAt(pos), k)
}
