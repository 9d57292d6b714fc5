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

// Standing is a member's score, and the time that breaks ties with it.
type Standing struct{ Score, Tie int64 }

// Entry is a ranked member.
type Entry struct {
	Member string
	Score  int64
	Tie    int64
	// Meta is a JSON object, or empty.
	Meta string
	// Ranks is indexed by the type of that name.
	Ranks [2]int
	// Token stands for the member in final standings. An erased member has only this, and an empty Member.
	Token uint64
}

// Key is the entry's place in its board's order.
func (e *Entry) Key(def *Definition) ranking.Key { return def.Order().Key(e.Score, e.Tie, e.Member) }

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
}

// Table is one ranking of a board, as a reader asks for it.
type Table struct {
	Def *Definition
	// Period is 0 on a board without periods.
	Period int64
	Global bool
}

// TableID names one ranking of a board, whatever the version of the board's definition.
type TableID struct {
	Board  Incarnation
	Period int64
	Global bool
	// Replaced tells a board's scores from those that they replaced. It plays no part outside memory.
	Replaced uint32
}

// ID names the table.
func (t Table) ID() TableID {
	return TableID{Board: t.Def.Incarnation, Period: t.Period, Global: t.Global, Replaced: t.Def.ReplacementVersion()}
}

// Order maps a board's order onto the ascending order of a ranking.Index, by inverting the bits of what
// should descend. That reverses an int64 without overflow and undoes itself, so Score and Tie map both ways.
type Order struct{ scoreMask, tieMask int8 }

// Order returns the order in which the board ranks its members.
func (d *Definition) Order() Order {
	var order Order
	if !d.Ascending {
		order.scoreMask = -1
	}
	if !d.EarliestFirst {
		order.tieMask = -1
	}
	return order
}

// Score maps a score to the index's, or back. In the index a lower score is a better one.
func (o Order) Score(score int64) int64 { return score ^ int64(o.scoreMask) }

// Tie maps a tie time to the index's, or back.
func (o Order) Tie(tie int64) int64 { return tie ^ int64(o.tieMask) }

// Key is the place in the index of a member with a score and a tie time.
func (o Order) Key(score, tie int64, member string) ranking.Key {
	return ranking.Key{Score: o.Score(score), Tie: o.Tie(tie), Member: member}
}
