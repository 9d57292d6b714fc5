// Package entry defines the entries of a region's log, and the fence that decides which of them count.
//
// Raft puts whatever is proposed into one order, duplicates and the batches of deposed owners included. Heads then
// judges each entry from the entries before it alone, so every node comes to the same verdict.
package entry

import (
	"encoding/binary"
	"fmt"
)

// MaxPayloadBytes is the most that one batch, or one section of a checkpoint, may hold.
const MaxPayloadBytes = 1<<20 - 1024

// Kind says what an entry does.
type Kind byte

// These values are stored.
const (
	// None is an entry of Raft's own, which means nothing to any slot.
	None Kind = iota
	// Batch is the next message of a slot.
	Batch
	// Fence makes its writer the slot's owner. It counts as an empty message.
	Fence
	// Copied says that the history database has a slot's messages up to a sequence.
	Copied
)

// Flags say more about a batch.
type Flags byte

// These values are stored.
const (
	// ChangesRules marks a batch of the catalog that redefines or deletes a board.
	ChangesRules Flags = 1 << iota
	// NeedsRules marks a batch that must not follow a change of the rules that its writer had not seen.
	NeedsRules
	// Forgets marks a batch after which no earlier checkpoint of the slot may be kept.
	Forgets
)

// Entry is one entry of the region's log.
type Entry struct {
	Kind  Kind
	Flags Flags
	Slot  int
	// ID is random. A proposer knows its own entry by it, however often that was offered.
	ID uint64
	// Writer is random, and stands for one period of ownership.
	Writer uint64
	// Sequence is a batch's own, that of the fence which a fence replaces, or how far a slot has been copied.
	Sequence uint64
	// Catalog is the sequence of the catalog by which a batch with NeedsRules was decided.
	Catalog uint64
	// Time is the region's, in Unix nanoseconds.
	Time    int64
	Payload []byte
}

// HeaderBytes is what an entry takes besides its payload: the kind and the flags (1 byte each), the slot (2), and the
// id, writer, sequence, catalog and time (8 each), all little-endian.
const HeaderBytes = 44

// Encode returns the entry as the log stores it.
func (e *Entry) Encode() []byte {
	data := append(make([]byte, 0, HeaderBytes+len(e.Payload)), byte(e.Kind), byte(e.Flags))
	data = binary.LittleEndian.AppendUint16(data, uint16(e.Slot))
	for _, field := range [...]uint64{e.ID, e.Writer, e.Sequence, e.Catalog, uint64(e.Time)} {
		data = binary.LittleEndian.AppendUint64(data, field)
	}
	return append(data, e.Payload...)
}

// Decode undoes Encode, and keeps data. No data is an entry of the kind None.
func Decode(data []byte) (Entry, error) {
	if len(data) == 0 {
		return Entry{}, nil
	}
	if len(data) < HeaderBytes || Kind(data[0]) > Copied {
		return Entry{}, Damaged("the journal", "an entry of %d bytes and kind %d is not understood", len(data), data[0])
	}
	field := func(number int) uint64 { return binary.LittleEndian.Uint64(data[4+8*number:]) }
	return Entry{
		Kind:     Kind(data[0]),
		Flags:    Flags(data[1]),
		Slot:     int(binary.LittleEndian.Uint16(data[2:])),
		ID:       field(0),
		Writer:   field(1),
		Sequence: field(2),
		Catalog:  field(3),
		Time:     int64(field(4)),
		Payload:  data[HeaderBytes:],
	}, nil
}

// SlotName is "catalog" for the last of some slots, and "shard-N" for the others.
func SlotName(slot, slots int) string {
	if slot == slots-1 {
		return "catalog"
	}
	return fmt.Sprint("shard-", slot)
}
