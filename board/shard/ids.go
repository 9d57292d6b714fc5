package shard

import (
	"encoding/binary"
	"slices"
	"sort"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/slots"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// IDLifetime is how long an event's id is remembered, if there is room.
	IDLifetime = 24 * time.Hour
	// IDMinimumAge protects the ids that a retry may still need, when there is no more room.
	IDMinimumAge = 10 * time.Minute
	// IDBytes is the memory of an id, with its share of the hash table.
	IDBytes = 40

	idsPerChunk   = 512
	storedIDBytes = 24
)

// idKey is a hash of an event's board, member and id.
type idKey struct{ high, low uint64 }

type eventID struct {
	key idKey
	// content is a hash of the rest of the event, as it was sent.
	content uint32
	// arrival is in Unix seconds, rounded up.
	arrival uint32
}

// idOf is part of the stored format, as checkpoints hold these hashes.
func idOf(event *stored.Event) eventID {
	var buffer [128]byte
	text := binary.LittleEndian.AppendUint64(buffer[:0], event.Board)
	text = appendWithLength(text, event.Member)
	key := xxh3.Hash128(append(text, event.Id...))

	operand := event.Operand
	if event.Op == stored.Op_OP_ACTION { // An action's operand depends on the rules of the moment.
		operand = int64(event.Count)
	}
	if event.AddedDecimals > 0 && event.Op != stored.Op_OP_ACTION { // A retry may have been first sent with fewer.
		if original, exact := fixed.RemoveDecimals(operand, int(event.AddedDecimals)); exact {
			operand = original
		}
	}
	text = append(text[:0], byte(event.Op))
	text = binary.AppendVarint(text, operand)
	text = append(text, event.User...)
	for _, tag := range event.Tags {
		text = appendWithLength(text, tag)
	}
	text = appendWithLength(text, event.Action)
	text = appendWithLength(text, event.Meta)
	if event.At != nil {
		text = binary.AppendVarint(text, *event.At)
	}
	if len(event.Further)+len(event.Segments) > 0 {
		text = appendWithLength(appendWithLength(text, event.Further), event.Segments)
	}
	if event.Undo {
		text = append(text, "undo"...)
	}
	return eventID{key: idKey{key.Hi, key.Lo}, content: uint32(xxh3.Hash(text)), arrival: secondAfter(event.Arrival)}
}

func appendWithLength[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func secondAfter(nanos int64) uint32 { return uint32(nanos/int64(time.Second) + 1) }

func (id eventID) appendStored(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, id.key.high)
	dst = binary.LittleEndian.AppendUint64(dst, id.key.low)
	dst = binary.LittleEndian.AppendUint32(dst, id.content)
	return binary.LittleEndian.AppendUint32(dst, id.arrival)
}

// IDs is the queue of the event ids that a shard remembers, oldest first, with a hash table to find them. An id is
// not changed in place, so a copy of the list of chunks is a stable view.
type IDs struct {
	chunks []*[idsPerChunk]eventID
	// first and end number the ids, and wrap around. The first chunk holds the first id.
	first, end uint32
	table      slots.Table
}

// Len is the number of ids.
func (q *IDs) Len() int { return int(q.end - q.first) }

// Oldest is when the oldest id arrived. There must be one.
func (q *IDs) Oldest() time.Time { return time.Unix(0, q.arrivalAt(0)) }

func (q *IDs) at(number uint32) *eventID {
	i := number - q.first + q.first%idsPerChunk
	return &q.chunks[i/idsPerChunk][i%idsPerChunk]
}

// find ignores the oldest skip ids.
func (q *IDs) find(key idKey, skip int) (content uint32, found bool) {
	number, found := q.table.Find(uint32(key.low), func(number uint32) bool {
		return q.at(number).key == key && int(number-q.first) >= skip
	})
	if !found {
		return 0, false
	}
	return q.at(number).content, true
}

func (q *IDs) add(id eventID) {
	if q.Len() > 0 { // Requests overtake each other a little, and the queue must stay sorted.
		id.arrival = max(id.arrival, q.at(q.end-1).arrival)
	}
	if q.end%idsPerChunk == 0 {
		q.chunks = append(q.chunks, new([idsPerChunk]eventID))
	}
	*q.at(q.end) = id
	q.table.Add(uint32(id.key.low), q.end)
	q.end++
}

func (q *IDs) forget(count int) {
	for range min(count, q.Len()) {
		q.table.Remove(uint32(q.at(q.first).key.low), q.first)
		q.first++
		if q.first%idsPerChunk == 0 {
			q.chunks[0] = nil
			q.chunks = q.chunks[1:]
		}
	}
}

// arrivalAt is when the id with n older ones arrived, in Unix nanoseconds.
func (q *IDs) arrivalAt(n int) int64 {
	return int64(q.at(q.first+uint32(n)).arrival) * int64(time.Second)
}

// countThrough counts the ids that arrived at or before a time.
func (q *IDs) countThrough(nanos int64) int {
	return sort.Search(q.Len(), func(n int) bool { return q.arrivalAt(n) > nanos })
}

func (q *IDs) due(limit int) int64 {
	switch {
	case q.Len() == 0:
		return board.Never
	case q.Len() > limit:
		return q.arrivalAt(0) + int64(IDMinimumAge)
	}
	return q.arrivalAt(0) + int64(IDLifetime)
}

// redate makes the ids that are dated after a time count as having arrived at it, unless the time is 0. It copies
// the chunks that it changes, as a snapshot may be reading them.
func (q *IDs) redate(to int64) {
	if to == 0 {
		return
	}
	lastCopied := -1
	for n := q.countThrough(to); n < q.Len(); n++ {
		if chunk := (n + int(q.first%idsPerChunk)) / idsPerChunk; chunk != lastCopied {
			q.chunks[chunk] = new(*q.chunks[chunk])
			lastCopied = chunk
		}
		id := q.at(q.first + uint32(n))
		id.arrival = min(id.arrival, secondAfter(to))
	}
}

// view returns a copy that can only be saved.
func (q *IDs) view() *IDs { return &IDs{chunks: slices.Clone(q.chunks), first: q.first, end: q.end} }

func (q *IDs) save(w *stored.SectionWriter) {
	for number := q.first; number != q.end; {
		var data []byte
		for ; number != q.end && len(data) < stored.PartBytes; number++ {
			data = q.at(number).appendStored(data)
		}
		if !w.Add(&stored.Part{Kind: &stored.Part_Ids{Ids: data}}) {
			return
		}
	}
}

func (q *IDs) load(data []byte) {
	order := binary.LittleEndian
	for ; len(data) >= storedIDBytes; data = data[storedIDBytes:] {
		q.add(eventID{
			key:     idKey{order.Uint64(data), order.Uint64(data[8:])},
			content: order.Uint32(data[16:]),
			arrival: order.Uint32(data[20:]),
		})
	}
}
