package board

import (
	"encoding/binary"
	"slices"
	"sort"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/slots"
	"github.com/rungdb/rung/internal/stored"
)

// How long ids are remembered, and what one costs.
const (
	IDLifetime = 24 * time.Hour
	// IDMinimumAge protects the ids that a retry may still need when the budget is full.
	IDMinimumAge = 10 * time.Minute
	// IDBytes is the stored id and its share of the table.
	IDBytes = 40
)

const (
	idsPerChunk   = 512
	storedIDBytes = 24
)

type idKey struct{ hi, lo uint64 }

type eventID struct {
	key     idKey  // of board, member and id
	content uint32 // of the rest, as sent
	arrival uint32 // Unix seconds, rounded up
}

// idOf is part of the stored format: checkpoints hold these hashes.
func idOf(e *stored.Event) eventID {
	var room [128]byte
	b := binary.LittleEndian.AppendUint64(room[:0], e.Board)
	b = append(binary.AppendUvarint(b, uint64(len(e.Member))), e.Member...)
	key := xxh3.Hash128(append(b, e.Id...))

	operand := e.Operand
	if e.Op == stored.Op_OP_ACTION { // its operand depends on the rules of the moment
		operand = int64(e.Count)
	}
	b = append(binary.AppendVarint(append(b[:0], byte(e.Op)), operand), e.User...)
	for _, tag := range e.Tags {
		b = append(binary.AppendUvarint(b, uint64(len(tag))), tag...)
	}
	b = append(binary.AppendUvarint(b, uint64(len(e.Action))), e.Action...)
	b = append(binary.AppendUvarint(b, uint64(len(e.Meta))), e.Meta...)
	if e.At != nil {
		b = binary.AppendVarint(b, *e.At)
	}
	return eventID{idKey{key.Hi, key.Lo}, uint32(xxh3.Hash(b)), arrivalSecond(e)}
}

func arrivalSecond(e *stored.Event) uint32 { return uint32(e.Arrival/int64(time.Second) + 1) }

// append writes the stored form.
func (id eventID) append(data []byte) []byte {
	data = binary.LittleEndian.AppendUint64(data, id.key.hi)
	data = binary.LittleEndian.AppendUint64(data, id.key.lo)
	data = binary.LittleEndian.AppendUint32(data, id.content)
	return binary.LittleEndian.AppendUint32(data, id.arrival)
}

// idLog is a queue of ids, oldest first, with a table to find them. An id never changes once it is
// in the queue, so a copy of the chunk list is a stable view.
type idLog struct {
	chunks     []*[idsPerChunk]eventID
	first, end uint32 // ordinals, wrapping; chunks[0] holds first
	table      slots.Table
}

func (l *idLog) len() int { return int(l.end - l.first) }

func (l *idLog) at(ordinal uint32) *eventID {
	i := ordinal - l.first + l.first%idsPerChunk
	return &l.chunks[i/idsPerChunk][i%idsPerChunk]
}

// find ignores the oldest skip ids.
func (l *idLog) find(key idKey, skip int) (content uint32, ok bool) {
	ordinal, ok := l.table.Find(uint32(key.lo), func(ordinal uint32) bool {
		return l.at(ordinal).key == key && int(ordinal-l.first) >= skip
	})
	if !ok {
		return 0, false
	}
	return l.at(ordinal).content, true
}

func (l *idLog) add(id eventID) {
	if l.len() > 0 {
		// Requests overtake each other a little; olderThan needs the queue sorted.
		id.arrival = max(id.arrival, l.at(l.end-1).arrival)
	}
	if l.end%idsPerChunk == 0 {
		l.chunks = append(l.chunks, new([idsPerChunk]eventID))
	}
	*l.at(l.end) = id
	l.table.Add(uint32(id.key.lo), l.end)
	l.end++
}

func (l *idLog) forget(n int) {
	for range min(n, l.len()) {
		l.table.Remove(uint32(l.at(l.first).key.lo), l.first)
		if l.first++; l.first%idsPerChunk == 0 {
			l.chunks[0], l.chunks = nil, l.chunks[1:]
		}
	}
}

// arrivalAt is when the id with n older ones arrived, in Unix nanoseconds.
func (l *idLog) arrivalAt(n int) int64 {
	return int64(l.at(l.first+uint32(n)).arrival) * int64(time.Second)
}

// olderThan counts the ids that arrived at or before a time.
func (l *idLog) olderThan(nanos int64) int {
	return sort.Search(l.len(), func(i int) bool {
		return l.arrivalAt(i) > nanos
	})
}

func (l *idLog) view() idLog {
	return idLog{chunks: slices.Clone(l.chunks), first: l.first, end: l.end}
}

func (l *idLog) save(w *sectionWriter) {
	for ordinal := l.first; ordinal != l.end && w.err == nil; {
		var data []byte
		for ; ordinal != l.end && len(data) < partBytes; ordinal++ {
			data = l.at(ordinal).append(data)
		}
		w.add(&stored.Part{Kind: &stored.Part_Ids{Ids: data}})
	}
}

func (l *idLog) load(data []byte) {
	le := binary.LittleEndian
	for ; len(data) >= storedIDBytes; data = data[storedIDBytes:] {
		l.add(eventID{idKey{le.Uint64(data), le.Uint64(data[8:])}, le.Uint32(data[16:]), le.Uint32(data[20:])})
	}
}
