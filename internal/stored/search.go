package stored

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
)

// recordsField is the number of Batch.records.
const recordsField protowire.Number = 4

// isAudited tells the events that somebody sent from those that the servers make, and from counters' visits.
func (op Op) isAudited() bool {
	switch op {
	case Op_OP_MIRROR, Op_OP_ERASE, Op_OP_AGE, Op_OP_VISIT, Op_OP_MOVE, Op_OP_SEAT:
		return false
	}
	return true
}

// Needles narrow a search to the records whose encoding contains one of them. Most of those that are found are the
// ones that the needles were made for. With no needles, all are found.
type Needles [][]byte

// NeedleOfBoard is in every record of a board.
func NeedleOfBoard(incarnation board.Incarnation) []byte {
	return binary.LittleEndian.AppendUint64(nil, incarnation)
}

// NeedleOfVoids is in the record of every void.
func NeedleOfVoids() []byte { return Marshal(&Event{Op: Op_OP_VOID}) }

func (n Needles) areIn(encoded []byte) bool {
	return len(n) == 0 || slices.ContainsFunc(n, func(needle []byte) bool { return bytes.Contains(encoded, needle) })
}

// AuditedRecords passes on the records of a shard's message that belong in the audit trail, with their index in the
// batch. Unless member is empty, it passes on only that member's.
func AuditedRecords(message []byte, member string, take func(index int, record *Record) error) error {
	return SearchRecords(message, Needles{[]byte(member)}, func(index int, record *Record) error {
		if member != "" && record.Event.Member != member {
			return nil
		}
		return take(index, record)
	})
}

// CountedRecords passes on the records of a shard's message that counted on a board.
func CountedRecords(message []byte, incarnation board.Incarnation, take func(*Record) error) error {
	return SearchRecords(message, Needles{NeedleOfBoard(incarnation)}, func(_ int, r *Record) error {
		if r.Event.Board != incarnation || !r.Counted() {
			return nil
		}
		return take(r)
	})
}

// SearchRecords is like AuditedRecords, but decodes only what some needles find, which is most of a search's speed.
func SearchRecords(message []byte, needles Needles, take func(index int, record *Record) error) error {
	if !needles.areIn(message) {
		return nil
	}
	index := -1
	for len(message) > 0 {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return errors.New("a message of the journal does not decode")
		}
		field := message[:size]
		message = message[size:]
		if number != recordsField {
			continue
		}
		index++
		if !needles.areIn(field) {
			continue
		}
		var single Batch
		if err := proto.Unmarshal(field, &single); err != nil {
			return err
		}
		if record := single.Records[0]; record.Event.Op.isAudited() {
			if err := take(index, record); err != nil {
				return err
			}
		}
	}
	return nil
}
