package api

import (
	"bytes"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// indexBits hold an event's place in its message.
const indexBits = 14

// Inbound is an event that came from a queue, not in a request.
type Inbound struct {
	// Index is its place in its message's array, or -1 if it came alone.
	Index int
	event event
}

// Decode reads what POST /v1/scores takes. The message's place in an ordered source makes its events
// count once, but for those that name a source of their own.
func Decode(message []byte, source string, offset uint64) ([]Inbound, error) {
	var body events
	if len(message) > maxBodyBytes {
		return nil, problem.New(problem.TooLarge, "the message has %d bytes, and the limit is %d", len(message), maxBodyBytes)
	}
	if err := explain(json.Unmarshal(bytes.TrimPrefix(message, []byte("\uFEFF")), &body, strict)); err != nil {
		return nil, err
	}
	if err := body.check(""); err != nil {
		return nil, err
	}
	list := make([]Inbound, len(body.list))
	for i, e := range body.list {
		if e.stopAfterRefusal = true; e.Source == "" {
			e.Source, e.Seq = source, new(offset<<indexBits|uint64(i))
		}
		if list[i] = (Inbound{i, e}); !body.array {
			list[i].Index = -1
		}
	}
	return list, nil
}

// MessageOffset returns the offset of the message from which Decode made a seq.
func MessageOffset(seq uint64) int64 { return int64(seq >> indexBits) }

// InboundResult is what became of an Inbound.
type InboundResult struct {
	// Refusal is nil for an event that was taken, now or before.
	Refusal *problem.Error
	// Source is the source whose mark the event moved, or empty if it moved none.
	Source string
}

// Take writes events in order, and returns each one's result. Once one is refused for good,
// the later ones of its shard get a passing refusal rather than be taken: the caller can then deal
// with it before its source's mark passes it, after which it would look like a duplicate.
func (s *Server) Take(keyName string, inbound []Inbound) ([]InboundResult, error) {
	list := make([]event, len(inbound))
	for i := range inbound {
		list[i] = inbound[i].event
	}
	writes, err := (&call{Server: s, keyName: keyName}).write(list)
	results := make([]InboundResult, len(writes))
	for i := range writes {
		result := writes[i].Result
		results[i].Refusal = result.Refusal
		if result.Refusal == nil && result.Outcome != stored.Outcome_OUTCOME_DUPLICATE {
			results[i].Source = list[i].Source
		}
	}
	return results, err
}

// Queues tells a queue's consumer how far the region has come.
func (s *Server) Queues() *queues.Tracker { return s.region.Queues }
