package api

import (
	"bytes"
	"math"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

func tableFor(incarnation uint64, period int64) board.Table {
	return board.Table{Def: &board.Definition{Incarnation: incarnation}, Period: period}
}

func FuzzACursorGivesItsEntryBack(f *testing.F) {
	f.Add("ana", int64(5), int64(7), int64(0), uint16(1))
	f.Add("", int64(math.MinInt64), int64(math.MaxInt64), int64(3), uint16(900))
	f.Fuzz(func(t *testing.T, member string, score, tie, period int64, rank uint16) {
		entry := board.Entry{Member: member, Score: score, Tie: tie}
		if period != 0 {
			entry.Ranks[board.Ordinal] = int(rank)
		} else if member == "" {
			t.Skip("only final standings have entries without a member")
		}
		cursor := string(appendEntryCursor(nil, tableFor(1, period), &entry))
		if got, err := parseEntryCursor(cursor, tableFor(1, period)); got != entry {
			t.Errorf("the cursor of %+v gives %+v, %v", entry, got, err)
		}
		if _, err := parseEntryCursor(cursor, tableFor(1001, period)); err == nil {
			t.Error("another board takes the cursor")
		}
		if _, err := parseEntryCursor(cursor[:len(cursor)-2], tableFor(1, period)); err == nil {
			t.Error("a cursor that was cut short is taken")
		}
	})
}

// The check of a cursor is no secret, so a caller can make one with any content.
func FuzzAMadeUpCursorIsReadOrRefused(f *testing.F) {
	f.Add([]byte("seventeen letters"), true)
	f.Add(bytes.Repeat([]byte{0xff}, 30), true)
	f.Add([]byte{}, false)
	f.Fuzz(func(t *testing.T, content []byte, inPeriod bool) {
		table := tableFor(1, 0)
		if inPeriod {
			table.Period = 1
		}
		entry, err := parseEntryCursor(string(appendCursor(nil, content, tableSeed(table))), table)
		if err != nil && problem.From(err).Code != problem.InvalidCursor || entry.Ranks[board.Ordinal] < 0 {
			t.Errorf("the cursor gives %+v, %v", entry, err)
		}
	})
}
