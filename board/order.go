package board

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/rungdb/rung/ranking"
)

// Order maps a board's order onto the ascending order of a ranking.Index, by inverting the bits of what
// should descend. That reverses an int64 without overflow and undoes itself.
//
// A board sorts by its columns and then by the tie time. The first two of those numbers are the key's Score and Tie,
// which the index compares fastest, and the others are its Tail.
type Order struct {
	// descending has a bit for each of the numbers, from the lowest.
	descending uint32
	columns    uint8
}

// Order returns the order in which the board ranks its members.
func (d *Definition) Order() Order {
	order := Order{columns: uint8(d.Width())}
	for column := range d.Width() {
		if !d.Column(column).Ascending {
			order.descending |= 1 << column
		}
	}
	if !d.EarliestFirst {
		order.descending |= 1 << order.columns
	}
	return order
}

// OfTwoNumbers is the order of keys that have no tail. On a board with one column it is the same order.
func (o Order) OfTwoNumbers() Order { return Order{descending: o.descending, columns: 1} }

// direct maps one of the numbers to the index's, or back.
func (o Order) direct(position uint8, number int64) int64 {
	return number ^ -int64(o.descending>>position&1)
}

// Score maps a score of the first column to the index's, or back. In the index a lower score is a better one.
func (o Order) Score(score int64) int64 { return o.direct(0, score) }

// Key is the place in the index of a member with a standing.
func (o Order) Key(s Standing, member string) ranking.Key {
	if o.columns == 1 {
		return ranking.Key{Score: o.direct(0, s.Score), Tie: o.direct(1, s.Tie), Member: member}
	}
	tail := o.appendTailColumns(make([]byte, 0, ranking.MaxTailWords*ranking.TailWordBytes), s)
	tail = appendSortable(tail, o.direct(o.columns, s.Tie))
	return ranking.Key{Score: o.direct(0, s.Score), Tie: o.direct(1, s.Column(1)), Tail: string(tail), Member: member}
}

// FirstKey is the place before all members with a standing's scores, whatever their tie times. If the standing has
// only the first column, that is before all members with that score.
func (o Order) FirstKey(s Standing) ranking.Key {
	if s.Further == "" {
		return ranking.Key{Score: o.direct(0, s.Score), Tie: math.MinInt64}
	}
	return ranking.Key{
		Score: o.direct(0, s.Score),
		Tie:   o.direct(1, s.Column(1)),
		Tail:  string(o.appendTailColumns(nil, s)),
	}
}

// CompareScores is negative if a has the better scores.
func (o Order) CompareScores(a, b Standing) int {
	for column := range o.columns {
		if x, y := a.Column(int(column)), b.Column(int(column)); x != y {
			return cmp.Compare(o.direct(column, x), o.direct(column, y))
		}
	}
	return 0
}

// Standing undoes Key.
func (o Order) Standing(item ranking.Item) Standing {
	if o.columns == 1 {
		return Standing{Score: o.direct(0, item.Score), Tie: o.direct(1, item.Tie)}
	}
	numbers := [MaxColumns + 1]int64{o.direct(0, item.Score), o.direct(1, item.Tie)}
	tail := item.Tail
	for position := uint8(2); position <= o.columns; position++ {
		numbers[position] = o.direct(position, int64(binary.BigEndian.Uint64(tail))^math.MinInt64)
		tail = tail[ranking.TailWordBytes:]
	}
	return Standing{Score: numbers[0], Further: FurtherOf(numbers[1:o.columns]...), Tie: numbers[o.columns]}
}

func (o Order) appendTailColumns(tail []byte, s Standing) []byte {
	for column := uint8(2); column < o.columns; column++ {
		tail = appendSortable(tail, o.direct(column, s.Column(int(column))))
	}
	return tail
}

// appendSortable inverts the sign bit, so that the bytes sort as the numbers do.
func appendSortable(dst []byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(number^math.MinInt64))
}
