package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
)

const (
	maxMessageBytes = 8 << 20
	// indexBits is how many low bits of a seq hold an event's place in its message.
	indexBits = 14
	// notInArray is the index of an event that is a message by itself, and of a message as a whole.
	notInArray = -1
)

// pendingEvent is an event that has yet to be written, and where it came from.
type pendingEvent struct {
	event  board.Event
	record *kgo.Record
	index  int
}

// decodeMessage reads what POST /v1/scores takes. The message's place in its partition makes its events count once,
// except for those that name a source of their own.
func decodeMessage(record *kgo.Record, source string) ([]pendingEvent, error) {
	if size := len(record.Value); size > maxMessageBytes {
		return nil, problem.New(
			problem.TooLarge, "the message has %d bytes, and the limit is %d", size, maxMessageBytes)
	}
	batch, err := eventjson.Decode(strictjson.TrimBOM(record.Value), "")
	pending := make([]pendingEvent, len(batch.Events))
	for i, event := range batch.Events {
		if event.Source == "" {
			event.Source = source
			event.Seq = uint64(record.Offset)<<indexBits | uint64(i)
		}
		pending[i] = pendingEvent{event: event, record: record, index: notInArray}
		if batch.IsArray {
			pending[i].index = i
		}
	}
	return pending, err
}

// offsetOf returns the offset of the message from which decodeMessage made a seq.
func offsetOf(seq uint64) int64 { return int64(seq >> indexBits) }
