package shard

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// region is the in-memory core with its journals, and nothing else.
type region struct {
	t       testing.TB
	shards  []*State
	journal [][][]byte // by shard
	now     time.Time
	idLimit int
	catalog *catalog.Catalog
	random  *rand.Rand
}

// regionsMade gives the regions of one test different ids.
var regionsMade atomic.Int64

func newRegion(t testing.TB, shards int) *region {
	r := &region{t: t, journal: make([][][]byte, shards), now: time.Unix(1_800_000_000, 0), idLimit: math.MaxInt}
	r.catalog = catalog.New()
	r.random = rand.New(rand.NewPCG(uint64(regionsMade.Add(1)), 0))
	for range shards {
		r.shards = append(r.shards, New())
	}
	return r
}

// write decides the events as one batch per shard, and applies them.
func (r *region) write(def *board.Definition, events ...*stored.Event) []*stored.Record {
	drafts := map[int]*Draft{}
	records := []*stored.Record{}
	for _, e := range events {
		at := board.ShardOf(e.Member, len(r.shards))
		if drafts[at] == nil {
			drafts[at] = r.shards[at].Draft(r.now, r.idLimit)
			drafts[at].Expire()
		}
		r.now = r.now.Add(time.Nanosecond)
		e.Arrival = r.now.UnixNano()
		if e.Op == stored.Op_OP_HIDE || e.Op == stored.Op_OP_UNHIDE {
			records = append(records, drafts[at].Decide(nil, e))
		} else {
			e.Board = def.Incarnation
			records = append(records, drafts[at].Decide(def, e))
		}
	}
	for at, d := range drafts {
		d.Age(math.MaxInt)
		r.commit(at, d.Batch())
	}
	return records
}

func (r *region) commit(at int, batch *stored.Batch) {
	r.journal[at] = append(r.journal[at], stored.Marshal(batch))
	for step := range Steps(batch, 3) {
		must(r.t, r.shards[at].ApplyStep(step, Observers{}))
	}
}

// pass moves the clock and ticks the shards that are due.
func (r *region) pass(d time.Duration) {
	r.now = r.now.Add(d)
	for at, s := range r.shards {
		for s.Due(r.idLimit) <= r.now.UnixNano() {
			draft := s.Draft(r.now, r.idLimit)
			draft.Expire()
			draft.Age(math.MaxInt)
			r.commit(at, draft.Batch())
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, s *State) [][]byte { return sectionsOf(t, s.Save) }

func sectionsOf(t testing.TB, save func(write func([]byte) error) error) (sections [][]byte) {
	must(t, save(func(section []byte) error {
		if len(section) > 1<<20-1024 {
			t.Errorf("a section has %d bytes", len(section))
		}
		sections = append(sections, slices.Clone(section))
		return nil
	}))
	return sections
}

// restart checks that replay and a checkpoint both give the same state, and goes on from the checkpoint.
func (r *region) restart() {
	boards := catalog.New()
	must(r.t, r.catalog.Save(boards.Load))
	r.catalog = boards
	for at, s := range r.shards {
		replayed := New()
		loaded := New()
		want := save(r.t, s)
		for _, message := range r.journal[at] {
			must(r.t, replayed.Replay(message))
		}
		for _, section := range want {
			must(r.t, loaded.Load(section))
		}
		for how, got := range map[string]*State{"replay": replayed, "a checkpoint": loaded} {
			if !slices.EqualFunc(save(r.t, got), want, bytes.Equal) || got.Boards.Entries() != s.Boards.Entries() {
				r.t.Fatalf("shard %d differs after %s", at, how)
			}
		}
		r.shards[at] = loaded
	}
}

func (r *region) change(request catalog.Request) catalog.Result {
	r.now = r.now.Add(time.Nanosecond)
	edit := r.catalog.Edit(r.now.UnixNano(), r.random)
	result := edit.Decide(request, "")
	r.catalog = edit.Catalog
	for _, old := range edit.Outdated {
		for at, s := range r.shards {
			if s.Boards.Holds(old.Incarnation) {
				r.decide(at, func(d *Draft) {
					if def, gone := r.catalog.Current(old); gone != nil {
						d.Drop(old.Incarnation)
					} else {
						d.Use(def)
					}
				})
			}
		}
	}
	return result
}

func (r *region) decide(at int, fill func(*Draft)) {
	d := r.shards[at].Draft(r.now, r.idLimit)
	fill(d)
	if d.Batch() != nil {
		r.commit(at, d.Batch())
	}
}

func (r *region) define(rules *board.Definition) *board.Definition {
	result := r.change(catalog.Define{Rules: rules})
	must(r.t, result.Err)
	return result.Definition
}

func (r *region) remove(name string) {
	must(r.t, r.change(catalog.Delete{Name: name}).Err)
}

// entries returns a table as readers see it.
func (r *region) entries(table board.Table) (entries []board.Entry) {
	var indexes ranking.Group
	for _, s := range r.shards {
		if index := s.Boards.Index(table); index != nil {
			indexes = append(indexes, index)
		}
	}
	order := table.Def.Order()
	for item := range indexes.From(0) {
		entries = append(entries, EntryOf(order, item, string(item.Member)))
	}
	return entries
}
