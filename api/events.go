package api

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// maxLabelBytes bounds an id, a source and an action.
	maxLabelBytes = 256
	maxTags       = 16
	maxCount      = 1_000_000_000
	// importSource begins a source that is remembered per board incarnation, so that a file can
	// go into another board, or into a board that was deleted and made again.
	importSource = "import:"
)

type event struct {
	Board  string   `json:"board,omitempty" doc:"Required on /v1/scores."`
	Member label    `json:"member" doc:"1 to 256 bytes of UTF-8, compared exactly."`
	Add    decimal  `json:"add,omitempty" doc:"Add to the score. Give exactly one of add, set, best and action."`
	Set    decimal  `json:"set,omitempty" doc:"Replace the score."`
	Best   decimal  `json:"best,omitempty" doc:"Replace the score if this is better."`
	Action label    `json:"action,omitempty" doc:"Add the weight that the board gives it."`
	Count  *int     `json:"count,omitempty" doc:"How many times the action happened. The default is 1."`
	Tags   []string `json:"tags,omitempty" doc:"The action is multiplied by the board's boost of each."`
	User   label    `json:"user,omitempty" doc:"Who caused the event. It is stored as a keyed hash."`
	ID     label    `json:"id,omitempty" doc:"Makes a retry count once, for 24 hours."`
	Source string   `json:"source,omitempty" doc:"With seq, instead of id, for a sender that keeps its events in order."`
	Seq    *uint64  `json:"seq,omitempty"`
	At     *instant `json:"at,omitempty" doc:"The tie time. The default is the time of arrival."`
	Meta   object   `json:"meta,omitempty" doc:"Replaces the member's meta; at most 1 KiB."`

	// note is an action that is only recorded.
	note             string
	stopAfterRefusal bool
}

// events is the body of a write: one event or an array.
type events struct {
	list  []event
	array bool
}

func (e *events) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	if e.array = dec.PeekKind() == '['; e.array {
		e.list, err = eachElement[event](dec, maxEvents, "events")
		return err
	}
	e.list = make([]event, 1)
	return json.UnmarshalDecode(dec, &e.list[0])
}

// check refuses what is wrong whatever the boards are. pathBoard is empty on /v1/scores.
func (e *events) check(pathBoard string) error {
	var order seqOrder
	for i := range e.list {
		err := e.list[i].check(pathBoard)
		if err == nil && e.array {
			err = order.check(&e.list[i])
		}
		if err != nil && e.array {
			return fmt.Errorf("index %d: %w", i, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (e *event) check(pathBoard string) error {
	if pathBoard != "" && e.Board != "" && e.Board != pathBoard {
		return invalid("board is %.130q, and the path says %q; use /v1/scores for several boards", e.Board, pathBoard)
	}
	if pathBoard != "" {
		e.Board = pathBoard
	} else if err := board.CheckName(e.Board); err != nil {
		return fmt.Errorf("board: %w", err)
	}
	if err := board.CheckMember(string(e.Member)); err != nil {
		return err
	}
	switch _, operand := e.operation(); {
	case (operand == "") == (e.Action == "") || len(operand) != len(e.Add)+len(e.Set)+len(e.Best):
		return invalid("an event needs exactly one of add, set, best and action")
	case e.Action == "" && (e.Count != nil || len(e.Tags) > 0):
		return invalid("count and tags go with action")
	case e.Count != nil && (*e.Count < 1 || *e.Count > maxCount):
		return invalid("count must be 1 to %d, found %d", maxCount, *e.Count)
	case len(e.Tags) > maxTags || slices.ContainsFunc(e.Tags, func(tag string) bool { return len(tag) > maxFactorNameBytes }):
		return invalid("an event may have %d tags of %d bytes", maxTags, maxFactorNameBytes)
	case len(e.Action) > maxLabelBytes || len(e.User) > maxLabelBytes:
		return invalid("action and user may have %d bytes, found %d", maxLabelBytes, max(len(e.Action), len(e.User)))
	case len(e.ID) > maxLabelBytes || len(e.Source) > maxLabelBytes:
		return invalid("id and source may have %d bytes, found %d", maxLabelBytes, max(len(e.ID), len(e.Source)))
	case (e.Source == "") != (e.Seq == nil):
		return invalid("source and seq go together")
	case e.Source != "" && e.ID != "":
		return invalid("give either id, or source and seq")
	case len(e.Meta) > board.MaxMetaBytes:
		return invalid("meta has %d bytes, and the limit is %d", len(e.Meta), board.MaxMetaBytes)
	}
	return nil
}

func (e *event) operation() (stored.Op, decimal) {
	switch {
	case e.Add != "":
		return stored.Op_OP_ADD, e.Add
	case e.Set != "":
		return stored.Op_OP_SET, e.Set
	case e.Best == "" && e.Action != "":
		return stored.Op_OP_ACTION, ""
	}
	return stored.Op_OP_BEST, e.Best
}

// seqOrder refuses a seq that does not rise within a request, unless it repeats an event. Shards
// keep their marks apart, so such an event would count or not by where its member happens to lie.
type seqOrder map[string][]*event

func (o *seqOrder) check(e *event) error {
	if e.Source == "" {
		return nil
	}
	if *o == nil {
		*o = seqOrder{}
	}
	risen := (*o)[e.Source]
	at, found := slices.BinarySearchFunc(risen, *e.Seq, func(e *event, seq uint64) int { return cmp.Compare(*e.Seq, seq) })
	switch {
	case at == len(risen):
		(*o)[e.Source] = append(risen, e)
	case !found || risen[at].Member != e.Member || risen[at].Board != e.Board:
		return invalid("seq must rise within source %q, and %d follows %d", e.Source, *e.Seq, *risen[len(risen)-1].Seq)
	}
	return nil
}

// record puts a checked event in its board's terms. One that does not fit the board is marked
// unusable, so that it is journaled with its refusal.
func (e *event) record(def *board.Definition, keyName string, now time.Time) *stored.Event {
	op, operand := e.operation()
	r := &stored.Event{
		Member: string(e.Member), Op: op, At: (*int64)(e.At), Id: string(e.ID), Source: e.Source,
		Meta: e.Meta, KeyName: keyName, Action: string(e.Action) + e.note, Tags: e.Tags, StopAfterRefusal: e.stopAfterRefusal,
	}
	if e.Seq != nil {
		r.Seq = *e.Seq
	}
	if e.Count != nil {
		r.Count = uint32(*e.Count)
	}
	if e.User != "" {
		r.User = board.HashUser(def, string(e.User))
	}
	if strings.HasPrefix(e.Source, importSource) {
		r.Source += "@" + strconv.FormatUint(def.Incarnation, 36)
	}
	var err error
	if r.Operand, err = fixed.Parse(string(cmp.Or(operand, "0")), int(def.Decimals)); err == nil && r.GetAt() > now.Add(board.MaxAhead).UnixNano() {
		err = problem.New(problem.FutureTime, "the time %s is more than a minute ahead of the node's clock, %s",
			time.Unix(0, *r.At).UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	r.Unusable = stored.RefusalOf(err)
	return r
}

// withoutBoard is what a shard needs to know of an event that was refused for its board. The source
// of an import or a queue is left out: the first is known by its board, and the second keeps its refusals.
func (e *event) withoutBoard(refusal *problem.Error) *stored.Event {
	r := &stored.Event{Member: string(e.Member), Unusable: stored.RefusalOf(refusal)}
	if e.Source != "" && !e.stopAfterRefusal && !strings.HasPrefix(e.Source, importSource) {
		r.Source, r.Seq = e.Source, *e.Seq
	}
	return r
}
