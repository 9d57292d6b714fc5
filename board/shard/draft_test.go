package shard

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

var plain = &board.Definition{Name: "b", Incarnation: 1, Version: 1}

// expect writes one batch, and compares its outcomes or refusal codes.
func (r *region) expect(want string, events ...*stored.Event) {
	r.t.Helper()
	var got []string
	for _, record := range r.write(plain, events...) {
		got = append(got,
			cmp.Or(record.Refusal.GetCode(), strings.ToLower(strings.TrimPrefix(record.Outcome.String(), "OUTCOME_"))))
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("outcomes are %q, want %q", got, want)
	}
}

func withID(id string) *stored.Event {
	return &stored.Event{Member: "ana", Op: stored.Op_OP_ADD, Operand: 1, Id: id}
}

func withSeq(seq uint64) *stored.Event {
	return &stored.Event{Member: "ana", Op: stored.Op_OP_ADD, Operand: 1, Source: "s", Seq: seq}
}

func TestIDsAreRememberedForADay(t *testing.T) {
	r := newRegion(t, 1)
	r.expect("applied duplicate", withID("a"), withID("a"))
	r.pass(IDLifetime - time.Second)
	r.restart()
	r.expect("duplicate", withID("a"))
	r.pass(3 * time.Second)
	if n := r.shards[0].IDs.Len(); n != 0 {
		t.Errorf("%d ids are left after a day", n)
	}
	r.expect("applied", withID("a"))
	r.restart()
}

func TestFullIDBudgetDropsTheOldestButNoneThatIsYoung(t *testing.T) {
	r := newRegion(t, 1)
	r.idLimit = 3
	r.expect("applied applied", withID("a"), withID("b"))
	r.pass(5 * time.Minute)
	r.expect("applied ids_full duplicate", withID("c"), withID("d"), withID("a"))
	r.pass(6 * time.Minute)
	r.expect("applied duplicate applied ids_full", withID("d"), withID("b"), withID("a"), withID("e"))
	r.restart()
	r.expect("duplicate duplicate duplicate", withID("c"), withID("d"), withID("a"))
}

func TestManyIDsComeAndGo(t *testing.T) {
	r := newRegion(t, 1)
	for hour := range 30 {
		var events []*stored.Event
		for i := range 700 {
			events = append(events, withID(fmt.Sprint(hour, "-", i)))
		}
		r.write(plain, events...)
		r.pass(time.Hour + time.Second)
	}
	if got, want := r.shards[0].IDs.Len(), 23*700; got != want {
		t.Errorf("%d ids are remembered, want %d", got, want)
	}
	r.restart()
	r.expect("applied duplicate duplicate", withID("6-699"), withID("7-0"), withID("29-699"))
}

func TestSourcesAreRememberedForThirtyDays(t *testing.T) {
	r := newRegion(t, 1)
	r.expect("applied duplicate applied duplicate", withSeq(0), withSeq(0), withSeq(5), withSeq(4))
	r.pass(SourceLifetime)
	r.restart()
	r.expect("duplicate", withSeq(5))
	r.pass(2 * sourceSweepEvery)
	if due := r.shards[0].Due(r.idLimit); due != math.MaxInt64 {
		t.Errorf("an empty shard wants a tick at %d", due)
	}
	r.expect("applied", withSeq(1))
	r.restart()
}

func TestAHideEndsByAJournaledRecord(t *testing.T) {
	r := newRegion(t, 1)
	hide := func(d time.Duration) *stored.Event {
		return &stored.Event{Member: "ana", Op: stored.Op_OP_HIDE, Until: new(r.now.Add(d).UnixNano())}
	}
	r.expect("applied applied applied unchanged", withID(""), hide(time.Minute), hide(time.Hour), hide(time.Hour))
	for _, want := range []int{0, 1} {
		r.pass(31 * time.Minute)
		r.restart()
		if got := len(r.entries(board.Table{Def: plain})); got != want {
			t.Errorf("%d members are ranked, want %d", got, want)
		}
	}
}

func TestEveryEventIsJournaledWithItsResult(t *testing.T) {
	def := &board.Definition{Name: "b", Incarnation: 1, Version: 4, Max: new(int64(99_999))}
	best := func(score int64) *stored.Event {
		return &stored.Event{Member: "ana", Op: stored.Op_OP_BEST, Operand: score}
	}
	var got []string
	for _, r := range newRegion(t, 1).write(def, best(80), best(99_999), best(90), best(100_000)) {
		got = append(
			got, fmt.Sprint(r.Event.Operand, r.Outcome, r.Before.GetScore(), r.After.GetScore(), r.RuleVersion))
	}
	want := "80 OUTCOME_APPLIED 0 80 4, 99999 OUTCOME_APPLIED 80 99999 4, " +
		"90 OUTCOME_UNCHANGED 99999 99999 4, 100000 OUTCOME_REFUSED 99999 99999 4"
	if strings.Join(got, ", ") != want {
		t.Errorf("records are %q, want %q", got, want)
	}
}

func TestTablesAreKeptApartByPeriodAndOrigin(t *testing.T) {
	r := newRegion(t, 1)
	record := func(period int64, origin string, score int64) *stored.Record {
		return &stored.Record{
			Event: &stored.Event{
				Board:  1,
				Member: "ana",
				Op:     stored.Op_OP_SET,
			},
			Outcome: stored.Outcome_OUTCOME_APPLIED,
			After:   &stored.Standing{Score: score},
			Period:  period,
			Origin:  origin,
		}
	}
	r.commit(
		0,
		&stored.Batch{
			Definitions: [][]byte{stored.EncodeDefinition(plain)},
			Records:     []*stored.Record{record(0, "", 1), record(9, "", 2), record(0, "eu", 3)},
		},
	)
	r.restart()
	if e := r.entries(board.Table{Def: plain})[0]; e.Score != 1 || r.shards[0].Boards.Entries() != 3 {
		t.Errorf("ana has %d among %d entries, want 1 among 3", e.Score, r.shards[0].Boards.Entries())
	}
	r.commit(0, &stored.Batch{Dropped: []board.Incarnation{1}})
	if n := r.shards[0].Boards.Entries(); n != 0 {
		t.Errorf("%d entries are left of a dropped board", n)
	}
}

func TestTheLargestEventsFitAMessageAndASection(t *testing.T) {
	r := newRegion(t, 1)
	long := strings.Repeat("x", 250)
	d := r.shards[0].Draft(r.now, r.idLimit)
	for i := 0; !d.Full(); i++ {
		def := &board.Definition{Name: long[:board.MaxNameBytes], Incarnation: uint64(i%2 + 1), Version: math.MaxUint32}
		d.Decide(def, &stored.Event{
			Board:   def.Incarnation,
			Member:  fmt.Sprint(long, i),
			Op:      stored.Op_OP_SET,
			Operand: math.MinInt64,
			At:      new(int64(1)),
			Arrival: 1,
			Source:  long,
			Seq:     math.MaxUint64/2 + uint64(i),
			Meta:    make([]byte, board.MaxMetaBytes),
			KeyName: long,
			Action:  long,
		})
	}
	if size := len(stored.Marshal(d.Batch())); size > d.bytes || size > 1<<20-1024 {
		t.Errorf("a full batch has %d bytes, and was taken for %d", size, d.bytes)
	}
	r.commit(0, d.Batch())
	r.restart()
}
