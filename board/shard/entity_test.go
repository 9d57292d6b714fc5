package shard

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

func (r *region) erase(entity, member string) {
	key := binary.BigEndian.AppendUint64(make([]byte, 8), r.random.Uint64())
	erasure := stored.NewErasure(entity, member, key)
	r.decide(board.ShardOf(member, len(r.shards)), func(d *Draft) {
		must(r.t, d.Erase(Erasing{Erasure: erasure, Member: member}, nil))
		must(r.t, d.RememberErasure(erasure, true))
	})
}

func TestRetriesAndVoidsGoByTheErasuresOfTheBoardsEntity(t *testing.T) {
	r := newRegion(t, 1)
	guilds := r.define(&board.Definition{Name: "guilds", Entity: board.Entity{Name: "guild"}})
	event := func() *stored.Event {
		return &stored.Event{Board: guilds.Incarnation, Member: "42", Op: stored.Op_OP_ADD, Operand: 1, Id: "a"}
	}
	retry := func() (outcome stored.Outcome) {
		r.decide(0, func(d *Draft) {
			outcome = d.TurnAway(guilds, event(), problem.New(problem.RateLimited, "planted")).Outcome
		})
		return outcome
	}
	r.write(guilds, event())

	r.erase("", "42")
	if got := retry(); got != stored.Outcome_OUTCOME_DUPLICATE {
		t.Errorf("after player 42 was erased, guild 42's retry is %v", got)
	}
	if got := r.void(guilds, "42", "a").Outcome; got != stored.Outcome_OUTCOME_APPLIED {
		t.Errorf("after player 42 was erased, a void for guild 42 is %v", got)
	}
	r.erase("guild", "42")
	if got := retry(); got != stored.Outcome_OUTCOME_REFUSED {
		t.Errorf("after guild 42 was erased, its retry is %v", got)
	}
}

func TestAReopenedPeriodFollowsTheHidesOfItsEntity(t *testing.T) {
	r := newRegion(t, 1)
	reset := &board.Reset{Every: board.EveryLength, Length: int64(time.Hour)}
	guilds := r.define(&board.Definition{Name: "guilds", Entity: board.Entity{Name: "guild"}, Periods: reset})
	r.write(
		guilds, &stored.Event{Member: "42", Op: stored.Op_OP_ADD}, &stored.Event{Member: "43", Op: stored.Op_OP_ADD})
	period := calendar.Of(guilds).Current(r.now.UnixNano())
	r.decide(0, func(d *Draft) { d.Advance(guilds, &stored.Progress{Board: guilds.Incarnation, Sealed: period}) })
	r.write(nil, &stored.Event{Member: "42", Op: stored.Op_OP_HIDE},
		&stored.Event{Member: "43", Op: stored.Op_OP_HIDE, Entity: "guild"})
	r.decide(0, func(d *Draft) {
		d.Advance(guilds, &stored.Progress{Board: guilds.Incarnation, Sealed: period - 1, Reopens: true})
	})
	if got := r.entries(board.Table{Def: guilds, Period: period}); len(got) != 1 || got[0].Member != "42" {
		t.Errorf("the period ranks %v, want only guild 42", got)
	}
}
