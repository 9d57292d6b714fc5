package shard

import (
	"encoding/binary"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// payload is what an entry holds besides its standing.
//
// Its packed form is part of the stored format. That is the meta's arrival in 8 bytes, then notes of a tag and a
// varint each, and then the meta, whose opening brace no tag can be taken for. The note of the segments gives
// their length, and they follow it.
type payload struct {
	meta entryMeta
	// written is the time of the last event, where that may be later than the tie time.
	written int64
	// rest and mass complete the window.Balance of a member on a board with a window.
	rest, mass int64
	attempts   int64
	segments   ranking.Labels
	// recomputed is the version of the last recomputation that has changed the entry.
	recomputed int64
	// segmentTimes says when each segment was last given or taken out. Only a global board has them, to merge by.
	segmentTimes [board.MaxSegments]int64
}

const metaArrivalBytes = 8

// The tags of the notes.
const (
	noteWritten = 1 + iota
	noteRest
	noteMass
	noteMetaOp
	noteAttempts
	noteSegments
	// noteSegmentTime is followed by a tag for each further segment.
	noteSegmentTime
	noteRecomputed = noteSegmentTime + board.MaxSegments
)

// EntryOf copies an item of a table of scores. It takes the member's id from the caller, who may have a copy already.
func EntryOf(order board.Order, item ranking.Item, member string) board.Entry {
	entry := board.Entry{Member: member, PreviousRank: int(item.Mark)}
	entry.SetStanding(order.Standing(item))
	if len(item.Meta) > 0 {
		held := unpack(item.Meta)
		entry.Meta = string(held.meta.json)
		entry.Segments = board.Segments(held.segments)
	}
	return entry
}

func labelsOf(packed []byte) ranking.Labels { return unpack(packed).segments }

func unpack(packed []byte) (p payload) {
	if len(packed) < metaArrivalBytes {
		return p
	}
	p.meta.arrival = int64(binary.LittleEndian.Uint64(packed))
	packed = packed[metaArrivalBytes:]
	for len(packed) > 0 && packed[0] != '{' {
		value, size := binary.Varint(packed[1:])
		tag := packed[0]
		packed = packed[1+max(size, 0):]
		switch tag {
		case noteWritten:
			p.written = value
		case noteRest:
			p.rest = value
		case noteMass:
			p.mass = value
		case noteMetaOp:
			p.meta.op = stored.Op(value)
		case noteAttempts:
			p.attempts = value
		case noteRecomputed:
			p.recomputed = value
		case noteSegments:
			p.segments = packed[:value]
			packed = packed[value:]
		default:
			if number := int(tag) - noteSegmentTime; 0 <= number && number < board.MaxSegments {
				p.segmentTimes[number] = value
			}
		}
	}
	p.meta.json = packed
	return p
}

// pack never returns nil, which would mean that the stored payload is kept.
func (p payload) pack() []byte {
	packed := make([]byte, 0, 24+len(p.segments)+len(p.meta.json))
	packed = binary.LittleEndian.AppendUint64(packed, uint64(p.meta.arrival))
	notes := [noteRecomputed + 1]int64{
		noteWritten: p.written, noteRest: p.rest, noteMass: p.mass, noteMetaOp: int64(p.meta.op),
		noteAttempts: p.attempts, noteSegments: int64(len(p.segments)), noteRecomputed: p.recomputed,
	}
	copy(notes[noteSegmentTime:], p.segmentTimes[:])
	for tag, value := range notes {
		if value != 0 {
			packed = binary.AppendVarint(append(packed, byte(tag)), value)
		}
		if tag == noteSegments {
			packed = append(packed, p.segments...)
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
	if b.merge() == board.MergeLatest || event.IfNewer || event.Op == stored.Op_OP_VOID {
		written, setsWritten = lastWriteBy(record)
	}
	meta, setsMeta := metaSetBy(record)
	datesSegments := len(event.Segments) > 0 && b.merge() != board.MergeNone
	hasNotes := record.Tally != nil || record.Attempts != nil || record.Segments != nil || datesSegments ||
		record.Recomputation != 0
	if !setsMeta && !setsWritten && !hasNotes {
		return nil
	}
	old, _ := b.find(ownKey(record.Period)).get(event.Member)
	next := unpack(old.Meta)
	if event.Op == stored.Op_OP_VOID && b.merge() != board.MergeLatest && next.written == 0 {
		setsWritten = false // No rule has needed the time.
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
	if record.Recomputation != 0 {
		next.recomputed = int64(record.Recomputation)
	}
	if record.Attempts != nil {
		next.attempts = int64(*record.Attempts)
	}
	if record.Segments != nil {
		next.segments = record.Segments
	}
	if datesSegments {
		for segment := range board.Segments(event.Segments).All() {
			next.segmentTimes[segment.Number()] = event.Arrival
		}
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
	case event.Op == stored.Op_OP_SEGMENTS || event.Op == stored.Op_OP_RECOMPUTE:
		return 0, false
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
