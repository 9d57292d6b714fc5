package ranking

import "sync/atomic"

// What the allocator gives for each kind of object.
const (
	entryBytes      = 8 + 8 + 4
	leafHeaderBytes = 96
	leafBytes       = 5376
	branchBytes     = 1200
	treeBytes       = 3000
	markBytes       = 4
)

// Meter adds up the memory of some indexes as they change. It can be read at any time.
type Meter struct {
	held, pinned atomic.Int64
}

// Held is what the indexes take.
func (m *Meter) Held() int64 { return m.held.Load() }

// Pinned is the most that open views keep besides: what the indexes have replaced or dropped since.
func (m *Meter) Pinned() int64 { return m.pinned.Load() }

// Add counts memory that belongs with the indexes. A nil meter counts nothing.
func (m *Meter) Add(bytes int) {
	if m != nil && bytes != 0 {
		m.held.Add(int64(bytes))
	}
}

func (m *Meter) pin(bytes int) {
	if m != nil {
		m.pinned.Add(int64(bytes))
	}
}

// CountIn has an empty index count its memory in a meter from now on.
func (x *Index) CountIn(m *Meter) { x.meter = m }

// Meter is the one that the index counts in, or nil.
func (x *Index) Meter() *Meter { return x.meter }

// Clear removes all members. An index must be cleared before it is let go, or its meter stays too high.
func (x *Index) Clear() {
	x.meter.Add(-x.Bytes())
	x.pins.retain(x.Bytes(), 0, x.epoch)
	*x = Index{meter: x.meter}
}

// Bytes estimates the index's memory, in constant time.
func (x *Index) Bytes() int {
	bytes := x.records.bytes() + x.subsets().size()
	entries := 0
	if t := x.tree; t != nil {
		leaves := len(t.leaves) - len(t.spareIDs)
		entries = leaves * leafCap
		bytes += treeBytes + leaves*leafBytes + len(t.ordered)*branchBytes + t.members.Bytes()
	} else if x.only != nil {
		entries = cap(x.only.refs)
		bytes += x.only.bytes()
	}
	if x.extras != nil && x.extras.marked {
		bytes += entries * markBytes
	}
	return bytes
}

// bytes includes the first small arrays, which are one object with the header.
func (l *leaf) bytes() int {
	if l.branch != nil {
		return leafBytes
	}
	bytes := leafHeaderBytes + smallLeafCap*entryBytes
	if cap(l.refs) > smallLeafCap {
		bytes += 8*cap(l.scores) + 8*cap(l.ties) + 4*cap(l.refs)
	}
	return bytes
}
