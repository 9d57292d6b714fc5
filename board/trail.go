package board

import (
	"bytes"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
)

var recordsField = new(stored.Batch).ProtoReflect().Descriptor().Fields().ByName("records").Number()

// Trail passes on the records of a shard's message that belong in the audit trail: all, or one
// member's.
func Trail(message []byte, member string, take func(index int, r *stored.Record) error) error {
	return records(message, []byte(member), func(index int, r *stored.Record) error {
		if member != "" && r.Event.Member != member {
			return nil
		}
		return take(index, r)
	})
}

var unaudited = []stored.Op{stored.Op_OP_MIRROR, stored.Op_OP_ERASE, stored.Op_OP_AGE, stored.Op_OP_VISIT}

// records decodes only those that have some bytes in them, which is most of a search's speed.
func records(message, needle []byte, take func(index int, r *stored.Record) error) error {
	if !bytes.Contains(message, needle) {
		return nil
	}
	for index := 0; len(message) > 0; {
		field, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return errors.New("a message of the journal does not decode")
		}
		whole := message[:size]
		if message = message[size:]; field != recordsField {
			continue
		}
		if index++; !bytes.Contains(whole, needle) {
			continue
		}
		var one stored.Batch
		if err := proto.Unmarshal(whole, &one); err != nil {
			return err
		}
		if r := one.Records[0]; !slices.Contains(unaudited, r.Event.Op) {
			if err := take(index-1, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Changes passes on those of a catalog's message that somebody asked for.
func Changes(message []byte, take func(index int, c *stored.CatalogChange) error) error {
	var batch stored.CatalogBatch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	for i, c := range batch.Changes {
		if c.GetDefined() == nil && c.GetDeleted() == "" {
			continue
		}
		if c.Verb == "" || c.GetDefined() == nil { // format 1 began without verbs, and a replacement deletes the staged board
			c.Verb = map[bool]string{true: "define", false: "delete"}[c.GetDefined() != nil]
		}
		if err := take(i, c); err != nil {
			return err
		}
	}
	return nil
}
