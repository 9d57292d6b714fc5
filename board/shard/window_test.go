package shard

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/internal/stored"
)

func lastHour(steps ...board.Step) *board.Definition {
	return &board.Definition{
		Name: "b",
		Window: &board.Window{
			Bucket: int64(time.Minute),
			Steps:  append([]board.Step{{UpTo: int64(time.Hour), Weight: board.UnitWeight}}, steps...),
		},
	}
}

func TestPointsLeaveWithoutAWrite(t *testing.T) {
	r := newRegion(t, 1)
	r.now = time.Date(2026, 3, 1, 23, 50, 0, 0, time.UTC)
	def := r.define(lastHour())
	for range 10 {
		r.write(def, &stored.Event{Member: "term", Op: stored.Op_OP_ADD, Operand: 1})
	}
	r.pass(20 * time.Minute)
	if r.entries(board.Table{Def: def})[0].Score != 10 {
		t.Errorf("at 00:10 the board is %v", r.entries(board.Table{Def: def}))
	}
	r.pass(41 * time.Minute)
	if r.shards[0].Boards.Entries() != 0 || len(r.shards[0].Boards.get(def.Incarnation).extras.tables) != 0 ||
		r.shards[0].Due(r.idLimit) != board.Never {
		t.Errorf("at 00:51 the shard holds %d entries, or has a timer", r.shards[0].Boards.Entries())
	}
}

// The model sums every live event afresh, in exact fractions.
func TestAWindowNeverDrifts(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 6))
		r := newRegion(t, 2)
		rules := lastHour(board.Step{UpTo: int64(2 * time.Hour), Weight: 333_333},
			board.Step{UpTo: int64(seed%2) * int64(3*time.Hour), Weight: 2_500_000})
		def := r.define(rules)
		var live []*stored.Event
		for i := range 500 {
			member := fmt.Sprint("m", random.IntN(6))
			switch roll := random.IntN(40); {
			case roll == 0:
				r.write(def, &stored.Event{Member: member, Op: stored.Op_OP_DELETE})
				live = slices.DeleteFunc(live, func(e *stored.Event) bool { return e.Member == member })
			case roll < 4 && len(live) > 0:
				at := random.IntN(len(live))
				r.void(def, live[at].Member, live[at].Id)
				live = slices.Delete(live, at, at+1)
			case roll < 16:
				r.pass(time.Duration(random.IntN(1500)) * time.Second)
			default:
				batch := make([]*stored.Event, 2)
				for j := range batch {
					at := r.now.Add(-time.Duration(random.IntN(200)) * time.Minute).UnixNano()
					batch[j] = &stored.Event{
						Member:  member,
						Op:      stored.Op_OP_ADD,
						Operand: (random.Int64N(9) - 3) << (seed / 4 * 50),
						Id:      fmt.Sprint(i, j),
						At:      &at,
					}
				}
				r.write(def, batch...)
				live = append(live, batch...)
			}
			want := map[string]int64{}
			got := map[string]int64{}
			sums := map[string]*big.Int{}
			for _, e := range live {
				age := r.now.UnixNano() - (*e.At/def.Window.Bucket*def.Window.Bucket + def.Window.Bucket/2)
				if at := slices.IndexFunc(
					def.Window.Steps, func(s board.Step) bool { return s.UpTo == 0 || age < s.UpTo },
				); at >= 0 {
					sums[e.Member] = cmp.Or(sums[e.Member], big.NewInt(board.UnitWeight/2))
					sums[e.Member].Add(sums[e.Member],
						new(big.Int).Mul(big.NewInt(e.Operand), big.NewInt(def.Window.Steps[at].Weight)))
					want[e.Member] = new(big.Int).Div(sums[e.Member], big.NewInt(board.UnitWeight)).Int64()
				}
			}
			for _, e := range r.entries(board.Table{Def: def}) {
				got[e.Member] = e.Score
			}
			if !maps.Equal(got, want) {
				t.Fatalf("seed %d, step %d: the board is %v, want %v", seed, i, got, want)
			}
			if i%400 == 200 {
				r.restart()
			}
		}
	}
}

func TestOnceLastsAsLongAsItsPoints(t *testing.T) {
	r := newRegion(t, 1)
	rules := lastHour()
	rules.Actions = []board.Factor{{Name: "LIKE", Value: 2, Once: true}}
	def := r.define(rules)
	likes := func(want int64, ids ...string) {
		t.Helper()
		var events []*stored.Event
		for _, id := range ids {
			events = append(
				events,
				&stored.Event{
					Member: "post",
					Op:     stored.Op_OP_ACTION,
					Action: "LIKE",
					User:   board.HashUser(def, id[:1]),
					Id:     id,
				},
			)
		}
		r.write(def, events...)
		if r.entries(board.Table{Def: def})[0].Score != want {
			t.Errorf("after %v the board is %v, want %d", ids, r.entries(board.Table{Def: def}), want)
		}
	}
	likes(4, "a1", "a2", "b1")
	r.restart()
	r.pass(30 * time.Minute)
	likes(4, "a3")
	r.void(def, "post", "b1")
	likes(4, "b2")
	r.pass(32 * time.Minute)
	likes(4, "a4", "b3")
	r.pass(2 * time.Hour)
	if r.shards[0].Boards.Entries() != 0 {
		t.Errorf("%d entries are left", r.shards[0].Boards.Entries())
	}
}

func (r *region) visit(def *board.Definition, users []string) {
	for shard, runs := range counter.Deal(def, users, len(r.shards)) {
		r.decide(shard, func(d *Draft) {
			for _, visits := range runs {
				d.Decide(
					def,
					&stored.Event{
						Board:   def.Incarnation,
						Op:      stored.Op_OP_VISIT,
						Arrival: r.now.UnixNano(),
						Visits:  stored.VisitsOf(visits),
					},
				)
			}
		})
	}
}

func (r *region) count(def *board.Definition) float64 {
	var census counter.Census
	for _, s := range r.shards {
		s.Boards.CountUsers(def, r.now.UnixNano(), board.Visits{}, &census)
	}
	return float64(census.Count())
}

func usersFrom(first, n int, format string) (users []string) {
	for i := range n {
		users = append(users, fmt.Sprintf(format, first+i))
	}
	return users
}

func TestAHyperLogLogIsWithinOnePercentAtAnyShardCount(t *testing.T) {
	const trials = 24
	for n, shards := range map[int]int{300: 16, 20_000: 1024, 45_000: 7} {
		var squares float64
		users := usersFrom(0, n, "u%d")
		for trial := range uint64(trials) {
			r := newRegion(t, shards)
			def := &board.Definition{Incarnation: 1 + 2*trial, Version: 1, Counter: new(board.Counter)}
			r.visit(def, users)
			squares += math.Pow(r.count(def)/float64(n)-1, 2)
		}
		if rms := math.Sqrt(squares / trials); rms >= 0.01 {
			t.Errorf("%d users on %d shards: the RMS error is %.2f%%", n, shards, 100*rms)
		}
	}
}

func TestCountersSlide(t *testing.T) {
	hour := int64(time.Hour)
	for _, rules := range []*board.Counter{
		{Span: hour}, {Exact: true, Span: hour}, {Online: true, Exact: true, Span: hour},
	} {
		r := newRegion(t, 4)
		def := &board.Definition{Incarnation: 1, Version: 1, Counter: rules}
		both := func(first int) []string {
			return slices.Concat(usersFrom(first, 1000, "%d0"), usersFrom(first, 1000, "0%d0"))
		}
		counts := func(after time.Duration, want float64) {
			t.Helper()
			r.pass(after)
			if rules.Exact && r.count(def) != want || math.Abs(r.count(def)-want) > want/50 {
				t.Errorf("%v counts %v, want %v", rules, r.count(def), want)
			}
			r.restart()
		}
		r.visit(def, both(1))
		counts(30*time.Minute, 2000)
		r.visit(def, both(501))
		counts(29*time.Minute, 3000)
		if s := r.shards[3]; s.Boards.Entries() == 0 && rules.Exact || !s.Boards.Holds(1) {
			t.Errorf("%v leaves a shard out", rules)
		}
		counts(2*time.Minute, 2000)
		counts(31*time.Minute, 0)
		if r.shards[0].Boards.Entries() != 0 || r.shards[0].Due(r.idLimit) != board.Never {
			t.Errorf("%v holds memory when it is empty", rules)
		}
	}
}
