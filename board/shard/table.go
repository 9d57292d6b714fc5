package shard

import (
	"bytes"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// table is an ordered set of entries. All changes to its members go through set, load and remove, which keep the
// shard's counts and its directory right. Its methods that only read take a nil receiver for an empty table.
type table struct {
	board   *boardState
	key     tableKey
	visible ranking.Index
	// hidden is nil until a member of the table is hidden.
	hidden *ranking.Index
	// erasedSlots are in the order of their erasure.
	erasedSlots []*stored.ErasedSlot
	// number is what the directory knows the table by. It is 0 unless the directory lists the table's members.
	number uint32
}

func newTable(b *boardState, key tableKey) *table {
	t := &table{board: b, key: key}
	t.visible.CountIn(b.boards.meter)
	b.boards.meter.Add(tableBytes)
	if key.isInDirectory() {
		b.boards.directory.addTable(t)
	}
	return t
}

// release empties a table that is being let go. Open views keep what they need.
func (t *table) release() {
	boards := t.board.boards
	boards.directory.removeTable(t)
	delete(boards.awaitingSeats, t)
	t.notifyTeamsReshaped()
	t.count(-t.len())
	t.visible.Clear()
	if t.hidden != nil {
		t.hidden.Clear()
		boards.meter.Add(-indexBytes)
	}
	t.clearErasedSlots()
	boards.meter.Add(-tableBytes)
}

func (t *table) id() board.TableID {
	return board.TableID{
		Board:    t.board.incarnation,
		Period:   t.key.period,
		Global:   t.key.kind == kindGlobal,
		Replaced: t.board.progress().GetReplaced(),
	}
}

// all is the table with its hidden members.
func (t *table) all() ranking.Group {
	switch {
	case t == nil:
		return nil
	case t.hidden == nil:
		return ranking.Group{&t.visible}
	}
	return ranking.Group{&t.visible, t.hidden}
}

func (t *table) len() int { return t.all().Len() }

func (t *table) isFull() bool { return t != nil && t.visible.Full() }

// get finds a member whether or not they are hidden.
func (t *table) get(member string) (ranking.Item, bool) {
	if t == nil {
		return ranking.Item{}, false
	}
	item, found := t.visible.Get(member)
	if !found && t.hidden != nil {
		return t.hidden.Get(member)
	}
	return item, found
}

func (t *table) isHidden(member string) bool {
	if t == nil || t.hidden == nil {
		return false
	}
	_, found := t.hidden.Get(member)
	return found
}

func (t *table) hiddenMembers() (members []string) {
	if t != nil && t.hidden != nil {
		for item := range t.hidden.All() {
			members = append(members, string(item.Member))
		}
	}
	return members
}

func (t *table) standingOf(item ranking.Item) *stored.Standing {
	return stored.StandingOf(t.board.order.Standing(item))
}

func (t *table) index(hidden bool) *ranking.Index {
	if !hidden {
		return &t.visible
	}
	if t.hidden == nil {
		t.hidden = new(ranking.Index)
		t.hidden.CountIn(t.board.boards.meter)
		t.board.boards.meter.Add(indexBytes)
	}
	return t.hidden
}

// set adds or moves an entry, and returns the key that it had. A nil payload keeps the stored one.
func (t *table) set(key ranking.Key, packed []byte, hidden bool) (old ranking.Key, existed bool) {
	share := t.shareOf(key.Member)
	old, existed = t.store(key, packed, hidden)
	t.notifyTeams(key.Member, share)
	if !existed {
		t.noteAdded(key.Member)
	}
	return old, existed
}

func (t *table) noteAdded(member string) {
	t.count(1)
	t.board.boards.directory.addMember(t, member)
}

// load sets the entries of a checkpoint, which are in rank order. Those without segments go in a leaf at a time.
func (t *table) load(entries []ranking.Appended, hidden bool) {
	hasSegments := t.key.isRanked() && slices.ContainsFunc(entries, func(e ranking.Appended) bool {
		return len(e.Meta) > 0 && len(labelsOf(e.Meta)) > 0
	})
	index := t.index(hidden)
	for len(entries) > 0 {
		var added int
		if !hasSegments {
			added = index.Append(entries)
		}
		for i := range added {
			t.noteAdded(entries[i].Member)
		}
		if added == 0 {
			t.set(entries[0].Key, entries[0].Meta, hidden)
			if entries[0].Mark != 0 {
				index.SetMark(entries[0].Member, entries[0].Mark)
			}
			added = 1
		}
		entries = entries[added:]
	}
}

// store puts an entry in one of the two indexes. Only the visible one of a ranked table is divided into segments.
func (t *table) store(key ranking.Key, packed []byte, hidden bool) (old ranking.Key, existed bool) {
	if len(packed) > 0 && !hidden && t.key.isRanked() {
		if segments := labelsOf(packed); len(segments) > 0 {
			t.visible.DivideBy(labelsOf)
			if bytes.HasSuffix(segments, []byte(board.Unseated)) {
				t.board.boards.awaitingSeats[t] = struct{}{}
			}
		}
	}
	return t.index(hidden).Set(key, packed)
}

// remove deletes an entry, hidden or not, and returns the key that it had.
func (t *table) remove(member string) (old ranking.Key, existed bool) {
	share := t.shareOf(member)
	old, existed = t.visible.Delete(member)
	t.notifyTeams(member, share)
	if !existed && t.hidden != nil {
		old, existed = t.hidden.Delete(member)
	}
	if existed {
		t.count(-1)
		t.board.boards.directory.removeMember(t, member)
	}
	return old, existed
}

func (t *table) count(entries int) {
	t.board.boards.entries += entries
	if t.key.kind == kindOwn {
		t.board.boards.ownEntries += entries
	}
}

// put sets a member's standing or, if that is nil, removes them. It hides them if a hide is in force, and tells the
// observer. A nil payload keeps the stored one.
func (t *table) put(member string, standing *stored.Standing, packed []byte) {
	b := t.board
	hidden := t.key.isRanked() && b.boards.hides.isHidden(b.entity().Name, member)
	ranked := t.visible.Len()
	var reach ranking.Key
	if standing == nil {
		reach, _ = t.remove(member)
	} else {
		reach = b.order.Key(standing.Domain(), member)
		if old, existed := t.set(reach, packed, hidden); existed && old.Compare(reach) < 0 {
			reach = old
		}
	}
	if !hidden {
		t.notify(reach, t.visible.Len()-ranked)
	}
}

func (t *table) notify(reach ranking.Key, members int) {
	if observe := t.board.boards.observers.Entries; observe != nil && t.key.isRanked() {
		observe(t.id(), reach, members)
	}
}

// setHidden moves a member between the visible entries and the hidden ones.
func (t *table) setHidden(member string, hidden bool) (key ranking.Key, moved bool) {
	if !hidden && t.hidden == nil {
		return ranking.Key{}, false
	}
	from := t.index(!hidden)
	item, found := from.Get(member)
	if !found {
		return ranking.Key{}, false
	}
	key = item.Key()
	share := t.shareOf(member)
	t.store(key, item.Meta, hidden)
	t.index(hidden).SetMark(member, item.Mark)
	from.Delete(member)
	t.notifyTeams(member, share)
	return key, true
}

func (t *table) showAll() {
	for _, member := range t.hiddenMembers() {
		t.setHidden(member, false)
	}
}

// reapplyHides hides exactly those members for whom a hide of the board's entity is in force.
func (t *table) reapplyHides() {
	if t.len() == 0 {
		return
	}
	boards := t.board.boards
	t.showAll()
	for hide := range boards.hides.InForce(t.board.entity().Name, "") {
		t.setHidden(hide.Member, true)
	}
	boards.reshaped++
	boards.withdrawals++
}

func (t *table) clearErasedSlots() {
	if len(t.erasedSlots) > 0 {
		t.notifyTeamsReshaped()
	}
	t.board.boards.meter.Add(-len(t.erasedSlots) * erasedSlotBytes)
	t.erasedSlots = nil
}
