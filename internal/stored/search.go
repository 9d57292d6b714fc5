package stored

import (
	"bytes"
	"encoding/binary"
	"errors"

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

// AuditedRecords passes on the records of a shard's message that belong in the audit trail, with their index in the
// batch. Unless member is empty, it passes on only that member's.
func AuditedRecords(message []byte, member string, take func(index int, record *Record) error) error {
	return searchRecords(message, []byte(member), func(index int, record *Record) error {
		if member != "" && record.Event.Member != member {
			return nil
		}
		return take(index, record)
	})
}

// CountedRecords passes on the records of a shard's message that counted on a board.
func CountedRecords(message []byte, incarnation board.Incarnation, take func(*Record) error) error {
	return searchRecords(message, binary.LittleEndian.AppendUint64(nil, incarnation), func(_ int, r *Record) error {
		if r.Event.Board != incarnation || !r.Counted() {
			return nil
		}
		return take(r)
	})
}

// searchRecords decodes only the records whose encoding contains some bytes, which is most of a search's speed.
func searchRecords(message, needle []byte, take func(index int, record *Record) error) error {
	if !bytes.Contains(message, needle) {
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
		if !bytes.Contains(field, needle) {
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
