package shard

import (
	"encoding/binary"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// payload is what an entry holds besides its standing.
//
// Its packed form is part of the stored format. That is the meta's arrival in 8 bytes, then notes of a tag and a
// varint each, and then the meta, whose opening brace no tag can be taken for.
type payload struct {
	meta entryMeta
	// written is the time of the last event, where that may be later than the tie time.
	written int64
	// rest and mass complete the window.Balance of a member on a board with a window.
	rest, mass int64
}

const metaArrivalBytes = 8

// The tags of the notes.
const (
	noteWritten = 1 + iota
	noteRest
	noteMass
	noteMetaOp
)

// MetaOf returns the JSON object in the payload of an index's item, or nothing.
func MetaOf(packed []byte) []byte { return unpack(packed).meta.json }

func unpack(packed []byte) (p payload) {
	if len(packed) < metaArrivalBytes {
		return p
	}
	p.meta.arrival = int64(binary.LittleEndian.Uint64(packed))
	packed = packed[metaArrivalBytes:]
	for len(packed) > 0 && packed[0] != '{' {
		value, size := binary.Varint(packed[1:])
		switch packed[0] {
		case noteWritten:
			p.written = value
		case noteRest:
			p.rest = value
		case noteMass:
			p.mass = value
		case noteMetaOp:
			p.meta.op = stored.Op(value)
		}
		packed = packed[1+max(size, 0):]
	}
	p.meta.json = packed
	return p
}

// pack never returns nil, which would mean that the stored payload is kept.
func (p payload) pack() []byte {
	packed := binary.LittleEndian.AppendUint64(make([]byte, 0, 24+len(p.meta.json)), uint64(p.meta.arrival))
	notes := [...]int64{noteWritten: p.written, noteRest: p.rest, noteMass: p.mass, noteMetaOp: int64(p.meta.op)}
	for tag, value := range notes {
		if value != 0 {
			packed = binary.AppendVarint(append(packed, byte(tag)), value)
		}
	}
	packed = append(packed, p.meta.json...)
	if len(packed) == metaArrivalBytes {
		return packed[:0]
	}
	return packed
}

// payloadAfter returns what is to be stored beside a record's score, or nil if that stays as it is.
func (b *boardState) payloadAfter(record *stored.Record) []byte {
	event := record.Event
	if event.Op == stored.Op_OP_MIRROR {
		return append([]byte{}, event.Meta...)
	}
	var written int64
	var setsWritten bool
	if b.merge() == board.MergeLatest {
		written, setsWritten = lastWriteBy(record)
	}
	meta, setsMeta := metaSetBy(record)
	if !setsMeta && !setsWritten && record.Tally == nil {
		return nil
	}
	var next payload
	if b.extras != nil { // A plain board's payload has nothing to keep.
		old, _ := b.find(ownKey(record.Period)).get(event.Member)
		next = unpack(old.Meta)
	}
	if setsWritten && event.Op == stored.Op_OP_VOID {
		next.written = written
	} else if setsWritten {
		next.written = max(next.written, written)
	}
	if record.Tally != nil {
		next.rest = record.Tally.Rest
		next.mass = record.Tally.Mass
	}
	if setsMeta {
		next.meta = meta
	}
	return next.pack()
}

// lastWriteBy returns the time of a member's last write after a record, if their tie time no longer tells it.
func lastWriteBy(record *stored.Record) (written int64, differs bool) {
	event := record.Event
	switch {
	case record.After != nil && event.Op == stored.Op_OP_VOID:
		return record.Stamp, true
	case record.After != nil && event.Time() > record.After.Tie:
		// A write that leaves the score as it was keeps the tie time, yet makes its region the latest.
		return event.Time(), true
	case event.Op == stored.Op_OP_BEST && record.Before.GetTie() > record.After.GetTie():
		// A best that is dated earlier moves the tie time back, and must not make its region less recent.
		return record.Before.Tie, true
	}
	return 0, false
}
