package eventjson

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

func TestFaultsAreNamedWithTheirIndex(t *testing.T) {
	for body, want := range map[string]string{
		`{"member":"a"}`: "exactly one of",
		`[{"member":"a","add":1},{"member":"a","ad":1}]`:  `index 1: unknown field "ad"`,
		`[{"member":"a","add":1},{"member":"","add":1}]`:  "index 1: a member must be",
		`[{"member":"","add":1},{"member":"a","add":1},]`: "malformed JSON",

		`[{"member":"a","add":1,"source":"s","seq":2},{"member":"b","add":1,"source":"s","seq":2}]`: "seq must rise",
	} {
		if _, err := Decode([]byte(body), "b"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", body, err, want)
		}
	}
}

func TestAnEventInheritsNothingFromTheOneBefore(t *testing.T) {
	batch, err := Decode([]byte(`[{"member":7,"action":"a","tags":["x"],"at":1800000000000,"meta":{ "a":1 }},
		{"member":"b","best":"1.50"}]`), "b")
	want := []board.Event{
		{
			Board: "b", Member: "7", Op: board.OpAction, Action: "a", Tags: []string{"x"},
			At: new(int64(18e17)), Meta: []byte(`{"a":1}`),
		},
		{Board: "b", Member: "b", Op: board.OpBest, Amount: "1.50"},
	}
	if !reflect.DeepEqual(batch.Events, want) {
		t.Errorf("the events are %+v, %v", batch.Events, err)
	}
}

// Whatever is accepted must be fit for the journal, and whatever is refused must be the sender's fault.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"board":"b","member":"ana","add":1.5,"id":7,"at":"2027-01-01T00:00:00Z","meta":{"name":"Ana"}}`,
		`[{"board":"b","member":1,"action":"like","count":2,"tags":["x"],"user":"u","source":"s","seq":0}]`,
		`[]`, `null`, `[null]`, `{"board":"b","member":"\ud800","set":1}`, `{"board":"b","member":"a","best":1e400}`,
		"{\"board\":\"b\",\"member\":\"\xff\",\"add\":1}", `{"member":"a","member":"b"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := Decode(data, "")
		if err != nil {
			if status := problem.From(err).Code.Status(); status < 400 || status > 499 {
				t.Fatalf("the refusal %v has status %d", err, status)
			}
			return
		}
		for _, event := range batch.Events {
			if err := errors.Join(board.CheckName(event.Board), board.CheckMember(event.Member)); err != nil {
				t.Fatalf("%+v was accepted: %v", event, err)
			}
			if !event.Op.HasOperand() || (event.Op == board.OpAction) != (event.Amount == "") {
				t.Fatalf("%+v was accepted", event)
			}
			if len(event.Meta) > 0 && (event.Meta[0] != '{' || len(event.Meta) > board.MaxMetaBytes) {
				t.Fatalf("the meta %q was accepted", event.Meta)
			}
			write := board.Write{Event: &event, Def: board.Default(event.Board)}
			var filled stored.Event
			filled.Fill(&write)
			if _, err := proto.Marshal(&filled); err != nil {
				t.Fatalf("%+v cannot be journaled: %v", event, err)
			}
		}
	})
}
