package catalog

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/stored"
)

// region is a catalog with a clock.
type region struct {
	t       *testing.T
	catalog *Catalog
	now     time.Time
	random  *rand.Rand
}

// regionsMade gives the regions of one test different ids.
var regionsMade atomic.Uint64

func newRegion(t *testing.T) *region {
	random := rand.New(rand.NewPCG(regionsMade.Add(1), 0))
	return &region{t: t, catalog: New(), now: time.Unix(1_800_000_000, 0), random: random}
}

func (r *region) change(request Request) Result {
	r.now = r.now.Add(time.Nanosecond)
	edit := r.catalog.Edit(r.now.UnixNano(), r.random)
	result := edit.Decide(request, "")
	r.catalog = edit.Catalog
	return result
}

func (r *region) mustChange(request Request) *board.Definition {
	result := r.change(request)
	if result.Err != nil {
		r.t.Fatal(result.Err)
	}
	return result.Definition
}

func (r *region) define(rules *board.Definition) *board.Definition {
	return r.mustChange(Define{Rules: rules})
}
func (r *region) remove(name string) { r.mustChange(Delete{Name: name}) }

// restart goes on from a checkpoint.
func (r *region) restart() {
	loaded := New()
	if err := r.catalog.Save(loaded.Load); err != nil {
		r.t.Fatal(err)
	}
	r.catalog = loaded
}

// adopt takes another region's catalog in, a few changes at a time.
func (r *region) adopt(from *region) {
	for after := uint64(0); after < from.catalog.Revision(); {
		var changes []*stored.CatalogChange
		changes, after = from.catalog.Globals().Changes(after, 1)
		for _, change := range changes {
			var request Request = AdoptTombstone{Tombstone: change.GetTombstone().Domain()}
			if def := change.GetDefined(); def != nil {
				request = Adopt{Board: def.Domain()}
			}
			r.mustChange(request)
		}
	}
}

func TestCatalogSurvivesACheckpoint(t *testing.T) {
	r := newRegion(t)
	ensure := func(name string) Result {
		return r.change(Ensure{Name: name})
	}
	kept := ensure("kept").Definition
	gone := ensure("gone").Definition
	r.remove("gone")
	r.define(&board.Definition{Name: "kept", Decimals: board.DefaultDecimals, Min: new(int64(0))})

	r.restart()
	loaded := r.catalog
	if d := loaded.Get(board.KindBoard, "kept"); d.Incarnation != kept.Incarnation || d.Version != 2 || d.Min == nil ||
		loaded.Revision() != 4 {
		t.Errorf("loaded %v at revision %d", d, loaded.Revision())
	}
	if ensure("gone").Err == nil {
		t.Error("a first write can create a deleted board")
	}
	if _, refusal := loaded.Current(gone); refusal == nil {
		t.Error("a deleted incarnation is current")
	}
	if _, refusal := New().Current(gone); refusal != nil {
		t.Error("a catalog that is behind takes a new board for a deleted one")
	}
}

func TestADeletionReachesOnlyTheBoardsThatWereMergedWithIt(t *testing.T) {
	eu := newRegion(t)
	us := newRegion(t)
	cn := newRegion(t)
	rules := &board.Definition{Name: "b", Global: board.MergeSum}
	eu.define(rules)
	us.adopt(eu)
	met := us.catalog.Get(board.KindBoard, "b")
	unmet := cn.define(rules)

	eu.remove("b")
	eu.adopt(us)
	if eu.catalog.Get(board.KindBoard, "b") != nil {
		t.Error("a region that had not heard of the deletion brought the board back")
	}
	eu.define(rules)
	us.adopt(eu)
	cn.adopt(eu)
	if again := us.catalog.Get(board.KindBoard, "b"); again == nil || again.Incarnation == met.Incarnation {
		t.Errorf("deleted and defined again, the board is %v", again)
	}
	if kept := cn.catalog.Get(board.KindBoard, "b"); kept.Incarnation != unmet.Incarnation ||
		eu.catalog.Globals().Counterpart(kept) == nil {
		t.Errorf("a board that the deletion had not met is %v", kept)
	}
}

func TestTheLaterRulesWinAndOthersAreDisputed(t *testing.T) {
	eu := newRegion(t)
	us := newRegion(t)
	us.now = us.now.Add(time.Second)
	eu.define(&board.Definition{Name: "b", Global: board.MergeSum, Min: new(int64(1))})
	us.define(&board.Definition{Name: "b", Global: board.MergeSum, Min: new(int64(2))})
	eu.define(&board.Definition{Name: "laps", Global: board.MergeBest, Ascending: true})
	us.define(&board.Definition{Name: "laps", Global: board.MergeBest})
	eu.adopt(us)
	us.adopt(eu)
	settled := eu.catalog.Revision() + us.catalog.Revision()
	eu.adopt(us)
	us.adopt(eu)
	if *eu.catalog.Get(board.KindBoard, "b").Min != 2 || *us.catalog.Get(board.KindBoard, "b").Min != 2 ||
		eu.catalog.Revision()+us.catalog.Revision() != settled {
		t.Errorf("the boards are %v and %v, or still changing", eu.catalog.Get(board.KindBoard, "b"),
			us.catalog.Get(board.KindBoard, "b"))
	}
	if theirs := us.catalog.Get(board.KindBoard, "laps"); eu.catalog.Globals().Counterpart(theirs) != nil ||
		eu.catalog.Globals().Conflict(theirs, "eu", "us") == "" {
		t.Error("boards of different orders are merged")
	}
}

func TestClosingMorePeriodsThanAreRemembered(t *testing.T) {
	for _, every := range []board.Every{board.EveryManual, board.EveryDay} {
		r := newRegion(t)
		def := r.define(&board.Definition{Name: "b", Periods: &board.Reset{Every: every}})
		first := calendar.Of(def).First()
		for period := first; period < first+maxCuts+5; period++ {
			result := r.change(ClosePeriod{Name: "b", Period: period})
			if result.Err != nil {
				t.Fatal(result.Err)
			}
			r.change(
				UpdatePeriods{Status: board.NewPeriodStatus(def.Incarnation, false, board.ScopeStatus{Final: period})})
			r.now = r.now.Add(time.Second)
			if calendar.Of(result.Definition).Current(r.now.UnixNano()) != period+1 {
				t.Fatalf("%v: after closing %d it is %d", every, period,
					calendar.Of(result.Definition).Current(r.now.UnixNano()))
			}
		}
	}
}
