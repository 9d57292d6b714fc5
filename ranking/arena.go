package ranking

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// A ref addresses a record in words: the chunk in its high bits, the offset in its low ones.
type ref = uint32

// A record is: leaf id (4 bytes), member length - 1 (1), meta length (2), member, meta.
// Only the leaf id changes while it is in use, and views do not read that.
const (
	headerBytes = 7
	wordBytes   = 4
	offsetBits  = 14
	chunkBytes  = wordBytes << offsetBits
	maxChunks   = 1 << (32 - offsetBits)
)

type chunks [][]byte

func (c chunks) record(r ref) []byte {
	return c[r>>offsetBits][r&(1<<offsetBits-1)*wordBytes:]
}

func (c chunks) leaf(r ref) uint32        { return binary.LittleEndian.Uint32(c.record(r)) }
func (c chunks) setLeaf(r ref, id uint32) { binary.LittleEndian.PutUint32(c.record(r), id) }

func (c chunks) member(r ref) []byte {
	rec := c.record(r)
	return rec[headerBytes : headerBytes+int(rec[4])+1]
}

func (c chunks) meta(r ref) []byte {
	rec := c.record(r)
	start := headerBytes + int(rec[4]) + 1
	return rec[start : start+int(binary.LittleEndian.Uint16(rec[5:]))]
}

// arena holds the records. The first chunk grows from nothing, so a small board stays small.
type arena struct {
	chunks chunks
	first  [1][]byte     // backs chunks while there is one, saving an allocation per small board
	spare  map[int][]ref // freed records by size
}

// recordSize rounds up by at most an eighth, so that a freed record fits others of about its size.
func recordSize(memberLen, metaLen int) int {
	n := headerBytes + memberLen + metaLen
	step := max(wordBytes, 1<<bits.Len(uint(n))>>4)
	return (n + step - 1) &^ (step - 1)
}

func (a *arena) alloc(member string, meta []byte) ref {
	if len(member) == 0 || len(member) > MaxMemberBytes || len(meta) > MaxMetaBytes {
		panic(fmt.Sprintf("ranking: member of %d bytes with meta of %d", len(member), len(meta)))
	}
	r := a.take(recordSize(len(member), len(meta)))
	a.chunks.setLeaf(r, 0)
	rec := a.chunks.record(r)
	rec[4] = byte(len(member) - 1)
	binary.LittleEndian.PutUint16(rec[5:], uint16(len(meta)))
	copy(rec[headerBytes:], member)
	copy(rec[headerBytes+len(member):], meta)
	return r
}

func (a *arena) take(size int) ref {
	if spare := a.spare[size]; len(spare) > 0 {
		a.spare[size] = spare[:len(spare)-1]
		return spare[len(spare)-1]
	}
	if a.chunks == nil {
		a.chunks = a.first[:]
	}
	last := len(a.chunks) - 1
	if len(a.chunks[last])+size > chunkBytes {
		if last++; last == maxChunks {
			panic("ranking: the arena is full")
		}
		a.chunks = append(a.chunks, make([]byte, 0, chunkBytes))
	}
	offset := len(a.chunks[last])
	a.chunks[last] = append(a.chunks[last], make([]byte, size)...)
	return ref(last<<offsetBits | offset/wordBytes)
}

func (a *arena) free(r ref) {
	if a.spare == nil {
		a.spare = map[int][]ref{}
	}
	size := recordSize(len(a.chunks.member(r)), len(a.chunks.meta(r)))
	a.spare[size] = append(a.spare[size], r)
}
