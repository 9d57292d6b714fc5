// Package eventjson decodes the events that callers send as JSON, over HTTP or through Kafka.
package eventjson

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
)

// Limits of what one request or message may hold.
const (
	MaxEvents = 10_000
	// MaxLabelBytes bounds an id, a source, a user and an action.
	MaxLabelBytes = 256
	// MaxTagBytes bounds a tag, and so the name of a boost.
	MaxTagBytes = 64
	maxTags     = 16
	maxCount    = 1_000_000_000
)

type (
	amount = strictjson.Amount
	label  = strictjson.Label
)

// Event is an event's JSON form.
type Event struct {
	Board  string   `json:"board,omitempty" doc:"Required on /v1/scores."`
	Member label    `json:"member" doc:"1 to 256 bytes of UTF-8, compared exactly."`
	Add    amount   `json:"add,omitempty" doc:"Add to the score. Give exactly one of add, set, best and action."`
	Set    amount   `json:"set,omitempty" doc:"Replace the score."`
	Best   amount   `json:"best,omitempty" doc:"Replace the score if this is better."`
	Action label    `json:"action,omitempty" doc:"Add the weight that the board gives it."`
	Count  *int     `json:"count,omitempty" doc:"How many times the action happened. The default is 1."`
	Tags   []string `json:"tags,omitempty" doc:"The action is multiplied by the board's boost of each."`
	User   label    `json:"user,omitempty" doc:"Who caused the event. It is stored as a keyed hash."`
	ID     label    `json:"id,omitempty" doc:"Makes a retry count once, for 24 hours."`
	Source string   `json:"source,omitempty" doc:"With seq, instead of id, for a sender that keeps its order."`
	Seq    *uint64  `json:"seq,omitempty"`

	Undo bool `json:"undo,omitempty" doc:"With an action that counts once, and user: take it back."`

	IfNewer bool `json:"ifNewer,omitempty" doc:"With set: leave a score alone that was written at a later at."`

	Segments Segments `json:"segments,omitempty" doc:"The entry's value in some segments; null takes it out."`

	At   *strictjson.Time  `json:"at,omitempty" doc:"The tie time. The default is the time of arrival."`
	Meta strictjson.Object `json:"meta,omitempty" doc:"Replaces the member's meta; at most 1 KiB."`
}

// Segments has a value for each segment that is to change. It is nil to take the member out.
type Segments map[string]*label

// Values checks the segments, and returns them as board.Event has them.
func (s Segments) Values() (map[string]string, error) {
	if len(s) == 0 {
		return nil, nil
	}
	if len(s) > board.MaxSegments {
		return nil, invalid("segments may be %d, found %d", board.MaxSegments, len(s))
	}
	values := make(map[string]string, len(s))
	for name, value := range s {
		values[name] = ""
		if value == nil {
			continue
		}
		if err := board.CheckSegmentValue(string(*value)); err != nil {
			return nil, invalid("segments: %.70q: %v; null takes a member out", name, err)
		}
		values[name] = string(*value)
	}
	return values, nil
}

// Batch is the events of one request or message.
type Batch struct {
	Events []board.Event
	// IsArray tells an array from a single event.
	IsArray bool
}

// Decode reads one event or an array of them, and refuses whatever is wrong regardless of the boards' rules. Unless
// pathBoard is empty, it is the board of all the events.
func Decode(data []byte, pathBoard string) (Batch, error) {
	d := decoder{pathBoard: pathBoard}
	// Every event is an object. Growing the list instead would allocate several times its size.
	d.batch.Events = make([]board.Event, 0, min(bytes.Count(data, []byte("{")), MaxEvents))
	if err := strictjson.Unmarshal(data, &d); err != nil {
		return Batch{}, err
	}
	if d.firstFault != nil {
		return Batch{}, d.firstFault
	}
	return d.batch, nil
}

type decoder struct {
	pathBoard string
	batch     Batch
	// next is reused for each event.
	next Event
	// risen has, for each source, the indexes of the events at which its seq rose.
	risen map[string][]int
	// firstFault is kept until the end, as malformed JSON further on is the greater fault.
	firstFault error
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (d *decoder) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	d.batch.IsArray = dec.PeekKind() == '['
	if !d.batch.IsArray {
		return d.readEvent(dec)
	}
	return strictjson.ReadArray(dec, MaxEvents, "events", func() error { return d.readEvent(dec) })
}

func (d *decoder) readEvent(dec *jsontext.Decoder) error {
	d.next = Event{}
	if err := json.UnmarshalDecode(dec, &d.next); err != nil || d.firstFault != nil {
		return err
	}
	index := len(d.batch.Events)
	fault := d.next.check(d.pathBoard)
	if fault == nil {
		d.batch.Events = append(d.batch.Events, d.next.domain(d.pathBoard))
		d.batch.Events[index].Segments, fault = d.next.Segments.Values()
	}
	if fault == nil {
		fault = d.checkOrder(index)
	}
	if fault != nil && d.batch.IsArray {
		fault = fmt.Errorf("index %d: %w", index, fault)
	}
	d.firstFault = fault
	return nil
}

// checkOrder refuses a seq that does not rise within an array, unless it repeats an event. Each shard keeps its own
// highest seq, so such an event would count or not by where its member happens to lie.
func (d *decoder) checkOrder(index int) error {
	events := d.batch.Events
	event := &events[index]
	if event.Source == "" || !d.batch.IsArray {
		return nil
	}
	if d.risen == nil {
		d.risen = map[string][]int{}
	}
	risen := d.risen[event.Source]
	at, found := slices.BinarySearchFunc(risen, event.Seq, func(i int, seq uint64) int {
		return cmp.Compare(events[i].Seq, seq)
	})
	if at == len(risen) {
		d.risen[event.Source] = append(risen, index)
		return nil
	}
	if earlier := &events[risen[at]]; !found || earlier.Member != event.Member || earlier.Board != event.Board {
		highest := events[risen[len(risen)-1]].Seq
		return invalid("seq must rise within source %q, and %d follows %d", event.Source, event.Seq, highest)
	}
	return nil
}

func (e *Event) check(pathBoard string) error {
	if pathBoard == "" {
		if err := board.CheckName(e.Board); err != nil {
			return fmt.Errorf("board: %w", err)
		}
	} else if e.Board != "" && e.Board != pathBoard {
		return invalid("board is %.130q, and the path says %q; use /v1/scores for several boards", e.Board, pathBoard)
	}
	if err := board.CheckMember(string(e.Member)); err != nil {
		return err
	}
	operations := 0
	for _, isGiven := range [...]bool{e.Add.IsSet(), e.Set.IsSet(), e.Best.IsSet(), e.Action != ""} {
		if isGiven {
			operations++
		}
	}
	switch {
	case operations != 1:
		return invalid("an event needs exactly one of add, set, best and action")
	case e.Undo && (e.Action == "" || e.User == "" || e.Count != nil):
		return invalid("undo goes with action and user, and without count")
	case e.IfNewer && !e.Set.IsSet():
		return invalid("ifNewer goes with set")
	case e.Action == "" && (e.Count != nil || len(e.Tags) > 0):
		return invalid("count and tags go with action")
	case e.Count != nil && (*e.Count < 1 || *e.Count > maxCount):
		return invalid("count must be 1 to %d, found %d", maxCount, *e.Count)
	case len(e.Tags) > maxTags || slices.ContainsFunc(e.Tags, func(tag string) bool { return len(tag) > MaxTagBytes }):
		return invalid("an event may have %d tags of %d bytes", maxTags, MaxTagBytes)
	case len(e.Action) > MaxLabelBytes || len(e.User) > MaxLabelBytes:
		return invalid("action and user may have %d bytes, found %d", MaxLabelBytes, max(len(e.Action), len(e.User)))
	case len(e.ID) > MaxLabelBytes || len(e.Source) > MaxLabelBytes:
		return invalid("id and source may have %d bytes, found %d", MaxLabelBytes, max(len(e.ID), len(e.Source)))
	case (e.Source == "") != (e.Seq == nil):
		return invalid("source and seq go together")
	case e.Source != "" && e.ID != "":
		return invalid("give either id, or source and seq")
	case len(e.Meta) > board.MaxMetaBytes:
		return invalid("meta has %d bytes, and the limit is %d", len(e.Meta), board.MaxMetaBytes)
	}
	return nil
}

// domain converts an event that has passed check.
func (e *Event) domain(pathBoard string) board.Event {
	event := board.Event{
		Board:   cmp.Or(pathBoard, e.Board),
		Member:  string(e.Member),
		IfNewer: e.IfNewer,
		Undo:    e.Undo,
		Action:  string(e.Action),
		Tags:    e.Tags,
		User:    string(e.User),
		ID:      string(e.ID),
		Source:  e.Source,
		At:      (*int64)(e.At),
		Meta:    e.Meta,
	}
	var given amount
	switch {
	case e.Add.IsSet():
		event.Op = board.OpAdd
		given = e.Add
	case e.Set.IsSet():
		event.Op = board.OpSet
		given = e.Set
	case e.Best.IsSet():
		event.Op = board.OpBest
		given = e.Best
	default:
		event.Op = board.OpAction
	}
	event.Amount = string(given.Number)
	event.Row = given.Row
	if e.Count != nil {
		event.Count = uint32(*e.Count)
	}
	if e.Seq != nil {
		event.Seq = *e.Seq
	}
	return event
}

func invalid(format string, args ...any) error {
	return problem.New(problem.InvalidRequest, format, args...)
}
