package features

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// maxSearches bounds the searches of the journal under way on one node. Others wait for searchPatience.
	maxSearches    = 4
	searchPatience = 5 * time.Second
	eventsPerQuery = 5000
)

// ErrEnough ends a walk through the audit trail early.
var ErrEnough = errors.New("enough events have been read")

// Trail says which events are wanted.
type Trail struct {
	// Member is empty for everybody's.
	Member string
	// After is the zero value for the oldest.
	After history.Ref
	// Since may be given to skip most events that arrived before it, in Unix nanoseconds.
	Since int64
	// lacksOnly reads no events, and only finds out which are missing.
	lacksOnly bool
}

// Lacks says what a walk could not include.
type Lacks struct {
	// Lost is the last sequence of the present journal that is in neither it nor the database, though later ones were copied.
	Lost uint64
	// Detail is empty unless the database is down, or events were trimmed before their time and have no copy.
	Detail string
	Down   bool
}

func (r *Region) eachEvent(catalog *board.Catalog, slot int, at journal.Position, message []byte, member string, take func(history.Event) error) error {
	ref := func(index int) history.Ref {
		return history.Ref{Lineage: at.Lineage, Place: board.PlaceOf(at.Sequence, index)}
	}
	if slot == r.catalogSlot() {
		return board.Changes(message, func(index int, c *stored.CatalogChange) error {
			return take(history.Event{Ref: ref(index), Board: c.GetDefined().GetName() + c.GetDeleted(), Change: c})
		})
	}
	return board.Trail(message, member, func(index int, record *stored.Record) error {
		def := catalog.Named(record.Event.Board)
		if def == nil && record.Event.Board != 0 { // it is newer than this catalog
			if newer, _, err := r.Boards(); err == nil {
				def = newer.Named(record.Event.Board)
			}
			if def == nil {
				return nil // or was deleted too long ago to be described
			}
		}
		if def != nil {
			record.Event.Entity = def.Entity
		}
		return take(history.Event{Ref: ref(index), Board: def.GetName(), Decimals: int(def.GetDecimals()), Record: record})
	})
}

// withoutErased goes by the shard as it is now. It also gives each event the entity that its board
// has now, as that may have been set after the event was copied to the history database.
func (r *Region) withoutErased(slot int, events []history.Event) ([]history.Event, error) {
	if slot == r.catalogSlot() || len(events) == 0 {
		return events, nil
	}
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return nil, err
	}
	entityOf := func(e *stored.Event) board.Entity {
		if def := catalog.Named(e.Board); def != nil {
			return board.EntityOf(def)
		}
		return board.Entity{Name: e.Entity}
	}
	members := map[board.Entity][]string{}
	for _, e := range events {
		sent := e.Record.Event
		entity := entityOf(sent)
		sent.Entity = entity.Name
		members[entity] = append(members[entity], sent.Member)
	}
	erased := map[board.Entity][]string{}
	for entity, ids := range members {
		if erased[entity], err = r.erasedAmong(slot, entity, ids); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(events, func(e history.Event) bool {
		_, is := slices.BinarySearch(erased[entityOf(e.Record.Event)], e.Record.Event.Member)
		return is
	}), nil
}

// erasedAmong returns, sorted, those of some ids in a shard that have been erased. It reorders ids.
func (r *Region) erasedAmong(shard int, entity board.Entity, ids []string) ([]string, error) {
	slices.Sort(ids)
	shards := []uint32{uint32(shard)}
	q := &wire.Query{
		Board: entity.Blank(), Erased: slices.Compact(ids),
		Shards: shards, Freshen: &wire.Freshen{Latest: shards, Acknowledged: []uint64{0}},
	}
	reply, err := r.askOwnerPatiently(context.Background(), &wire.Call{Slot: uint32(shard), Body: &wire.Call_Query{Query: q}})
	return reply.GetAnswer().GetErased(), err
}

// searchSlots bounds the searches of the journal of one kind.
type searchSlots chan struct{}

func (slots searchSlots) admit() (done func(), _ error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-time.After(searchPatience):
		return nil, problem.New(problem.Busy, "the limit of %d searches of the journal are under way", maxSearches)
	}
}

// Events passes on a member's events, or with none named everybody's shard by shard, until take
// returns ErrEnough. They are oldest first, and include all that were acknowledged.
func (r *Region) Events(ctx context.Context, t Trail, take func(history.Event) error) (lacks Lacks, err error) {
	slots := r.node.Shards.AllShards()
	if t.Member != "" {
		slots = []int{board.ShardOf(t.Member, r.Shards())}
	}
	return r.events(ctx, slots, t, take)
}

// MissingEvents says what Events would lack, without reading any.
func (r *Region) MissingEvents(ctx context.Context, t Trail) (Lacks, error) {
	t.lacksOnly = true
	return r.Events(ctx, t, nil)
}

// Changes is Events for the changes to boards.
func (r *Region) Changes(ctx context.Context, t Trail, take func(history.Event) error) (Lacks, error) {
	return r.events(ctx, []int{r.catalogSlot()}, t, take)
}

func (r *Region) events(ctx context.Context, slots []int, t Trail, take func(history.Event) error) (lacks Lacks, _ error) {
	done, err := r.searches.admit()
	if err != nil {
		return lacks, err
	}
	defer done()
	for _, slot := range slots {
		var held []history.Event
		flush := func() error {
			events, err := r.withoutErased(slot, held)
			for _, e := range events {
				if err == nil {
					err = take(e)
				}
			}
			held = held[:0]
			return err
		}
		end, err := r.c.Router.OwnerPosition(ctx, slot, false)
		if err != nil {
			return lacks, err
		}
		w := walk{Region: r, slot: slot, trail: t, end: end, database: true, take: func(e history.Event) error {
			if held = append(held, e); len(held) < 1000 {
				return nil
			}
			return flush()
		}}
		if err = w.run(ctx); err == nil {
			err = flush()
		}
		if err == nil || errors.Is(err, ErrEnough) {
			err = cmp.Or(w.checkTrimBySize(ctx, t), err)
		}
		if lacks.Detail == "" || w.lacks.Down {
			lacks = w.lacks
		}
		if errors.Is(err, ErrEnough) {
			break
		} else if err != nil {
			return lacks, err
		}
	}
	return lacks, nil
}

// walk goes through one slot's events: those that only the database has, and then the journal.
type walk struct {
	*Region
	slot     int
	trail    Trail
	end      journal.Position
	database bool
	take     func(history.Event) error

	first     uint64 // of the journal
	firstTime time.Time
	copied    bool // the database has been given the present journal's events
	lacks     Lacks
}

// checkTrimBySize follows a walk. It notes events that the walk would have passed, had the journal had room for them.
func (w *walk) checkTrimBySize(ctx context.Context, asked Trail) error {
	if w.first <= 1 || w.copied || w.lacks.Detail != "" {
		return nil
	}
	resumesWithin := asked.After.Lineage == w.end.Lineage && asked.After.Place >= board.PlaceOf(w.first, 0)
	beginsWithin := w.first <= w.end.Sequence && asked.Since > w.firstTime.UnixNano()
	if resumesWithin || beginsWithin {
		return nil
	}
	trimmed, err := w.store.Log(w.slot).TrimmedBySize(ctx, w.Now())
	if err != nil {
		return journal.ReadProblem(err)
	}
	if trimmed {
		w.lacks.Detail = "older events were trimmed from the journal before --journal-max-age, " +
			"to keep it within --journal-max-bytes"
	}
	return nil
}

func (w *walk) run(ctx context.Context) error {
	catalog, err := w.node.Catalog.Boards()
	if err != nil {
		return err
	}
	log, take := w.store.Log(w.slot), w.take
	w.take = func(e history.Event) error {
		if after := w.trail.After; e.Lineage == after.Lineage && e.Place <= after.Place {
			return nil
		}
		w.trail.After = e.Ref
		return take(e)
	}
	// The journal may be trimmed under the walk, which then goes on from the database.
	for damage := error(nil); ; {
		ext, err := log.Extent(ctx)
		if err != nil || ext.First <= w.first {
			return journal.ReadProblem(cmp.Or(err, damage))
		}
		w.first, w.firstTime = ext.First, ext.FirstTime
		if w.database && w.history != nil && !w.history.Embedded() {
			if err := w.fromDatabase(ctx); err != nil {
				return err
			}
		}
		if w.trail.lacksOnly {
			return nil
		}
		from := w.first
		if w.trail.After.Lineage == w.end.Lineage {
			from = max(from, w.trail.After.Place>>16)
		}
		if w.trail.Since != 0 {
			if since, err := log.Seek(ctx, time.Unix(0, w.trail.Since)); err == nil {
				from = max(from, since)
			}
		}
		var failed error
		_, damage = log.Read(ctx, journal.Position{Lineage: w.end.Lineage, Sequence: from - 1}, w.end.Sequence, func(sequence uint64, message []byte) error {
			failed = w.eachEvent(catalog, w.slot, journal.Position{Lineage: w.end.Lineage, Sequence: sequence}, message, w.trail.Member, w.take)
			return failed
		})
		if failed != nil || damage == nil {
			return failed
		}
	}
}

// fromDatabase fails only as take does. A database that is down is noted in lacks.
func (w *walk) fromDatabase(ctx context.Context) error {
	ask := func() (context.Context, func()) { return context.WithTimeout(ctx, historyTimeout) }
	asking, cancel := ask()
	defer cancel()
	journals, err := w.history.Journals(asking, w.cfg.Region, w.slot)
	var gaps []history.Gap
	if err == nil {
		gaps, err = w.history.Gaps(asking, w.end.Lineage)
	}
	i := slices.IndexFunc(journals, func(j history.Journal) bool { return j.Lineage == w.end.Lineage })
	w.copied = i >= 0
	if w.copied && journals[i].Copied+1 < w.first {
		gaps = append(gaps, history.Gap{First: journals[i].Copied + 1, Last: w.first - 1})
	}
	for _, g := range gaps {
		w.lacks = Lacks{max(w.lacks.Lost, g.Last), "some events were trimmed from the journal before the history database had them", false}
	}
	if after := w.trail.After.Lineage; after != 0 {
		if journals = journals[max(slices.IndexFunc(journals, func(j history.Journal) bool { return j.Lineage == after }), 0):]; after == w.end.Lineage {
			journals = slices.DeleteFunc(journals, func(j history.Journal) bool { return j.Lineage != after })
		}
	}
	for _, j := range journals {
		before := board.Place(math.MaxInt64)
		if j.Lineage == w.end.Lineage {
			before = board.PlaceOf(w.first, 0)
		}
		for more := !w.trail.lacksOnly; more && err == nil; {
			after := history.Ref{Lineage: j.Lineage}
			if w.trail.After.Lineage == j.Lineage {
				after = w.trail.After
			}
			var events []history.Event
			asking, cancel := ask()
			events, err = w.history.Events(asking, after, before, w.trail.Member, eventsPerQuery)
			cancel()
			for _, e := range events {
				if err := w.take(e); err != nil {
					return err
				}
			}
			more = len(events) == eventsPerQuery
		}
	}
	if err != nil {
		w.lacks = Lacks{w.first - 1, fmt.Sprintf("events older than the journal are left out: %v", err), true}
	}
	return nil
}

// HistoryUp fails if events are copied to a database that does not answer.
func (r *Region) HistoryUp() error {
	if r.history == nil || r.history.Embedded() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), historyTimeout)
	defer cancel()
	return r.history.Ping(ctx)
}
