package ranking

import "sync/atomic"

// What the allocator gives for each kind of object.
const (
	leafBytes     = 64
	treeLeafBytes = 128
	branchBytes   = 1100
	treeBytes     = 1000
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

// CountIn has an index count its changes of size in a meter from now on.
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
	if t := x.tree; t != nil {
		bytes += treeBytes + t.leafBytes + len(t.ordered)*branchBytes + t.members.Bytes()
	} else if x.only != nil {
		bytes += x.only.bytes()
	}
	return bytes
}

func (l *leaf) bytes() int {
	if l.place != nil {
		return treeLeafBytes + cap(l.data)
	}
	return leafBytes + cap(l.data)
}
