package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// ErrConverting refuses an event that was put in the terms of a board whose scores have been converted since, or
// that has a trial which the event would break.
var ErrConverting = problem.New(problem.RulesChanged, "the board's rules are being changed; send this again")

func (bs *Boards) awaitsConversion(def *board.Definition) bool {
	if len(def.Conversions) == 0 {
		return false
	}
	b := bs.get(def.Incarnation)
	return b != nil && b.version < def.LastConversion()
}

// convert gives the tables of a plain board their new form.
func (b *boardState) convert(conversion board.Conversion) {
	b.finishRebuilds(board.Never)
	b.ensureExtras().converted = conversion.Version
	b.boards.reshaped++
	if old := b.main; old != nil && conversion.AddedDecimals > 0 {
		b.main = old.withMoreDecimals(conversion.AddedDecimals)
		old.release()
	}
	if conversion.Period == 0 {
		return
	}
	for _, t := range b.sortedTables(func(tableKey) bool { return true }) {
		t.notifyTeamsReshaped()
		b.detach(t)
		t.key.period = conversion.Period
		b.attach(t)
	}
}

// withMoreDecimals copies a table whose scores have passed a trial.
func (t *table) withMoreDecimals(added int) *table {
	order := t.board.order
	converted := newTable(t.board, t.key)
	for _, index := range t.all() {
		isHidden := index == t.hidden
		for item := range index.All() {
			standing := order.Standing(item)
			standing.Score, _ = fixed.AddDecimals(standing.Score, added)
			key := order.Key(standing, string(item.Member))
			converted.set(key, item.Meta, isHidden)
			converted.index(isHidden).SetMark(key.Member, item.Mark)
		}
	}
	return converted
}

// Contents says what a trial needs to know of the shard's part of a board.
func (bs *Boards) Contents(incarnation board.Incarnation) board.Contents {
	b := bs.get(incarnation)
	contents := board.Contents{Empty: true}
	for t := range b.tables() {
		all := t.all()
		contents.Empty = contents.Empty && all.Len()+len(t.erasedSlots) == 0
		if t != b.main || all.Len() == 0 {
			continue
		}
		for _, offset := range []int{0, all.Len() - 1} {
			for item := range all.From(offset) {
				contents.Least = min(contents.Least, b.order.Score(item.Score))
				contents.Greatest = max(contents.Greatest, b.order.Score(item.Score))
				break
			}
		}
	}
	return contents
}
