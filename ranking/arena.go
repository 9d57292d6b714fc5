package ranking

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
)

// A ref addresses a record in words: the chunk in its high bits, the offset in its low ones.
type ref = uint32

// A record is: leaf id (3 bytes), member length (1), member. One with a tail, meta or the longest member has 0 for that
// length, and then: member length - 1 (1), meta length (12 bits) and tail words (4 bits), member, tail, meta.
// Only the leaf id ever changes, and views do not read that. Space is not reused: the live records of
// a chunk are moved out of it, and the chunk is left to the views that have it, and then to the collector.
const (
	lengthAt        = 3
	headerBytes     = 4
	longHeaderBytes = 7
	metaLengthBits  = 12
	wordBytes       = 4
	offsetBits      = 14
	chunkBytes      = wordBytes << offsetBits
	maxChunks       = 1 << (32 - offsetBits)
	// freedLeaf is the leaf id of a record that is no longer in use.
	freedLeaf = 1<<24 - 1
)

type chunks [][]byte

func (c chunks) record(r ref) []byte {
	return c[r>>offsetBits][r&(1<<offsetBits-1)*wordBytes:]
}

func (c chunks) leaf(r ref) uint32 { return binary.LittleEndian.Uint32(c.record(r)) & freedLeaf }

func (c chunks) setLeaf(r ref, id uint32) {
	*(*[lengthAt]byte)(c.record(r)) = [lengthAt]byte{byte(id), byte(id >> 8), byte(id >> 16)}
}

// touch brings the start of a record into the cache. The result means nothing.
func (c chunks) touch(r ref) byte { return c.record(r)[lengthAt] }

func (c chunks) member(r ref) []byte {
	rec := c.record(r)
	if length := int(rec[lengthAt]); length > 0 {
		return rec[headerBytes : headerBytes+length]
	}
	return rec[longHeaderBytes : longHeaderBytes+int(rec[headerBytes])+1]
}

// fields takes a record apart.
func (c chunks) fields(r ref) (member, tail, meta []byte) {
	rec := c.record(r)
	if length := int(rec[lengthAt]); length > 0 {
		end := headerBytes + length
		return rec[headerBytes:end], rec[end:end], rec[end:end]
	}
	lengths := int(binary.LittleEndian.Uint16(rec[headerBytes+1:]))
	tailStart := longHeaderBytes + int(rec[headerBytes]) + 1
	metaStart := tailStart + lengths>>metaLengthBits*TailWordBytes
	metaEnd := metaStart + lengths&(1<<metaLengthBits-1)
	return rec[longHeaderBytes:tailStart], rec[tailStart:metaStart], rec[metaStart:metaEnd]
}

func (c chunks) meta(r ref) []byte {
	_, _, meta := c.fields(r)
	return meta
}

// before and after compare a record with a key that has its score and tie time.
func (c chunks) before(r ref, k Key) bool {
	member, tail, _ := c.fields(r)
	return string(tail) < k.Tail || string(tail) == k.Tail && string(member) < k.Member
}

func (c chunks) after(r ref, k Key) bool {
	member, tail, _ := c.fields(r)
	return string(tail) > k.Tail || string(tail) == k.Tail && string(member) > k.Member
}

func (c chunks) size(r ref) int {
	member, tail, meta := c.fields(r)
	return recordSize(len(member), len(tail)+len(meta))
}

// arena holds the records. The first chunk grows from nothing, so a small board stays small.
type arena struct {
	chunks chunks
	first  [1][]byte // backs chunks while there is one, saving an allocation per small board
	many   *chunkUse // nil while there is one
	freed  int       // bytes of the records that are no longer in use
}

// chunkUse is what an arena of several chunks knows of them.
type chunkUse struct {
	current int     // takes new records
	freed   []int32 // bytes, by chunk
	unused  []int   // numbers without a chunk
	swept   int     // the last one to have been emptied
}

// headerSize takes the lengths of a record's member, and of its tail and meta together.
func headerSize(memberBytes, otherBytes int) int {
	if otherBytes == 0 && memberBytes <= math.MaxUint8 {
		return headerBytes
	}
	return longHeaderBytes
}

func recordSize(memberBytes, otherBytes int) int {
	return (headerSize(memberBytes, otherBytes) + memberBytes + otherBytes + wordBytes - 1) &^ (wordBytes - 1)
}

func (a *arena) alloc(member, tail string, meta []byte) ref {
	tailWords := len(tail) / TailWordBytes
	if len(member) == 0 || len(member) > MaxMemberBytes || len(meta) > MaxMetaBytes ||
		tailWords > MaxTailWords || len(tail)%TailWordBytes != 0 {
		panic(fmt.Sprintf("ranking: member of %d bytes with a tail of %d and meta of %d",
			len(member), len(tail), len(meta)))
	}
	r := a.take(recordSize(len(member), len(tail)+len(meta)))
	rec := a.chunks.record(r)
	header := headerSize(len(member), len(tail)+len(meta))
	if header == headerBytes {
		rec[lengthAt] = byte(len(member))
	} else {
		rec[headerBytes] = byte(len(member) - 1)
		binary.LittleEndian.PutUint16(rec[headerBytes+1:], uint16(tailWords<<metaLengthBits|len(meta)))
	}
	copy(rec[header:], member)
	copy(rec[header+len(member):], tail)
	copy(rec[header+len(member)+len(tail):], meta)
	return r
}

// take returns zeroed space.
func (a *arena) take(size int) ref {
	if a.chunks == nil {
		a.chunks = a.first[:]
	}
	current := 0
	if a.many != nil {
		current = a.many.current
	}
	if len(a.chunks[current])+size > chunkBytes {
		current = a.addChunk()
	}
	offset := len(a.chunks[current])
	a.chunks[current] = append(a.chunks[current], make([]byte, size)...)
	return ref(current<<offsetBits | offset/wordBytes)
}

func (a *arena) addChunk() int {
	if a.many == nil {
		a.many = &chunkUse{freed: []int32{int32(a.freed)}}
		a.chunks = chunks{a.first[0]}
		a.first[0] = nil
	}
	use := a.many
	if n := len(use.unused); n > 0 {
		use.current = use.unused[n-1]
		use.unused = use.unused[:n-1]
	} else if len(a.chunks) == maxChunks {
		panic("ranking: the arena is full")
	} else {
		use.current = len(a.chunks)
		a.chunks = append(a.chunks, nil)
		use.freed = append(use.freed, 0)
	}
	a.chunks[use.current] = make([]byte, 0, chunkBytes)
	return use.current
}

func (a *arena) free(r ref) {
	size := a.chunks.size(r)
	a.chunks.setLeaf(r, freedLeaf)
	a.freed += size
	if a.many != nil {
		a.many.freed[r>>offsetBits] += int32(size)
	}
}

func (a *arena) bytes() int {
	if a.many == nil {
		return cap(a.first[0])
	}
	return (len(a.chunks) - len(a.many.unused)) * chunkBytes
}

// wasteful reports that over a fifth of the arena is freed records. The slack keeps a small arena from
// being compacted at every change, and a large one from counting on its current chunk.
func (a *arena) wasteful() bool {
	slack := MaxMetaBytes
	if a.many != nil {
		slack = chunkBytes
	}
	return a.freed > a.bytes()/5+slack
}

// sparseChunk picks the next chunk that has over a fifth freed. A wasteful arena of several has one.
func (a *arena) sparseChunk() int {
	use := a.many
	for {
		use.swept = (use.swept + 1) % len(a.chunks)
		if use.swept != use.current && use.freed[use.swept] > chunkBytes/5 {
			return use.swept
		}
	}
}

// live yields the records of a chunk that are in use.
func (a *arena) live(chunk int) iter.Seq[ref] {
	return func(yield func(ref) bool) {
		for offset := 0; offset < len(a.chunks[chunk]); {
			r := ref(chunk<<offsetBits | offset/wordBytes)
			offset += a.chunks.size(r)
			if a.chunks.leaf(r) != freedLeaf && !yield(r) {
				return
			}
		}
	}
}

func (a *arena) dropChunk(chunk int) {
	a.freed -= int(a.many.freed[chunk])
	a.chunks[chunk] = nil
	a.many.freed[chunk] = 0
	a.many.unused = append(a.many.unused, chunk)
}
