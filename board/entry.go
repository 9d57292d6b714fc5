package board

import (
	"github.com/rungdb/rung/ranking"
)

// Ranks is a way to number tied members.
type Ranks int

// Ordinal ranks run 1, 2, 3, 4 and Competition ranks 1, 2, 2, 4.
const (
	Ordinal Ranks = iota
	Competition
)

// Standing is a member's scores, and the time that breaks ties with them.
type Standing struct {
	Score, Tie int64
	Further    Further
}

// Entry is a ranked member.
type Entry struct {
	Member   string
	Score    int64
	Further  Further
	Tie      int64
	Segments Segments
	// PreviousRank is the ordinal rank in the last snapshot, or 0.
	PreviousRank int
	// Meta is a JSON object, or empty.
	Meta string
	// Ranks is indexed by the type of that name.
	Ranks [2]int
	// Token stands for the member in final standings. An erased member has only this, and an empty Member.
	Token uint64
	// Band and Profile are filled in only for showing the entry. Profile is a JSON object, or empty.
	Band, Profile string
}

// Standing returns the entry's scores and tie time.
func (e *Entry) Standing() Standing { return Standing{Score: e.Score, Tie: e.Tie, Further: e.Further} }

// SetStanding undoes Standing.
func (e *Entry) SetStanding(s Standing) {
	e.Score = s.Score
	e.Tie = s.Tie
	e.Further = s.Further
}

// Key is the entry's place in its board's order.
func (e *Entry) Key(def *Definition) ranking.Key { return def.Order().Key(e.Standing(), e.Member) }

// Page is a run of entries, and the number of members on the board.
type Page struct {
	Entries []Entry
	Total   int
}

// ErasedSlot is the place that an erased member keeps in sealed standings.
type ErasedSlot struct {
	Table TableID
	// Rank is the ordinal rank. It is 0 for a member who was erased while their period was leaving memory.
	Rank, Competition uint64
	Standing          Standing
	Token             uint64
	// SegmentRanks has both ranks within each of Segments.
	Segments     Segments
	SegmentRanks [][2]int
}

// Table is one ranking of a board, as a reader asks for it.
type Table struct {
	Def *Definition
	// Period is 0 on a board without periods.
	Period int64
	Global bool
	// Segment narrows the table to the members of one segment, unless it is empty.
	Segment Segment
	// Snapshot and Variant are as in TableID.
	Snapshot bool
	Variant  Variant
}

// TableID names one ranking of a board, whatever the version of the board's definition.
type TableID struct {
	Board  Incarnation
	Period int64
	Global bool
	// Replaced tells a board's scores from those that they replaced. It plays no part outside memory.
	Replaced uint32
	// Snapshot names a snapshot in the history database. Period is then its time.
	Snapshot bool
	// Variant plays no part in memory.
	Variant Variant
}

// ID names the whole table.
func (t Table) ID() TableID {
	return TableID{
		Board: t.Def.Incarnation, Period: t.Period, Global: t.Global, Snapshot: t.Snapshot, Variant: t.Variant,
		Replaced: t.Def.ReplacementVersion(),
	}
}
