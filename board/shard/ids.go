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
	IDBytes = 24

	idsPerChunk   = 512
	storedIDBytes = 24
	// idSecondBytes is the memory of a second in which some ids arrived.
	idSecondBytes = 10
)

// idKey is 96 bits of a hash of an event's board, member and id, from the lowest.
type idKey [3]uint32

func idKeyOf(hash xxh3.Uint128) idKey {
	return idKey{uint32(hash.Lo), uint32(hash.Lo >> 32), uint32(hash.Hi)}
}

func (k idKey) low() uint64 { return uint64(k[1])<<32 | uint64(k[0]) }

// idHashes is what tells one event from another.
type idHashes struct {
	key idKey
	// content is a hash of the rest of the event, as it was sent.
	content uint32
}

type eventID struct {
	idHashes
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
	return eventID{idHashes{idKeyOf(key), uint32(xxh3.Hash(text))}, secondAfter(event.Arrival)}
}

func appendWithLength[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func secondAfter(nanos int64) uint32 { return uint32(nanos/int64(time.Second) + 1) }

// appendStored leaves the highest 32 bits of the key 0. Format 1 has them, and they are ignored.
func (id eventID) appendStored(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(id.key[2]))
	dst = binary.LittleEndian.AppendUint64(dst, id.key.low())
	dst = binary.LittleEndian.AppendUint32(dst, id.content)
	return binary.LittleEndian.AppendUint32(dst, id.arrival)
}

// IDs is the queue of the event ids that a shard remembers, oldest first, with a hash table to find them. An id is
// not changed in place, so a copy of the list of chunks is a stable view.
type IDs struct {
	chunks []*[idsPerChunk]idHashes
	// first and end number the ids, and wrap around. The first chunk holds the first id.
	first, end uint32
	// seconds has the times of arrival, in order. Each has at least one id.
	seconds []idSecond
	table   slots.Table
}

// idSecond says that the ids before end, back to those of the second before, arrived in one second.
type idSecond struct{ arrival, end uint32 }

func (s idSecond) nanos() int64 { return int64(s.arrival) * int64(time.Second) }

// Len is the number of ids.
func (q *IDs) Len() int { return int(q.end - q.first) }

// Oldest is when the oldest id arrived. There must be one.
func (q *IDs) Oldest() time.Time { return time.Unix(0, q.arrivalAt(0)) }

func (q *IDs) at(number uint32) *idHashes {
	i := number - q.first + q.first%idsPerChunk
	return &q.chunks[i/idsPerChunk][i%idsPerChunk]
}

func (q *IDs) hashOf(number uint32) uint64 { return q.at(number).key.low() }

// find ignores the oldest skip ids.
func (q *IDs) find(key idKey, skip int) (content uint32, found bool) {
	number, found := q.table.Find(key.low(), func(number uint32) bool {
		return q.at(number).key == key && int(number-q.first) >= skip
	})
	if !found {
		return 0, false
	}
	return q.at(number).content, true
}

func (q *IDs) add(id eventID) {
	if q.end%idsPerChunk == 0 {
		q.chunks = append(q.chunks, new([idsPerChunk]idHashes))
	}
	*q.at(q.end) = id.idHashes
	q.table.Add(id.key.low(), q.end, q.hashOf)
	q.end++
	q.dateNewest(id.arrival)
}

// dateNewest gives a time to the ids that have none. Requests overtake each other a little, and the queue must stay
// sorted, so it is no earlier than that of the ids before.
func (q *IDs) dateNewest(arrival uint32) {
	if last := len(q.seconds) - 1; last >= 0 && q.seconds[last].arrival >= arrival {
		q.seconds[last].end = q.end
		return
	}
	q.seconds = append(q.seconds, idSecond{arrival, q.end})
}

func (q *IDs) forget(count int) {
	for range min(count, q.Len()) {
		q.table.Remove(q.hashOf(q.first), q.first, q.hashOf)
		q.first++
		if q.first%idsPerChunk == 0 {
			q.chunks[0] = nil
			q.chunks = q.chunks[1:]
		}
		if q.seconds[0].end == q.first {
			q.seconds = q.seconds[1:]
		}
	}
}

// arrivalAt is when the id with n older ones arrived, in Unix nanoseconds.
func (q *IDs) arrivalAt(n int) int64 {
	i := sort.Search(len(q.seconds), func(i int) bool { return int(q.seconds[i].end-q.first) > n })
	return q.seconds[i].nanos()
}

// secondsThrough counts the elements of seconds that are at or before a time.
func (q *IDs) secondsThrough(nanos int64) int {
	return sort.Search(len(q.seconds), func(i int) bool { return q.seconds[i].nanos() > nanos })
}

// countThrough counts the ids that arrived at or before a time.
func (q *IDs) countThrough(nanos int64) int {
	if seconds := q.secondsThrough(nanos); seconds > 0 {
		return int(q.seconds[seconds-1].end - q.first)
	}
	return 0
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

// redate makes the ids that are dated after a time count as having arrived at it, unless the time is 0.
func (q *IDs) redate(to int64) {
	if kept := q.secondsThrough(to); to != 0 && kept < len(q.seconds) {
		q.seconds = q.seconds[:kept]
		q.dateNewest(secondAfter(to))
	}
}

// view returns a copy that can only be saved.
func (q *IDs) view() *IDs {
	return &IDs{chunks: slices.Clone(q.chunks), first: q.first, end: q.end, seconds: slices.Clone(q.seconds)}
}

func (q *IDs) save(w *stored.SectionWriter) {
	var data []byte
	number := q.first
	for _, second := range q.seconds {
		for ; number != second.end; number++ {
			data = eventID{*q.at(number), second.arrival}.appendStored(data)
			if len(data) < stored.PartBytes && number+1 != q.end {
				continue
			}
			if !w.Add(&stored.Part{Kind: &stored.Part_Ids{Ids: data}}) {
				return
			}
			data = data[:0]
		}
	}
}

func (q *IDs) load(data []byte) {
	order := binary.LittleEndian
	for ; len(data) >= storedIDBytes; data = data[storedIDBytes:] {
		key := idKeyOf(xxh3.Uint128{Hi: order.Uint64(data), Lo: order.Uint64(data[8:])})
		q.add(eventID{idHashes{key, order.Uint32(data[16:])}, order.Uint32(data[20:])})
	}
}
