package board

import (
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

func (s *State) store(p place, r *stored.Record, observe Observer) {
	packed := p.b.payloadAfter(r)
	if r.Outcome != stored.Outcome_OUTCOME_APPLIED && packed == nil {
		return
	}
	if r.Origin != "" {
		p.b.tableFor(p.key).move(p.member, false)
	}
	if s.put(p, r.After, packed, observe); r.Hidden {
		p.b.tableFor(p.key).move(p.member, true)
	}
	if s.combine(p, observe); p.b.timed() && r.Origin == "" {
		s.applyTally(p.b, r)
	}
}

// payloadAfter is what is to be stored beside a record's score, or nil if that stays as it is.
func (b *shardBoard) payloadAfter(r *stored.Record) []byte {
	e := r.Event
	if e.Op == stored.Op_OP_MIRROR {
		return append([]byte{}, e.Meta...)
	}
	// A write that leaves the score as it was keeps the tie time, yet makes its region the latest.
	late := b.merge() == stored.Merge_MERGE_LATEST && r.After != nil && (timeOf(e) > r.After.Tie || e.Op == stored.Op_OP_VOID)
	// A best that is dated earlier moves the tie time back, and must not make its region less recent.
	backdated := b.merge() == stored.Merge_MERGE_LATEST && e.Op == stored.Op_OP_BEST && r.Before.GetTie() > r.After.GetTie()
	meta, setsMeta := metaSetBy(r)
	if !setsMeta && !late && !backdated && r.Tally == nil {
		return nil
	}
	var next payload
	if b.more != nil {
		old, _ := b.find(tableKey{period: r.Period}).get(e.Member)
		next = unpack(old.Meta)
	}
	if late && e.Op == stored.Op_OP_VOID {
		next.written = r.Stamp
	} else if late {
		next.written = max(next.written, timeOf(e))
	} else if backdated {
		next.written = max(next.written, r.Before.Tie)
	}
	if r.Tally != nil {
		next.rest, next.mass = r.Tally.Rest, r.Tally.Mass
	}
	if setsMeta {
		next.meta = meta
	}
	return next.pack()
}

// timeOf is when an event happened.
func timeOf(e *stored.Event) int64 {
	if e.At != nil {
		return *e.At
	}
	return e.Arrival
}

// place is a member's entry in one table, whether or not they have one.
type place struct {
	board  Incarnation
	b      *shardBoard
	key    tableKey
	member string
}

// put sets an entry or, with a nil standing, removes it. A nil payload keeps the one that it has.
func (s *State) put(p place, st *stored.Standing, packed []byte, observe Observer) {
	hidden := p.key.ranked() && s.hides.hasAs(p.b.entity().Name, p.member)
	index := p.b.tableFor(p.key).index(hidden)
	had := index.Len()
	var reach ranking.Key
	if st == nil {
		reach, _ = index.Delete(p.member)
	} else {
		reach = p.b.direction.key(st.Score, st.Tie, p.member)
		if old, existed := index.Set(reach, packed); existed && old.Compare(reach) < 0 {
			reach = old
		}
	}
	s.count(p.key, index.Len()-had)
	if observe != nil && !hidden && p.key.ranked() {
		observe(p.b.id(p.board, p.key), reach, index.Len()-had)
	}
}

func (s *State) count(key tableKey, entries int) {
	if s.entries += entries; key.origin == "" {
		s.ownEntries += entries
	}
}

// move takes a member out of every ranking of an entity, or puts them back.
func (s *State) move(entity, member string, hide bool, observe Observer) {
	for board, b := range s.boards {
		if b.entity().Name != entity {
			continue
		}
		for key, t := range b.tables() {
			if !key.ranked() || b.sealed(key) {
				continue
			}
			had := t.visible.Len()
			if reach, moved := t.move(member, hide); moved && observe != nil {
				observe(b.id(board, key), reach, t.visible.Len()-had)
			}
		}
	}
}
