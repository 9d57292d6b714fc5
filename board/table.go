package board

import (
	"cmp"
	"encoding/binary"
	"iter"
	"strings"
	"unique"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// shardBoard is kept small: there is one for each board in each shard.
type shardBoard struct {
	definition unique.Handle[string] // encoded, and shared with the other shards
	version    uint32
	direction  direction
	table      table   // that of the zero key
	more       *extras // nil on a plain board
}

func newShardBoard(def *Definition, meter *ranking.Meter) *shardBoard {
	b := &shardBoard{direction: directionOf(def)}
	b.table.visible.CountIn(meter)
	meter.Add(shardBoardBytes)
	return b
}

func (b *shardBoard) meter() *ranking.Meter { return b.table.visible.Meter() }

// clear takes a board that is being let go off its meter.
func (b *shardBoard) clear() {
	b.table.clear()
	b.clearAllButTable()
}

func (b *shardBoard) clearAllButTable() {
	b.meter().Add(-shardBoardBytes)
	if b.more == nil {
		return
	}
	for key := range b.more.tables {
		b.dropTable(key)
	}
	if c := b.more.counter; c != nil {
		b.meter().Add(-c.bytes)
	}
	b.meter().Add(-extrasBytes)
}

// extras is what only some boards have.
type extras struct {
	tables   map[tableKey]*table
	merge    stored.Merge
	origins  []string                    // the other regions that have had a table, sorted
	followed map[string]*stored.Followed // by region; replaced, never changed
	progress *stored.Progress
	entity   Entity

	window  *stored.Window
	buckets []btree.Set[int64] // those with a table, by step
	counter *counter
	due     int64 // its place in the schedule
}

// table holds the scores of one period that were written in one region, or all regions' combined.
type table struct {
	visible     ranking.Index
	hidden      *ranking.Index // nil until a member here is hidden
	erasedSlots ErasedSlots    // in the order of their erasure
}

type tableKey struct {
	period int64
	origin string // empty for this region
}

// everywhere is the origin of a global table. No region's name has a slash.
const everywhere = "/global"

// ranked reports that readers see the table. Another region's is only an ingredient.
func (k tableKey) ranked() bool { return k.origin == "" || k.origin == everywhere }

func (k tableKey) compare(o tableKey) int {
	return cmp.Or(cmp.Compare(k.period, o.period), strings.Compare(k.origin, o.origin))
}

func (b *shardBoard) id(board Incarnation, k tableKey) TableID {
	return TableID{board, k.period, k.origin == everywhere, b.progress().GetReplaced()}
}

// TableID names one ranking of a board.
type TableID struct {
	Board  Incarnation
	Period int64
	Global bool
	// Replaced tells a board's scores from those that they replaced. It plays no part outside memory.
	Replaced uint32
}

func (id TableID) key() tableKey {
	if id.Global {
		return tableKey{id.Period, everywhere}
	}
	return tableKey{period: id.Period}
}

// Table is a ranking to be read.
type Table struct {
	Def    *Definition
	Period int64
	Global bool
}

// ID leaves out the definition's version.
func (t Table) ID() TableID {
	return TableID{t.Def.Incarnation, t.Period, t.Global, t.Def.Replacement.GetVersion()}
}

// ranking returns nil if the shard has no such table.
func (s *State) ranking(t Table) *table {
	b, key := s.board(t.Def.Incarnation), t.ID().key()
	// A shard that has yet to hear that the board is global has no scores but this region's.
	if b.merge() == stored.Merge_MERGE_NONE {
		key.origin = ""
	}
	if r := t.Def.Replacement; r != nil && key == (tableKey{period: r.Period}) && s.Unreplaced(t.Def) {
		return s.board(r.Staged).find(tableKey{})
	}
	return b.find(key)
}

func (s *State) board(incarnation Incarnation) *shardBoard {
	if s == nil {
		return nil
	}
	return s.boards[incarnation]
}

func (b *shardBoard) extras() *extras {
	if b.more == nil {
		b.more = &extras{tables: map[tableKey]*table{}}
		b.meter().Add(extrasBytes)
	}
	return b.more
}

func (b *shardBoard) merge() stored.Merge {
	if b == nil || b.more == nil {
		return stored.Merge_MERGE_NONE
	}
	return b.more.merge
}

// find returns nil if there is no such table, or no board.
func (b *shardBoard) find(key tableKey) *table {
	switch {
	case b == nil:
	case b.more != nil && b.more.tables[key] != nil: // a replacement puts the zero key's there too
		return b.more.tables[key]
	case key == tableKey{}:
		return &b.table
	}
	return nil
}

func (b *shardBoard) tableFor(key tableKey) *table {
	t := b.find(key)
	if t == nil {
		t = b.newTable()
		b.extras().tables[key] = t
		if key.origin != "" && key.origin[0] != '/' {
			b.more.origins = insertSorted(b.more.origins, key.origin)
		} else if step, ok := key.step(); ok {
			b.more.buckets[step].Insert(key.period)
		}
	}
	return t
}

func (b *shardBoard) newTable() *table {
	t := new(table)
	t.visible.CountIn(b.meter())
	b.meter().Add(tableBytes)
	return t
}

func (b *shardBoard) dropTable(key tableKey) {
	b.more.tables[key].clear()
	delete(b.more.tables, key)
	b.meter().Add(-tableBytes)
}

// clear empties a table. Open views keep what they need.
func (t *table) clear() {
	t.visible.Clear()
	if t.hidden != nil {
		t.hidden.Clear()
		t.visible.Meter().Add(-tableBytes)
	}
	t.visible.Meter().Add(-len(t.erasedSlots) * erasedSlotBytes)
	t.hidden, t.erasedSlots = nil, nil
}

// tables yields them in no order.
func (b *shardBoard) tables() iter.Seq2[tableKey, *table] {
	return func(yield func(tableKey, *table) bool) {
		if b.find(tableKey{}) == &b.table && !yield(tableKey{}, &b.table) || b.more == nil {
			return
		}
		for key, t := range b.more.tables {
			if !yield(key, t) {
				return
			}
		}
	}
}

func (t *table) index(hidden bool) *ranking.Index {
	if !hidden {
		return &t.visible
	}
	if t.hidden == nil {
		t.hidden = new(ranking.Index)
		t.hidden.CountIn(t.visible.Meter())
		t.visible.Meter().Add(tableBytes)
	}
	return t.hidden
}

// whole is the table with its hidden members.
func (t *table) whole() ranking.Group {
	if t.hidden == nil {
		return ranking.Group{&t.visible}
	}
	return ranking.Group{&t.visible, t.hidden}
}

func (t *table) len() int { return t.whole().Len() }

// get finds a member whether or not they are hidden. The table may be nil.
func (t *table) get(member string) (ranking.Item, bool) {
	if t == nil {
		return ranking.Item{}, false
	}
	it, ok := t.visible.Get(member)
	if !ok && t.hidden != nil {
		return t.hidden.Get(member)
	}
	return it, ok
}

func (t *table) move(member string, hide bool) (at ranking.Key, moved bool) {
	if !hide && t.hidden == nil {
		return at, false
	}
	from := t.index(!hide)
	it, ok := from.Get(member)
	if ok {
		at = it.Key()
		t.index(hide).Set(at, it.Meta)
		from.Delete(member)
	}
	return at, ok
}

// payload is what an entry holds besides its score. Packed, it is the meta's time (8 bytes), then
// notes of a tag and a varint each, then the meta, whose brace no tag can be taken for.
type payload struct {
	meta       entryMeta
	written    int64 // the time of the last event, where that may be later than the tie time
	rest, mass int64 // on a board with a window
}

const metaTimeBytes = 8

// Tags of the notes. They are part of the stored format.
const (
	noteWritten = 1 + iota
	noteRest
	noteMass
	noteMetaOp
)

func unpack(data []byte) (s payload) {
	if len(data) < metaTimeBytes {
		return s
	}
	s.meta.arrival = int64(binary.LittleEndian.Uint64(data))
	data = data[metaTimeBytes:]
	for len(data) > 0 && data[0] != '{' {
		value, n := binary.Varint(data[1:])
		switch data[0] {
		case noteWritten:
			s.written = value
		case noteRest:
			s.rest = value
		case noteMass:
			s.mass = value
		case noteMetaOp:
			s.meta.op = stored.Op(value)
		}
		data = data[1+max(n, 0):]
	}
	s.meta.json = data
	return s
}

// pack never returns nil.
func (s payload) pack() []byte {
	data := binary.LittleEndian.AppendUint64(make([]byte, 0, 24+len(s.meta.json)), uint64(s.meta.arrival))
	notes := [...]int64{noteWritten: s.written, noteRest: s.rest, noteMass: s.mass, noteMetaOp: int64(s.meta.op)}
	for tag, value := range notes {
		if value != 0 {
			data = binary.AppendVarint(append(data, byte(tag)), value)
		}
	}
	data = append(data, s.meta.json...)
	if len(data) == metaTimeBytes {
		return data[:0]
	}
	return data
}
