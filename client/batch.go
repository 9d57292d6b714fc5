package client

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/internal/problem"
)

const (
	scoresPath = "/v1/scores"
	// A request stays within the node's limits of 10,000 events and 8 MiB.
	maxRequestEvents = 10_000
	maxRequestBytes  = 4 << 20
)

// Batch is Write in three steps: Add, Send and Results. A source's events must be sent one batch at a time, but other
// goroutines can meanwhile encode the next batch, and decode the results of the last.
type Batch struct {
	client  *Client
	query   url.Values
	text    bytes.Buffer
	encoder *jsontext.Encoder
	events  []pendingEvent
	results []Result
	// unread has the answers in which every event was taken, so that nothing depends on their results.
	unread []batchAnswer
}

// pendingEvent is an event that has yet to get its final result.
type pendingEvent struct {
	// start and end are its place in the batch's text, and index its place among the results.
	start, end, index int
	member            string
	hasSource         bool
}

type batchAnswer struct {
	events []pendingEvent
	body   []byte
}

// NewBatch returns an empty batch.
func (c *Client) NewBatch() *Batch {
	b := &Batch{client: c}
	b.encoder = jsontext.NewEncoder(&b.text)
	return b
}

// Add gives an event an id if it needs one, and encodes it. After an error the batch must not be sent.
func (b *Batch) Add(e *Event) error {
	b.client.ensureID(e)
	start := b.text.Len()
	if err := json.MarshalEncode(b.encoder, e); err != nil {
		return fmt.Errorf("event %d: %w", len(b.events), err)
	}
	b.events = append(b.events, pendingEvent{
		start: start, end: b.text.Len() - len("\n"), index: len(b.events), member: e.Member, hasSource: e.Source != "",
	})
	return nil
}

// Send returns once every event has its outcome. It may be called once.
func (b *Batch) Send(ctx context.Context) error {
	for start := 0; start < len(b.events); {
		some := firstRequest(b.events[start:])
		if err := b.sendInOrder(ctx, some); err != nil {
			if start > 0 {
				err = fmt.Errorf("from event %d on: %w", start, err)
			}
			return err
		}
		start += len(some)
	}
	return nil
}

// Results returns one for each event, also after Send has failed.
func (b *Batch) Results() ([]Result, error) {
	for ; len(b.unread) > 0; b.unread = b.unread[1:] {
		if err := b.read(b.unread[0]); err != nil {
			return b.resultsSoFar(), err
		}
	}
	return b.resultsSoFar(), nil
}

func (b *Batch) resultsSoFar() []Result {
	if b.results == nil {
		b.results = make([]Result, len(b.events))
		for i, e := range b.events {
			b.results[i] = unconfirmed(e.member)
		}
	}
	return b.results
}

func unconfirmed(member string) Result {
	return Result{Member: member, Outcome: Unknown, Detail: "the event was not confirmed"}
}

func (b *Batch) read(answer batchAnswer) error {
	decoded := struct {
		Results []Result `json:"results"`
	}{make([]Result, 0, len(answer.events))}
	if err := json.Unmarshal(answer.body, &decoded); err != nil || len(decoded.Results) != len(answer.events) {
		cause := fmt.Errorf("the answer to %d events is not their results: %.100q", len(answer.events), answer.body)
		return noAnswerError{cause}
	}
	if len(answer.events) == len(b.events) {
		b.results = decoded.Results
		return nil
	}
	results := b.resultsSoFar()
	for i, e := range answer.events {
		results[e.index] = decoded.Results[i]
	}
	return nil
}

// firstRequest returns as many of the first events as go into one request.
func firstRequest(events []pendingEvent) []pendingEvent {
	for i, e := range events {
		if i == maxRequestEvents || e.start-events[0].start >= maxRequestBytes {
			return events[:i]
		}
	}
	return events
}

// sendInOrder sends one request, and then resends those of its events that were not taken. It finishes before any later
// event is sent, which keeps the events of a source in order.
func (b *Batch) sendInOrder(ctx context.Context, pending []pendingEvent) error {
	t := b.client.transport
	return t.withRetries(ctx, func() error {
		r := request{method: http.MethodPost, path: scoresPath, query: b.query, body: b.jsonArray(pending)}
		res, err := t.exchange(ctx, r)
		if err != nil {
			return err
		}
		answer := batchAnswer{events: pending, body: res.body}
		if res.status == http.StatusOK && answer.looksWhole() {
			b.unread = append(b.unread, answer)
			return nil
		}
		if err := b.read(answer); err != nil {
			return err
		}
		pending = b.toResend(pending)
		if len(pending) == 0 {
			return nil
		}
		last := b.results[pending[len(pending)-1].index]
		refusal := &Error{Status: http.StatusServiceUnavailable, Code: last.Code, Detail: last.Detail}
		// Retry-After is for the refused events. A 503 means that the outcome of others is unknown, and those must
		// not wait that long.
		if res.status == http.StatusMultiStatus {
			refusal.retryAfter = res.retryAfter
		}
		return refusal
	})
}

// looksWhole tells a node's answer from a proxy's page. No string can hold these quotes unescaped.
func (a batchAnswer) looksWhole() bool {
	return bytes.Count(a.body, []byte(`"outcome":"`)) == len(a.events) && bytes.HasSuffix(a.body, []byte("]}\n"))
}

func (b *Batch) toResend(sent []pendingEvent) (resend []pendingEvent) {
	for _, e := range sent {
		result := &b.results[e.index]
		if result.Outcome == Unknown || problem.Code(result.Code).ResendInBatch(e.hasSource) {
			resend = append(resend, e)
		}
	}
	return resend
}

func (b *Batch) jsonArray(events []pendingEvent) []byte {
	text := b.text.Bytes()
	array := make([]byte, 0, events[len(events)-1].end-events[0].start+len("[]"))
	separator := byte('[')
	for _, e := range events {
		array = append(append(array, separator), text[e.start:e.end]...)
		separator = ','
	}
	return append(array, ']')
}
