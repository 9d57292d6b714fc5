package service_test

import (
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/nodetest"
)

func TestAnUndoneLikeLeavesNothingNegativeAsItAgesOut(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	n.Define(&board.Definition{
		Name:    "b",
		Actions: []board.Factor{{Name: "LIKE", Value: 2, Once: true}},
		Window: &board.Window{
			Bucket: int64(time.Second),
			Steps:  []board.Step{{UpTo: int64(time.Minute), Weight: board.UnitWeight}},
		},
	})
	like := board.Event{Board: "b", Member: "post", Op: board.OpAction, Action: "LIKE", User: "fan"}
	undo := like
	undo.Undo = true
	// A second member, whose like ages out with the first of the three, shows when that has happened.
	witness := like
	witness.Member = "witness"

	n.Submit(like, witness)
	n.Time.Advance(20 * time.Second)
	n.Submit(undo)
	n.Time.Advance(20 * time.Second)
	n.Submit(like)
	n.ExpectTop("b", "", "post=2 witness=2")
	n.Time.Advance(22 * time.Second)
	n.PassTimeUntil("the first like has aged out", func() bool { return n.Top("b", "") == "post=2" })
	n.Time.Advance(40 * time.Second)
	n.PassTimeUntil("the second like has aged out", func() bool { return n.Top("b", "") == "" })
}
