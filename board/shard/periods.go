package shard

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// A sealed table takes no event, hide or void. Only an erasure changes it, and leaves an erased slot.

func (b *boardState) isSealed(key tableKey) bool {
	if key.kind == kindOwn {
		return key.period > 0 && key.period <= b.progress().GetSealed()
	}
	return key.period > 0 && key.period <= b.progress().GetSealedGlobal()
}

// furthest joins some progress to what has been made, which may be nil.
func furthest(made, progress *stored.Progress) *stored.Progress {
	return &stored.Progress{
		Board:        progress.Board,
		Sealed:       max(made.GetSealed(), progress.Sealed),
		SealedGlobal: max(made.GetSealedGlobal(), progress.SealedGlobal),
		Evicted:      max(made.GetEvicted(), progress.Evicted),
		Replaced:     max(made.GetReplaced(), progress.Replaced),
	}
}

// Advance journals progress with a board's periods, unless the shard has made it.
func (d *Draft) Advance(def *board.Definition, progress *stored.Progress) {
	made := cmp.Or(d.state.Boards.get(def.Incarnation).progress(), &stored.Progress{Board: progress.Board})
	changes := !proto.Equal(furthest(made, progress), made)
	if progress.Reopens {
		changes = made.Sealed > progress.Sealed
	}
	if changes {
		d.Use(def)
		d.batch.Progress = append(d.batch.Progress, progress)
		d.bytes += recordBytes + len(progress.ErasedSlots)*storedErasedSlotBytes
	}
}

func (b *boardState) advance(progress *stored.Progress) {
	if progress.Reopens {
		b.reopen(progress.Sealed)
		return
	}
	wasSealedGlobal := b.progress().GetSealedGlobal()
	b.ensureExtras().progress = furthest(b.progress(), progress)
	for t := range b.tables() {
		switch period := t.key.period; {
		case period < 1:
		case period <= progress.Evicted || t.key.kind == kindOnce && period <= progress.Sealed:
			b.dropTable(t)
			b.boards.reshaped++
		case t.key.kind == kindGlobal && wasSealedGlobal < period && period <= progress.SealedGlobal:
			t.hideAsRegionsDid()
			b.boards.reshaped++
		}
	}
	for _, slot := range progress.ErasedSlots {
		if slot.Period > wasSealedGlobal {
			b.boards.addErasedSlot(slot)
		}
	}
}

// hideAsRegionsDid leaves out of global standings those whom any region left out of its own, and no others. Going
// by the hides in force would depend on when each region comes to seal the standings.
func (t *table) hideAsRegionsDid() {
	t.showAll()
	for _, origin := range append([]string{""}, t.board.extras.origins...) {
		for _, member := range t.board.find(regionKey(t.key.period, origin)).hiddenMembers() {
			t.setHidden(member, true)
		}
	}
}

// reopen unseals the periods after one. A clock that ran fast has sealed them before their time.
func (b *boardState) reopen(lastSealed int64) {
	old := b.progress()
	if old.GetSealed() <= lastSealed {
		return
	}
	b.extras.progress = &stored.Progress{
		Board:        old.Board,
		Replaced:     old.Replaced,
		Sealed:       lastSealed,
		SealedGlobal: min(old.SealedGlobal, lastSealed),
		Evicted:      min(old.Evicted, lastSealed),
	}
	for t := range b.tables() {
		if t.key.isRanked() && t.key.period > lastSealed {
			t.clearErasedSlots()
			t.reapplyHides() // Hides may have begun or ended while the table was sealed.
		}
	}
	b.boards.reshaped++
}

// Survey tells what the shard holds of a board's periods, and how far other regions have come with them.
func (s *State) Survey(incarnation board.Incarnation) *wire.Survey {
	b := s.Boards.get(incarnation)
	survey := &wire.Survey{Sealed: b.progress().GetSealed(), SealedGlobal: b.progress().GetSealedGlobal()}
	for _, t := range b.sortedTables(tableKey.isRanked) {
		switch {
		case t.visible.Len()+len(t.erasedSlots) == 0:
		case t.key.kind == kindGlobal:
			survey.GlobalPeriods = append(survey.GlobalPeriods, t.key.period)
		default:
			survey.Periods = append(survey.Periods, t.key.period)
		}
	}
	if s.Erasures.unswept.Len() > 0 {
		return survey
	}
	for _, followed := range sortedValues(b.readExtras().followed) {
		if cursor := s.cursors[followed.Region]; cursor.GetComplete() && followed.Epoch == cursor.Epoch {
			survey.Followed = append(survey.Followed, followed)
		}
	}
	return survey
}

// Evicted reports that the shard has dropped a table's period from memory.
func (bs *Boards) Evicted(wanted board.Table) bool {
	return bs.get(wanted.Def.Incarnation).progress().GetEvicted() >= wanted.Period
}

// ErasedSlots returns the places that erased members have kept in a sealed table, as entries without a member.
func (bs *Boards) ErasedSlots(wanted board.Table) (entries []board.Entry) {
	t := bs.readable(wanted)
	if t == nil {
		return nil
	}
	for _, slot := range t.erasedSlots {
		entries = append(entries, board.Entry{
			Score: slot.Standing.GetScore(),
			Tie:   slot.Standing.GetTie(),
			Ranks: [2]int{board.Ordinal: int(slot.Rank), board.Competition: int(slot.Competition)},
			Token: slot.Token,
		})
	}
	return entries
}

func (bs *Boards) addErasedSlot(slot *stored.ErasedSlot) {
	if b := bs.get(slot.Board); b != nil {
		t := b.ensureTable(rankedKey(slot.Period, slot.Global))
		t.erasedSlots = append(t.erasedSlots, slot)
		bs.meter.Add(erasedSlotBytes)
	}
}

// SealedTablesOf lists the sealed tables that rank a member and that an erasure applies to, in order.
func (bs *Boards) SealedTablesOf(member string, erasure *stored.Erasure) (ids []board.TableID) {
	tables := bs.directory.tablesOf(member)
	slices.SortFunc(tables, func(a, b *table) int {
		return cmp.Or(cmp.Compare(a.board.incarnation, b.board.incarnation), a.key.compare(b.key))
	})
	for _, t := range tables {
		if t.key.isRanked() && t.board.isSealed(t.key) && !t.isHidden(member) && erasure.AppliesTo(t.board.entity()) {
			id := t.id()
			id.Replaced = 0
			ids = append(ids, id)
		}
	}
	return ids
}
