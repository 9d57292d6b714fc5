package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

func scoreEvent(op stored.Op, id string, score int64, meta string) *stored.Event {
	return &stored.Event{Member: "ana", Op: op, Id: id, Operand: score, Meta: []byte(meta)}
}

func (r *region) expectAna(def *board.Definition, score int64, meta string) {
	r.t.Helper()
	if e := r.entries(board.Table{Def: def})[0]; e.Score != score || e.Meta != meta {
		r.t.Errorf("ana has %d with meta %q, want %d with %q", e.Score, e.Meta, score, meta)
	}
}

func TestMetaBelongsToTheScoreThatStands(t *testing.T) {
	const best, set, add = stored.Op_OP_BEST, stored.Op_OP_SET, stored.Op_OP_ADD
	const r80, r900, other = `{"replay":80}`, `{"replay":900}`, `{"other":1}`
	for name, c := range map[string]struct {
		events []*stored.Event
		void   string
		score  int64
		meta   string
	}{
		"a best that loses": {
			[]*stored.Event{scoreEvent(best, "a", 900, r900), scoreEvent(best, "b", 100, other)}, "", 900, r900,
		},
		"a best that equals": {
			[]*stored.Event{scoreEvent(best, "a", 900, r900), scoreEvent(best, "b", 900, other)}, "", 900, r900,
		},
		"a best that is beaten without meta": {
			[]*stored.Event{scoreEvent(best, "a", 80, r80), scoreEvent(best, "b", 900, "")}, "", 900, "",
		},
		"the meta of an add outlasts a best": {
			[]*stored.Event{scoreEvent(add, "a", 0, other), scoreEvent(best, "b", 900, "")}, "", 900, other,
		},
		"a void of the winner": {
			[]*stored.Event{scoreEvent(best, "a", 80, r80), scoreEvent(best, "b", 99999, other)}, "b", 80, r80,
		},
		"a void that lets a loser stand": {
			[]*stored.Event{scoreEvent(best, "a", 99999, other), scoreEvent(best, "b", 900, r900)}, "a", 900, r900,
		},
		"a void of the only meta": {
			[]*stored.Event{scoreEvent(set, "a", 80, ""), scoreEvent(add, "b", 1, other)}, "b", 80, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegion(t, 1)
			r.write(plain, c.events...)
			if c.void != "" {
				r.void(plain, "ana", c.void)
			}
			r.restart()
			r.expectAna(plain, c.score, c.meta)
		})
	}
}

func TestAVoidRestoresMetaWhoseEventHasBeenTrimmed(t *testing.T) {
	r := newRegion(t, 1)
	r.write(plain, scoreEvent(stored.Op_OP_BEST, "honest", 80, `{"replay":80}`))
	r.journal[0][0] = nil
	r.write(plain, scoreEvent(stored.Op_OP_BEST, "cheat", 99999, `{"replay":"cheat"}`))
	r.void(plain, "ana", "cheat")
	r.expectAna(plain, 80, `{"replay":80}`)
}

func TestAVoidRestoresMetaInAWindow(t *testing.T) {
	r := newRegion(t, 1)
	hour := &board.Window{
		Bucket: int64(time.Minute),
		Steps:  []board.Step{{UpTo: int64(time.Hour), Weight: board.UnitWeight}},
	}
	def := r.define(&board.Definition{Name: "b", Window: hour})
	for i, id := range []string{"a", "b", "c"} {
		r.write(def, scoreEvent(stored.Op_OP_ADD, id, 1, fmt.Sprintf(`{"n":%d}`, i)))
	}
	r.void(def, "ana", "b")
	r.expectAna(def, 2, `{"n":2}`)
	r.void(def, "ana", "c")
	r.expectAna(def, 1, `{"n":0}`)
	r.restart()
}

// The first release journaled no MetaChange, and stored the meta of every event that it took.
func TestAVoidRestoresMetaFromRecordsWithoutAMetaChange(t *testing.T) {
	r := newRegion(t, 1)
	for i, score := range []int64{80, 99999} {
		e := scoreEvent(stored.Op_OP_BEST, fmt.Sprint(i), score, fmt.Sprintf(`{"replay":%d}`, score))
		e.Board = plain.Incarnation
		e.Arrival = r.now.UnixNano() + int64(i)
		r.decide(0, func(d *Draft) { d.Decide(plain, e).MetaChange = nil })
	}
	r.expectAna(plain, 99999, `{"replay":99999}`)
	r.void(plain, "ana", "1")
	r.expectAna(plain, 80, `{"replay":80}`)
}

func TestDatedBestEventsGiveOneResultInAnyOrder(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 12))
		def := &board.Definition{
			Name:          "b",
			Incarnation:   1,
			Version:       1,
			Ascending:     seed&1 != 0,
			EarliestFirst: seed&2 != 0,
		}
		events := make([]*stored.Event, 20)
		for i := range events {
			events[i] = &stored.Event{
				Member: fmt.Sprint("m", random.IntN(4)), Op: stored.Op_OP_BEST, Operand: random.Int64N(3),
				At: new(1 + random.Int64N(4)), Meta: []byte([]string{"", `{"n":1}`, `{"n":2}`}[random.IntN(3)]),
			}
		}
		var first []board.Entry
		for range 6 {
			random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
			r := newRegion(t, 2)
			for batch := range slices.Chunk(events, 1+random.IntN(8)) {
				r.write(def, batch...)
			}
			got := r.entries(board.Table{Def: def})
			if first == nil {
				first = got
			}
			if !slices.Equal(got, first) {
				t.Fatalf("seed %d: one order gives\n%v\nand another\n%v", seed, first, got)
			}
		}
	}
}

func TestAnEarlierEqualBestThatArrivesLaterTakesTheTie(t *testing.T) {
	r := newRegion(t, 1)
	def := &board.Definition{Name: "b", Incarnation: 1, Version: 1, EarliestFirst: true}
	best := func(member string, ago time.Duration) *stored.Event {
		return &stored.Event{Member: member, Op: stored.Op_OP_BEST, Operand: 100, At: new(r.now.Add(-ago).UnixNano())}
	}
	r.write(def, best("ana", 10*time.Second), best("bo", 20*time.Second), best("ana", 30*time.Second))
	var order []string
	for _, e := range r.entries(board.Table{Def: def}) {
		order = append(order, e.Member)
	}
	if got := strings.Join(order, " "); got != "ana bo" {
		t.Errorf("the order is %s, want ana bo", got)
	}
}
