package shard

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/clock"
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
		Moved:        max(made.GetMoved(), progress.Moved),
		ClaimsClosed: max(made.GetClaimsClosed(), progress.ClaimsClosed),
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
		d.bytes += recordBytes + sizeOfSlots(progress.ErasedSlots)
	}
}

// AdvanceLazily is like Advance, for progress with periods whose grace had ended by closedThrough. Most boards are
// small or idle, and most shards have nothing of them to seal or to drop. Such a shard journals only that time, once
// for all boards, and takes no events for a period that had ended by then.
func (d *Draft) AdvanceLazily(def *board.Definition, progress *stored.Progress, closedThrough int64) {
	boards := d.state.Boards
	// Other regions, and the seating of a league, go by each shard's progress.
	if def.Sharing != nil || def.League != nil || boards.Outdated(def) ||
		boards.get(def.Incarnation).isTouchedBy(progress) {
		d.Advance(def, progress)
		return
	}
	made := d.state.closedThrough
	isInFuture := made > d.now+int64(clock.Tolerance)
	if progress.Sealed > 0 && (closedThrough > made || isInFuture) && d.batch.ClosedThrough == 0 {
		d.batch.ClosedThrough = closedThrough
		d.bytes += recordBytes
	}
}

func (b *boardState) isTouchedBy(progress *stored.Progress) bool {
	for t := range b.tables() {
		period := t.key.period
		isSealedByIt := b.progress().GetSealed() < period && period <= progress.Sealed
		if t.isDroppedBy(progress) || isSealedByIt && !t.key.holdsClaims() {
			return true
		}
	}
	return false
}

func (t *table) isDroppedBy(progress *stored.Progress) bool {
	switch period := t.key.period; {
	case period < 1:
		return false
	case t.key.holdsClaims():
		return period <= progress.ClaimsClosed
	default:
		return period <= progress.Evicted || t.key.kind == kindOnce && period <= progress.Sealed
	}
}

// isClosed reports that a period takes no events, whether or not the shard has sealed it. A time of closing that lies
// in the future came from a fast clock. Only the catalog can then say whether the period has been opened again.
func (d *Draft) isClosed(def *board.Definition, span calendar.Span) bool {
	closedThrough := d.state.closedThrough
	if span.End <= closedThrough-def.Periods.Grace && closedThrough <= d.now+int64(clock.Tolerance) {
		return true
	}
	return d.Catalog != nil && span.Period > 0 &&
		span.Period <= d.Catalog.Periods().Status(def.Incarnation).Scope(false).Final
}

func (b *boardState) advance(progress *stored.Progress) {
	if progress.Reopens {
		b.finishRebuilds(board.Never)
		b.reopen(progress.Sealed)
		return
	}
	if last := max(progress.SealedGlobal, progress.Evicted); last > 0 {
		b.finishRebuilds(last)
	}
	wasSealedGlobal := b.progress().GetSealedGlobal()
	b.ensureExtras().progress = furthest(b.progress(), progress)
	for t := range b.tables() {
		switch period := t.key.period; {
		case t.isDroppedBy(progress):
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
		Moved:        min(old.Moved, lastSealed),
		ClaimsClosed: min(old.ClaimsClosed, lastSealed),
	}
	b.takeBackMoves(lastSealed)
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
		periods, withHidden := &survey.Periods, &survey.HiddenPeriods
		if t.key.kind == kindGlobal {
			periods, withHidden = &survey.GlobalPeriods, &survey.HiddenGlobalPeriods
		}
		if t.len()+len(t.erasedSlots) > 0 {
			*periods = append(*periods, t.key.period)
		}
		if t.len() > t.visible.Len() {
			*withHidden = append(*withHidden, t.key.period)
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

// Hidden returns some of the members who are hidden in a table, in its order.
func (bs *Boards) Hidden(wanted board.Table, offset, limit int) (entries []board.Entry) {
	t := bs.readable(wanted)
	if t == nil {
		return nil
	}
	for item := range t.all()[1:].From(offset) {
		if len(entries) == limit {
			break
		}
		entries = append(entries, EntryOf(t.board.order, item, string(item.Member)))
	}
	return entries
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
		if entry, found := slot.Entry(wanted.Segment); found {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (bs *Boards) addErasedSlot(slot *stored.ErasedSlot) {
	if b := bs.get(slot.Board); b != nil {
		t := b.ensureTable(rankedKey(slot.Period, slot.Global))
		isSame := func(other *stored.ErasedSlot) bool { return other.Token == slot.Token && slot.Token != 0 }
		if b.readExtras().isFilling && slices.ContainsFunc(t.erasedSlots, isSame) {
			return
		}
		t.erasedSlots = append(t.erasedSlots, slot)
		bs.meter.Add(erasedSlotBytes)
		if observer := t.teamObserver(); observer != nil {
			share := Share{Segments: board.Segments(slot.Segments), Score: slot.Standing.GetScore()}
			observer.ShareChanged(t.id(), Share{}, share)
		}
	}
}

// SealedTablesOf lists the sealed tables that rank a member and that an erasure applies to, in order.
func (bs *Boards) SealedTablesOf(what Erasing) (ids []board.TableID) {
	member, erasure := what.Member, what.Erasure
	tables := bs.tablesOf(member)
	slices.SortFunc(tables, func(a, b *table) int {
		return cmp.Or(cmp.Compare(a.board.incarnation, b.board.incarnation), a.key.compare(b.key))
	})
	for _, t := range tables {
		if what.OnlyFrom != 0 && what.OnlyFrom != t.board.incarnation {
			continue
		}
		if t.key.isRanked() && t.board.isSealed(t.key) && !t.isHidden(member) && erasure.AppliesTo(t.board.entity()) {
			id := t.id()
			id.Replaced = 0
			ids = append(ids, id)
		}
	}
	return ids
}
