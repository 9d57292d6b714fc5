package shard

import (
	"iter"
	"slices"
	"unique"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/stored"
)

// boardState is one shard's part of a board or a counter. It is kept small, as each shard has one for each board.
// Its methods that only read take a nil receiver for a board of which the shard has nothing.
type boardState struct {
	boards      *Boards
	incarnation board.Incarnation
	// rules is shared with the other shards. The fields around it repeat what is read often.
	rules    unique.Handle[sharedRules]
	version  uint32
	order    board.Order
	hasTeams bool
	// main is the table of the zero key, or nil. Most boards have no other.
	main *table
	// extras is nil on a plain board.
	extras *boardExtras
}

// sharedRules is what a shard keeps of the definition that it last used.
type sharedRules struct {
	incarnation board.Incarnation
	encoded     string
	version     uint32
	order       board.Order
	hasTeams    bool
}

func (b *boardState) setRules(shared unique.Handle[sharedRules]) {
	rules := shared.Value()
	b.rules = shared
	b.incarnation, b.version = rules.incarnation, rules.version
	b.order, b.hasTeams = rules.order, rules.hasTeams
}

// boardExtras is what only some boards have. Its stored messages are replaced, never changed.
type boardExtras struct {
	tables   map[tableKey]*table
	entity   board.Entity
	progress *stored.Progress
	// converted is the version of the last conversion that the tables have had.
	converted uint32
	// isFilling says that the board is being restored, and that a section may come twice.
	isFilling bool

	merge board.Merge
	// origins lists the other regions that have had a table, in order.
	origins  []string
	followed map[string]*stored.Followed

	window *window.Window
	// buckets has, for each step, the buckets that have a table.
	buckets []btree.Set[int64]

	counter        *board.Counter
	counterBuckets *counter.Buckets
}

func newBoardState(boards *Boards, def *board.Definition) *boardState {
	b := &boardState{boards: boards, incarnation: def.Incarnation, order: def.Order()}
	boards.meter.Add(boardBytes)
	switch {
	case def.Window != nil:
		extras := b.ensureExtras()
		extras.window = window.Of(def)
		extras.buckets = make([]btree.Set[int64], len(def.Window.Steps))
	case def.Counter != nil:
		extras := b.ensureExtras()
		extras.counter = def.Counter
		extras.counterBuckets = counter.NewBuckets(boards.meter)
	}
	return b
}

// release takes a board that is being let go out of the shard's counts.
func (b *boardState) release() {
	b.abandonRebuilds()
	for t := range b.tables() {
		b.dropTable(t)
	}
	b.boards.meter.Add(-boardBytes)
	if b.extras == nil {
		return
	}
	if b.extras.counterBuckets != nil {
		b.extras.counterBuckets.DropThrough(board.Never)
	}
	b.boards.meter.Add(-extrasBytes)
}

func (b *boardState) ensureExtras() *boardExtras {
	if b.extras == nil {
		b.extras = &boardExtras{tables: map[tableKey]*table{}}
		b.boards.meter.Add(extrasBytes)
	}
	return b.extras
}

var noExtras boardExtras

// readExtras returns extras that must not be changed.
func (b *boardState) readExtras() *boardExtras {
	if b == nil || b.extras == nil {
		return &noExtras
	}
	return b.extras
}

func (b *boardState) merge() board.Merge         { return b.readExtras().merge }
func (b *boardState) entity() board.Entity       { return b.readExtras().entity }
func (b *boardState) window() *window.Window     { return b.readExtras().window }
func (b *boardState) progress() *stored.Progress { return b.readExtras().progress }

// find returns nil if there is no such table.
func (b *boardState) find(key tableKey) *table {
	if b != nil && key == (tableKey{}) {
		return b.main
	}
	return b.readExtras().tables[key]
}

func (b *boardState) ensureTable(key tableKey) *table {
	t := b.find(key)
	if t == nil {
		t = newTable(b, key)
		b.attach(t)
	}
	return t
}

func (b *boardState) attach(t *table) {
	if t.key == (tableKey{}) {
		b.main = t
		return
	}
	extras := b.ensureExtras()
	extras.tables[t.key] = t
	switch t.key.kind {
	case kindRemote:
		if at, known := slices.BinarySearch(extras.origins, t.key.origin); !known {
			extras.origins = slices.Insert(extras.origins, at, t.key.origin)
		}
	case kindBucket:
		extras.buckets[t.key.step].Insert(t.key.period)
	}
}

func (b *boardState) dropTable(t *table) {
	t.release()
	b.detach(t)
}

func (b *boardState) detach(t *table) {
	if t.key == (tableKey{}) {
		b.main = nil
		return
	}
	delete(b.extras.tables, t.key)
	if t.key.kind == kindBucket {
		b.extras.buckets[t.key.step].Delete(t.key.period)
	}
}

// tables yields the board's tables in no order. The caller may drop the table that it is given.
func (b *boardState) tables() iter.Seq[*table] {
	return func(yield func(*table) bool) {
		if b != nil && b.main != nil && !yield(b.main) {
			return
		}
		for _, t := range b.readExtras().tables {
			if !yield(t) {
				return
			}
		}
	}
}

// sortedTables lists the tables that match, in the order of their keys.
func (b *boardState) sortedTables(match func(tableKey) bool) (tables []*table) {
	for t := range b.tables() {
		if match(t.key) {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(x, y *table) int { return x.key.compare(y.key) })
	return tables
}

// setEntity makes the board follow the hides of another entity. Sealed tables stay as they are.
func (b *boardState) setEntity(entity board.Entity) {
	b.finishRebuilds(board.Never)
	b.ensureExtras().entity = entity
	b.reapplyHides()
}

func (b *boardState) reapplyHides() {
	b.finishRebuilds(board.Never)
	for t := range b.tables() {
		if t.key.isRanked() && !b.isSealed(t.key) {
			t.reapplyHides()
		}
	}
}

// apply carries out the record of an event that was taken.
func (b *boardState) apply(record *stored.Record) {
	switch {
	case record.Event.Op == stored.Op_OP_VISIT:
		b.applyVisits(record.Event)
	case record.Event.Op == stored.Op_OP_AGE:
		b.applyAge(record)
	case record.Event.Op == stored.Op_OP_CLAIM:
		b.applyClaim(record.Event)
	case record.Event.Op == stored.Op_OP_TIER || record.Event.Op == stored.Op_OP_MOVE:
		b.applyTier(record.Event)
	case record.Event.Op == stored.Op_OP_SEAT:
		b.applySeat(record)
	case !record.NoEffect:
		b.applyScore(record)
	}
	if record.Once != 0 {
		b.applyOnce(record)
	}
	b.reschedule()
}

func (b *boardState) applyScore(record *stored.Record) {
	packed := b.payloadAfter(record)
	if record.Outcome != stored.Outcome_OUTCOME_APPLIED && packed == nil {
		return
	}
	member := record.Event.Member
	t := b.ensureTable(regionKey(record.Period, record.Origin))
	if record.Origin != "" { // In another region's table, only the record says who is hidden.
		t.setHidden(member, false)
	}
	t.put(member, record.After, packed)
	if record.Hidden {
		t.setHidden(member, true)
	}
	b.combine(record.Period, member)
	if record.Origin == "" && b.window() != nil {
		b.applyToBuckets(record)
	}
}
