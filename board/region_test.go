package board

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// region is the in-memory core with its journals, and nothing else.
type region struct {
	t       *testing.T
	shards  []*State
	journal [][][]byte // by shard
	now     time.Time
	idLimit int
	catalog *Catalog
	random  *rand.ChaCha8
}

// regionsMade gives the regions of one test different ids.
var regionsMade atomic.Int64

func newRegion(t *testing.T, shards int) *region {
	r := &region{t: t, journal: make([][][]byte, shards), now: time.Unix(1_800_000_000, 0), idLimit: math.MaxInt}
	r.catalog, r.random = NewCatalog(), rand.NewChaCha8([32]byte{byte(regionsMade.Add(1))})
	for range shards {
		r.shards = append(r.shards, NewState())
	}
	return r
}

// write decides the events as one batch per shard, and applies them.
func (r *region) write(def *Definition, events ...*stored.Event) []*stored.Record {
	drafts, records := map[int]*Draft{}, []*stored.Record{}
	for _, e := range events {
		at := ShardOf(e.Member, len(r.shards))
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
	r.journal[at] = append(r.journal[at], encode(batch))
	for step := range Steps(batch, 3) {
		must(r.t, r.shards[at].Apply(step, nil))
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, s *State) (sections [][]byte) {
	must(t, s.Save(func(section []byte) error {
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
	catalog := NewCatalog()
	must(r.t, r.catalog.Save(catalog.Load))
	r.catalog = catalog
	for at, s := range r.shards {
		replayed, loaded, want := NewState(), NewState(), save(r.t, s)
		for _, message := range r.journal[at] {
			must(r.t, replayed.Replay(message))
		}
		for _, section := range want {
			must(r.t, loaded.Load(section))
		}
		for how, got := range map[string]*State{"replay": replayed, "a checkpoint": loaded} {
			if !slices.EqualFunc(save(r.t, got), want, bytes.Equal) || got.Entries() != s.Entries() {
				r.t.Fatalf("shard %d differs after %s", at, how)
			}
		}
		r.shards[at] = loaded
	}
}

func (r *region) change(request *wire.CatalogRequest) *wire.CatalogResult {
	r.now = r.now.Add(time.Nanosecond)
	edit := r.catalog.Edit(r.now.UnixNano(), r.random)
	result := edit.Decide(request, "")
	r.catalog = edit.Catalog
	for _, old := range edit.Outdated {
		for at, s := range r.shards {
			if s.Holds(old.Incarnation) {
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
	if fill(d); d.Batch() != nil {
		r.commit(at, d.Batch())
	}
}

func (r *region) define(rules *Definition) *Definition {
	result := r.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Define{Define: rules}})
	must(r.t, result.Refusal.Err())
	return result.Definition
}

func (r *region) remove(name string) {
	must(r.t, r.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Delete{Delete: name}}).Refusal.Err())
}

func (r *region) entries(t Table) []Entry {
	return NewReader(t, r.shards).Page(0, math.MaxInt32).Entries
}
