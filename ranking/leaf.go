package ranking

import "slices"

const (
	leafCap      = 256
	smallLeafCap = 4
	// A leaf under leafThin joins a neighbour if both fit in leafRoomy, which leaves room to insert
	// without splitting again.
	leafThin  = leafCap * 3 / 8
	leafRoomy = leafCap * 13 / 16
)

// leaf is a sorted run of entries in parallel arrays. Tie times lie beside the scores because real
// boards are full of ties, and fetching one from the record would miss the cache at every step.
type leaf struct {
	scores []int64
	ties   []int64
	refs   []ref
	// marks is nil until an entry of the leaf is marked. It is a pointer so that other leaves stay small.
	marks  *[]uint32
	branch *branch
	id     uint32
	epoch  uint32
}

// newLeaf allocates the header and the arrays as one object.
func newLeaf(epoch uint32) *leaf {
	b := new(struct {
		leaf
		s, t [leafCap]int64
		r    [leafCap]ref
	})
	b.leaf = leaf{scores: b.s[:0], ties: b.t[:0], refs: b.r[:0], epoch: epoch}
	return &b.leaf
}

func newSmallLeaf(epoch uint32) *leaf {
	b := new(struct {
		leaf
		s, t [smallLeafCap]int64
		r    [smallLeafCap]ref
	})
	b.leaf = leaf{scores: b.s[:0], ties: b.t[:0], refs: b.r[:0], epoch: epoch}
	return &b.leaf
}

func (l *leaf) len() int { return len(l.refs) }

func (l *leaf) clone(epoch uint32) *leaf {
	var c *leaf
	if l.branch == nil {
		c = newSmallLeaf(epoch)
	} else {
		c = newLeaf(epoch)
	}
	c.branch = l.branch
	c.id = l.id
	c.extend(l, 0, l.len())
	return c
}

func (l *leaf) item(pos int, c chunks) Item {
	member, tail, meta := c.fields(l.refs[pos])
	return Item{Score: l.scores[pos], Tie: l.ties[pos], Tail: tail, Member: member, Meta: meta, Mark: l.mark(pos)}
}

// key takes the member's id from a caller who has it, to spare a copy.
func (l *leaf) key(pos int, c chunks, member string) Key {
	_, tail, _ := c.fields(l.refs[pos])
	return Key{Score: l.scores[pos], Tie: l.ties[pos], Tail: string(tail), Member: member}
}

// search counts the entries before k, of which there are at least lo.
func (l *leaf) search(lo int, k Key, c chunks) int {
	for hi := l.len(); lo < hi; {
		if mid := (lo + hi) / 2; l.before(mid, k, c) {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo
}

func (l *leaf) before(pos int, k Key, c chunks) bool {
	switch {
	case l.scores[pos] != k.Score:
		return l.scores[pos] < k.Score
	case l.ties[pos] != k.Tie:
		return l.ties[pos] < k.Tie
	}
	return c.before(l.refs[pos], k)
}

func (l *leaf) insert(pos int, k Key, r ref) {
	l.scores = slices.Insert(l.scores, pos, k.Score)
	l.ties = slices.Insert(l.ties, pos, k.Tie)
	l.refs = slices.Insert(l.refs, pos, r)
	if l.marks != nil {
		*l.marks = slices.Insert(*l.marks, pos, 0)
	}
}

func (l *leaf) remove(start, end int) {
	l.scores = append(l.scores[:start], l.scores[end:]...)
	l.ties = append(l.ties[:start], l.ties[end:]...)
	l.refs = append(l.refs[:start], l.refs[end:]...)
	if l.marks != nil {
		*l.marks = slices.Delete(*l.marks, start, end)
	}
}

func (l *leaf) extend(from *leaf, start, end int) {
	if l.marks != nil || from.marks != nil {
		l.ensureMarks()
		for pos := start; pos < end; pos++ {
			*l.marks = append(*l.marks, from.mark(pos))
		}
	}
	l.scores = append(l.scores, from.scores[start:end]...)
	l.ties = append(l.ties, from.ties[start:end]...)
	l.refs = append(l.refs, from.refs[start:end]...)
}

// cut chooses where a full leaf splits to admit score at pos. Loads in rank order, and newcomers
// to a long tie, keep arriving at one spot: halving there would leave every leaf half empty.
func (l *leaf) cut(pos int, score int64) int {
	const half = leafCap / 2
	if pos == 0 || pos == leafCap ||
		pos < half && l.scores[pos-1] != score && l.scores[leafCap-1] == score ||
		pos > half && l.scores[pos] != score && l.scores[0] == score {
		return min(max(pos, leafCap-leafRoomy), leafRoomy)
	}
	return half
}
