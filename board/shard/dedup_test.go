package shard

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

func unusable(e *stored.Event, code problem.Code) *stored.Event {
	e.Unusable = stored.RefusalOf(problem.New(code, "planted"))
	return e
}

func TestARefusedSeqIsDecidedAfreshAndCountsOnce(t *testing.T) {
	r := newRegion(t, 1)
	refused := func() *stored.Event { return unusable(withSeq(2), problem.ExcessDigits) }
	r.expect("applied excess_digits applied", withSeq(1), refused(), withSeq(3))
	r.restart()
	r.expect("duplicate excess_digits duplicate", withSeq(1), refused(), withSeq(3))
	r.expect("applied duplicate", withSeq(2), withSeq(2))
	r.restart()
	r.expect("excess_digits duplicate duplicate", refused(), withSeq(2), withSeq(3))
	r.expectAna(plain, 3, "")
}

func TestARefusalThatCannotBeRememberedHoldsItsSenderUp(t *testing.T) {
	r := newRegion(t, 1)
	r.idLimit = 1
	r.expect("applied ids_full", withID("a"), unusable(withSeq(1), problem.ExcessDigits))
}

func TestEachSeqCountsOnceWhateverIsRefusedAndSentAgain(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 9))
		r := newRegion(t, 1)
		taken := map[uint64]bool{}
		next := uint64(0)
		for step := range 200 {
			seq := random.Uint64N(next + 1)
			if random.IntN(2) == 0 {
				seq = next
			}
			next = max(next, seq+1)
			e := withSeq(seq)
			want := "applied"
			if taken[seq] {
				want = "duplicate"
			}
			if random.IntN(3) == 0 {
				e = unusable(e, problem.ExcessDigits)
				want = "excess_digits"
			}
			taken[seq] = taken[seq] || want == "applied"
			r.expect(want, e)
			if step%50 == 0 {
				r.restart()
			}
			if t.Failed() {
				t.Fatalf("seed %d, step %d, seq %d", seed, step, seq)
			}
		}
	}
}

func TestAnEventThatWasTakenIsADuplicateThoughItWouldBeRefusedNow(t *testing.T) {
	r := newRegion(t, 1)
	r.expect("applied applied", withID("a"), withSeq(1))
	r.expect("duplicate future_time", unusable(withID("a"), problem.FutureTime),
		unusable(withID("b"), problem.FutureTime))
	var got []string
	r.decide(0, func(d *Draft) {
		for _, e := range []*stored.Event{withID("a"), withID("b"), withSeq(1), withSeq(2)} {
			e.Board = plain.Incarnation
			e.Arrival = r.now.UnixNano()
			record := d.TurnAway(plain, e, problem.New(problem.RateLimited, "planted"))
			got = append(got, fmt.Sprint(record.Refusal.GetCode(), record.After.GetScore()))
		}
	})
	if want := "[2 rate_limited0 2 rate_limited0]"; fmt.Sprint(got) != want {
		t.Errorf("the answers are %v, want %s", got, want)
	}
	r.expect("applied applied", withSeq(3), withSeq(2))
}

func TestIDsFullSaysWhenThereWillBeRoom(t *testing.T) {
	r := newRegion(t, 1)
	r.idLimit = 1
	r.expect("applied", withID("a"))
	r.pass(4 * time.Minute)
	wait := r.write(plain, withID("b"))[0].Refusal.Problem().RetryAfter
	r.pass(wait - time.Second)
	r.expect("ids_full", withID("b"))
	r.pass(time.Second)
	r.expect("applied", withID("b"))
}
