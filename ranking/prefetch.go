package ranking

import "runtime"

// PrefetchBatch is how many members are best prefetched together. Their cache lines must stay until they are used.
const PrefetchBatch = 32

const cacheLineBytes = 64

// Prefetcher brings what some members' look-ups and moves will read into the cache. By itself, each is a chain of
// cache misses. Taking the same step for all of them before the next lets the processor wait for many at once. It
// changes nothing, and the indexes must not change while it has them. The zero value is ready.
type Prefetcher struct {
	lookups [PrefetchBatch]lookup
	count   int
}

type lookup struct {
	index *Index
	hash  uint64
	// record is a guess, as no id is compared. leaf is nil if there is none.
	record ref
	leaf   *leaf
	// destination is nil unless the member moves to target.
	destination *leaf
	target      point
}

// Get announces Index.Get. The index may be nil.
func (p *Prefetcher) Get(x *Index, member string) {
	if x != nil && x.isSubset() {
		x = x.extras.whole
	}
	if x == nil || x.tree == nil {
		return
	}
	p.add(lookup{index: x, hash: hashOf(member)})
}

// Set announces Index.Set.
func (p *Prefetcher) Set(x *Index, k Key) {
	if x.tree != nil {
		b, i := x.tree.leafFor(k, x.chunks())
		p.add(lookup{index: x, hash: hashOf(k.Member), destination: b.leaves[i], target: k.point()})
	}
}

func (p *Prefetcher) add(l lookup) {
	if p.count == len(p.lookups) {
		p.Run()
	}
	p.lookups[p.count] = l
	p.count++
}

// Run fetches all that has been announced.
func (p *Prefetcher) Run() {
	lookups := p.lookups[:p.count]
	p.count = 0
	if len(lookups) < 2 {
		return // There is nothing to overlap.
	}
	var touched byte
	for _, step := range [...]func(*lookup) byte{
		(*lookup).touchSlot, (*lookup).touchRecord, (*lookup).touchLeaf, (*lookup).touchRefs, (*lookup).touchEntry,
	} {
		for i := range lookups {
			touched += step(&lookups[i])
		}
	}
	runtime.KeepAlive(touched)
}

// Each step reads what the one before has led to. Its result means nothing.

func (l *lookup) touchSlot() (touched byte) {
	if l.destination != nil {
		touched = l.destination.touch()
	}
	return touched + l.index.tree.members.Touch(l.hash)
}

func (l *lookup) touchRecord() byte {
	var found bool
	if l.record, found = l.index.tree.members.Find(l.hash, func(ref) bool { return true }); !found {
		l.index = nil
		return 0
	}
	return l.index.records.chunks.touch(l.record)
}

func (l *lookup) touchLeaf() byte {
	if l.index == nil {
		return 0
	}
	l.leaf = l.index.tree.leaves[l.index.records.chunks.leaf(l.record)]
	return l.leaf.touch()
}

func (l *lookup) touchRefs() byte {
	if l.leaf == nil {
		return 0
	}
	return touchLines(l.leaf.data[l.leaf.refsStart():][:l.leaf.len()*refBytes])
}

func (l *lookup) touchEntry() (touched byte) {
	if to := l.destination; to != nil {
		touched = to.touchFrom(to.lineFor(to.head(to.frame().encode(l.target))))
	}
	if l.leaf == nil {
		return touched
	}
	pos := l.leaf.positionOf(l.record)
	if l.destination != nil {
		return touched + l.leaf.touchFrom(pos)
	}
	return l.leaf.touchEntry(pos)
}

// touchFrom reads the entries that a change at a position shifts.
func (l *leaf) touchFrom(pos int) byte {
	touch := func(start, size int) byte { return touchLines(l.data[start+pos*size : start+l.len()*size]) }
	return touch(0, headBytes) + touch(l.restsStart(), l.restBytes()) + touch(l.refsStart(), refBytes)
}

func touchLines(data []byte) (touched byte) {
	for at := 0; at < len(data); at += cacheLineBytes {
		touched += data[at]
	}
	return touched
}

// touchEntry reads the three parts of an entry.
func (l *leaf) touchEntry(pos int) byte {
	return l.data[pos*headBytes] + l.data[l.restsStart()+pos*l.restBytes()] + l.data[l.refsStart()+pos*refBytes]
}
