package shard

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"unique"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/duequeue"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// Boards is the boards and counters of which a shard has something.
type Boards struct {
	// byIncarnation has the boards that are not packed.
	byIncarnation map[board.Incarnation]*boardState
	packed        packedBoards
	directory     directory
	// due has the boards in which time will change something. Idle ones are not in it.
	due   *duequeue.Queue[board.Incarnation]
	meter *ranking.Meter

	hides    *Hides
	erasures *Erasures
	// observers are set only while a batch is applied.
	observers Observers
	// isChanging is set while a batch is applied, or a section is loaded.
	isChanging bool
	// awaitingSeats has at least the tables in which some visible member of a league is unseated.
	awaitingSeats map[*table]struct{}

	// rebuilds are the global tables that are being worked out.
	rebuilds []*rebuild

	entries, ownEntries   int
	reshaped, withdrawals uint64
}

func newBoards(hides *Hides, erasures *Erasures) *Boards {
	meter := new(ranking.Meter)
	return &Boards{
		byIncarnation: map[board.Incarnation]*boardState{},
		packed:        packedBoards{keepUnpacked: keptUnpacked},
		directory:     newDirectory(meter),
		due:           duequeue.New[board.Incarnation](),
		meter:         meter,
		hides:         hides,
		erasures:      erasures,
		awaitingSeats: map[*table]struct{}{},
	}
}

// get returns nil if the shard has nothing of the board.
func (bs *Boards) get(incarnation board.Incarnation) *boardState {
	if b := bs.byIncarnation[incarnation]; b != nil {
		return b
	}
	if number, isPacked := bs.packed.find(incarnation); isPacked {
		return bs.getPacked(number)
	}
	return nil
}

// extrasOf is quicker than get for a packed board, which has none.
func (bs *Boards) extrasOf(incarnation board.Incarnation) *boardExtras {
	return bs.byIncarnation[incarnation].readExtras()
}

func (bs *Boards) add(b *boardState) {
	bs.byIncarnation[b.incarnation] = b
	bs.packed.candidates = append(bs.packed.candidates, b.incarnation)
}

// beginChange returns the function that must follow the change. Changes may be nested.
func (bs *Boards) beginChange() (end func()) {
	if bs.isChanging {
		return func() {}
	}
	bs.isChanging = true
	return func() {
		bs.isChanging = false
		bs.packIdle()
	}
}

// tablesOf lists the tables of scores that have a member, in no order.
func (bs *Boards) tablesOf(member string) []*table {
	return bs.directory.tablesOf(member, func(number uint32) *table { return bs.getPacked(number).main })
}

// Entries is the number of entries in all tables, hidden ones included.
func (bs *Boards) Entries() int { return bs.entries }

// OwnEntries is the number of scores that were written in this region.
func (bs *Boards) OwnEntries() int { return bs.ownEntries }

// Reshaped changes whenever readers' tables have changed in a way that no Observer hears of.
func (bs *Boards) Reshaped() uint64 { return bs.reshaped }

// Holds reports whether the shard has anything of a board.
func (bs *Boards) Holds(incarnation board.Incarnation) bool {
	if bs.byIncarnation[incarnation] != nil {
		return true
	}
	_, isPacked := bs.packed.find(incarnation)
	return isPacked
}

// Outdated reports that the shard holds a board, or its replacement, under an earlier version than def.
func (bs *Boards) Outdated(def *board.Definition) bool {
	b := bs.get(def.Incarnation)
	return b != nil && b.version < def.Version || bs.AwaitsReplacement(def)
}

// Definitions yields the definition that the shard last used for each of its boards, in the order of incarnations.
func (bs *Boards) Definitions() iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		encoded := map[board.Incarnation]string{}
		for incarnation, b := range bs.byIncarnation {
			encoded[incarnation] = b.rules.Value().encoded
		}
		for p := range bs.packed.all() {
			encoded[p.incarnation()] = p.rules.Value().encoded
		}
		for _, text := range sortedValues(encoded) {
			def, err := stored.DecodeDefinition([]byte(text))
			if err != nil {
				panic("shard: a definition no longer decodes: " + err.Error())
			}
			if !yield(def) {
				return
			}
		}
	}
}

// Index returns the members whom readers of a table see, or nil if the shard has no such table.
func (bs *Boards) Index(wanted board.Table) *ranking.Index {
	t := bs.readable(wanted)
	switch {
	case t == nil:
		return nil
	case wanted.Segment != "":
		return t.visible.Subset(string(wanted.Segment))
	}
	return &t.visible
}

func (bs *Boards) readable(wanted board.Table) *table {
	b := bs.get(wanted.Def.Incarnation)
	// A shard that has yet to hear that the board is global has no scores but this region's.
	key := rankedKey(wanted.Period, wanted.Global && b.merge() != board.MergeNone)
	if r := wanted.Def.Replacement; r != nil && key == ownKey(r.Period) && bs.AwaitsReplacement(wanted.Def) {
		return bs.get(r.Staged).find(tableKey{})
	}
	return b.find(key)
}

// define takes a version of a board's definition, as it is journaled.
func (bs *Boards) define(encoded []byte) (*board.Definition, error) {
	def, err := stored.DecodeDefinition(encoded)
	if err != nil {
		return nil, fmt.Errorf("definition: %w", err)
	}
	b := bs.get(def.Incarnation)
	if b == nil {
		b = newBoardState(bs, def)
		bs.add(b)
	}
	if conversion := def.ConversionSince(b.version); conversion.Version != 0 {
		b.convert(conversion)
	}
	b.setRules(unique.Make(sharedRules{
		incarnation: def.Incarnation, encoded: string(encoded), version: def.Version,
		order: b.order, hasTeams: len(def.Segments) > 0,
	}))
	if def.Partial != b.readExtras().isFilling {
		b.ensureExtras().isFilling = def.Partial
	}
	if def.Entity != b.entity() {
		b.setEntity(def.Entity)
	}
	if def.Global != b.merge() {
		b.makeGlobal(def.Global)
	}
	return def, nil
}

func (bs *Boards) drop(incarnation board.Incarnation) {
	if b := bs.get(incarnation); b != nil {
		b.release()
		bs.due.Set(incarnation, duequeue.Never)
		delete(bs.byIncarnation, incarnation)
	}
}

// setHidden takes a member out of every open ranking of an entity, or puts them back.
func (bs *Boards) setHidden(entity, member string, hidden bool) {
	bs.withdrawals++
	for _, t := range bs.tablesOf(member) {
		if !t.key.isRanked() || t.board.entity().Name != entity || t.board.isSealed(t.key) {
			continue
		}
		ranked := t.visible.Len()
		if key, moved := t.setHidden(member, hidden); moved {
			t.notify(key, t.visible.Len()-ranked)
		}
	}
}

// erase removes a member from every table that the record of an erasure applies to.
func (bs *Boards) erase(record *stored.Record) {
	bs.withdrawals++
	member := record.Event.Member
	for _, t := range bs.tablesOf(member) {
		isSpared := record.Event.Board != 0 && record.Event.Board != t.board.incarnation
		if isSpared || !t.board.entity().SubjectTo(record.Event.Entity, record.Stamp) {
			continue
		}
		ranked := t.visible.Len()
		key, _ := t.remove(member)
		if t.visible.Len() < ranked {
			t.notify(key, -1)
		}
		if t.key.kind == kindOwn && t.board.window() != nil {
			t.board.removeFromBuckets(member)
			t.board.reschedule()
		}
	}
	for _, slot := range record.ErasedSlots {
		bs.addErasedSlot(slot)
	}
}

func sortedValues[K cmp.Ordered, V any](m map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
