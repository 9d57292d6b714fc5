package ingest

import (
	"testing"

	"github.com/rungdb/rung/client"
)

func TestALongTieComesBackInReverse(t *testing.T) {
	rowOf := func(line int) outgoing {
		r := outgoing{Line: line, Event: client.Event{Member: "m"}}
		if line%3 == 0 {
			r.Event.Meta = []byte("{}")
		}
		return r
	}
	var stack rowStack
	defer stack.close()
	for _, rows := range []int{2*stackRows + 7, 3, stackRows} {
		for line := range rows {
			if err := stack.push(rowOf(line)); err != nil {
				t.Fatal(err)
			}
		}
		left := rows
		err := stack.drain(func(got outgoing) error {
			left--
			if want := rowOf(left); got.Line != want.Line || string(got.Event.Meta) != string(want.Event.Meta) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
			return nil
		})
		if err != nil || left != 0 {
			t.Fatalf("%d of %d rows did not come back: %v", left, rows, err)
		}
	}
}
