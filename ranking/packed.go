package ranking

import (
	"encoding/binary"
	"slices"
)

// The packed form of a small index is a header, its leaf's data and its records, as they are.
const (
	// The header has the leaf's least point, widths, count and capacity, the size of its data, and the freed bytes.
	packedHeaderBytes = 16 + 2 + 2 + 2 + 2
	// maxPackedBytes is where the objects of an index no longer matter beside its contents.
	maxPackedBytes = 2048
)

// Pack returns a small index as one object, or nil if it is too large, has no members, is divided or has a view open.
// The index is left as it is.
func (x *Index) Pack() []byte {
	l := x.only
	if l == nil || x.pins != nil || x.extras != nil || x.records.many != nil {
		return nil
	}
	records := x.records.first[0]
	size := packedHeaderBytes + len(l.data) + len(records)
	if size > maxPackedBytes {
		return nil
	}
	order := binary.LittleEndian
	packed := slices.Grow([]byte(nil), size)
	packed = order.AppendUint64(order.AppendUint64(packed, l.least.score), l.least.tie)
	packed = append(packed, l.scoreBits, l.tieBits, l.count, l.capacity)
	packed = order.AppendUint16(order.AppendUint16(packed, uint16(len(l.data))), uint16(x.records.freed))
	return append(append(packed, l.data...), records...)
}

// HasViews reports that a view of the index is open.
func (x *Index) HasViews() bool { return x.pins != nil }

// Unpack fills an empty index that has no meter with what Pack has returned. The index uses
// those bytes, and a change to it changes them.
func (x *Index) Unpack(packed []byte) {
	order := binary.LittleEndian
	end := packedHeaderBytes + int(order.Uint16(packed[20:]))
	x.only = &leaf{
		data:   packed[packedHeaderBytes:end:end],
		least:  point{order.Uint64(packed), order.Uint64(packed[8:])},
		widths: widths{packed[16], packed[17]},
		count:  packed[18], capacity: packed[19],
	}
	x.count = int32(x.only.count)
	x.records.first[0] = slices.Clip(packed[end:])
	x.records.chunks = x.records.first[:]
	x.records.freed = int(order.Uint16(packed[22:]))
}
