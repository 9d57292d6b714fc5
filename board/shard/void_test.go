package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

func (r *region) trail(member string, from board.Place, take func(board.Place, *stored.Record) error) {
	for sequence, message := range r.journal[board.ShardOf(member, len(r.shards))] {
		must(r.t, stored.AuditedRecords(message, member, func(index int, record *stored.Record) error {
			if at := board.PlaceOf(uint64(sequence+1), index); at >= from {
				return take(at, record)
			}
			return nil
		}))
	}
}

func (r *region) void(def *board.Definition, member, id string) (record *stored.Record) {
	u := NewUndoing(def)
	r.trail(member, 0, func(at board.Place, record *stored.Record) error {
		u.Find(at, record, record.Event.Id == id)
		return nil
	})
	if !u.NoEffect() {
		r.trail(member, u.Start(), u.Replay)
	}
	r.decide(board.ShardOf(member, len(r.shards)), func(d *Draft) {
		var err error
		record, err = d.Void(def, u, "")
		must(r.t, err)
	})
	return record
}

func TestAVoidLeavesWhatTheOtherEventsGive(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 5))
		r := newRegion(t, 1)
		def := r.define(&board.Definition{Name: "b", Ascending: seed&1 != 0})
		var sent []*stored.Event
		voided := map[string]bool{}
		for i := range 60 {
			if len(sent) > 0 && random.IntN(3) == 0 {
				if e := sent[random.IntN(len(sent))]; e.Id != "" {
					if record := r.void(
						def, e.Member, e.Id,
					); (record.Outcome == stored.Outcome_OUTCOME_UNCHANGED) != voided[e.Id] {
						t.Fatalf("seed %d: voiding %s gives %v", seed, e.Id, record)
					}
					voided[e.Id] = true
				}
			} else {
				e := &stored.Event{
					Member:  []string{"a", "ab"}[random.IntN(2)],
					Op:      stored.Op(1 + random.IntN(3)),
					Operand: random.Int64N(7) - 3,
					Id:      fmt.Sprint(i),
				}
				if random.IntN(3) == 0 {
					e.Meta = fmt.Appendf(nil, `{"n":%d}`, random.IntN(4))
				}
				if random.IntN(3) == 0 {
					e.At = new(1 + random.Int64N(3))
				}
				if random.IntN(15) == 0 {
					e.Op = stored.Op_OP_DELETE
					e.Id = ""
					e.Meta = nil
				}
				r.write(def, e)
				sent = append(sent, e)
			}
			model := newNaive(def)
			for _, e := range sent {
				if !voided[e.Id] {
					model.take(e)
				}
			}
			if got, want := r.entries(board.Table{Def: def}), model.sorted(); !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d: the board is %v, want %v", seed, i, got, want)
			}
		}
		r.restart()
	}
}

func TestAReplacementShowsAtOnceThoughShardsMakeItOneByOne(t *testing.T) {
	r := newRegion(t, 4)
	old := r.define(&board.Definition{Name: "b"})
	staged := r.define(&board.Definition{Name: "staged"})
	for i := range 12 {
		r.write(old, &stored.Event{Member: fmt.Sprint("old", i%3), Op: stored.Op_OP_SET})
		r.write(staged, &stored.Event{Member: fmt.Sprint("new", i), Op: stored.Op_OP_SET})
	}
	want := r.entries(board.Table{Def: staged})
	edit := r.catalog.Edit(0, r.random)
	def := edit.Decide(catalog.Replace{Name: "b", With: "staged"}, "").Definition
	for shard := range r.shards {
		if got := r.entries(board.Table{Def: def}); !slices.Equal(got, want) ||
			(r.shards[0].Boards.CheckReadable(old) != nil) != (shard > 0) {
			t.Fatalf("after %d shards the board is %v", shard, got)
		}
		r.decide(shard, func(d *Draft) { d.Ready(def) })
		r.restart()
	}
	if got := r.entries(board.Table{Def: def}); !slices.Equal(got, want) {
		t.Errorf("the board is %v", got)
	}
}
