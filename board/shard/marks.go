package shard

import (
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// A member's rank in the last snapshot is their mark in the table's index.

// Mark journals some members' ranks in a snapshot. It leaves out those who are no longer in the table, as an erased
// member must not be named again.
func (d *Draft) Mark(marks *stored.Marks) {
	t := d.state.Boards.get(marks.Board).find(rankedKey(marks.Period, marks.Global))
	kept := &stored.Marks{Board: marks.Board, Period: marks.Period, Global: marks.Global, Begins: marks.Begins}
	for i, member := range marks.Members {
		if item, found := t.get(member); found && item.Mark != marks.Ranks[i] {
			kept.Members = append(kept.Members, member)
			kept.Ranks = append(kept.Ranks, marks.Ranks[i])
		}
	}
	if len(kept.Members) > 0 || kept.Begins && len(t.hiddenMembers()) > 0 {
		d.batch.Marks = append(d.batch.Marks, kept)
		d.bytes += proto.Size(kept)
	}
}

func (bs *Boards) mark(marks *stored.Marks) {
	if b := bs.get(marks.Board); b != nil && marks.Global {
		b.finishRebuilds(marks.Period)
	}
	t := bs.get(marks.Board).find(rankedKey(marks.Period, marks.Global))
	if marks.Begins {
		for _, member := range t.hiddenMembers() {
			t.hidden.SetMark(member, 0)
		}
	}
	for _, index := range t.all() {
		for i, member := range marks.Members {
			index.SetMark(member, marks.Ranks[i])
		}
	}
	if t != nil {
		t.notify(ranking.First, 0)
	}
}
