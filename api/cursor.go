package api

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// A cursor is the last item seen and a check of it. The check is seeded by what is being listed,
// so a cursor that was cut short, or comes from another list, is refused rather than misread.
const cursorCheckBytes = 4

// Seeds of the lists that are not boards. An incarnation is odd, so none is the same.
const (
	boardListSeed    = 2
	hiddenListSeed   = 4
	counterListSeed  = 8
	eventListSeed    = 6
	templateListSeed = 10
	placeListSeed    = 12
	trashListSeed    = 14
	erasureListSeed  = 16
	claimListSeed    = 18
)

func appendCursor(dst, item []byte, seed uint64) []byte {
	return base64.RawURLEncoding.AppendEncode(
		dst, binary.LittleEndian.AppendUint32(item, uint32(xxh3.HashSeed(item, seed))))
}

func parseCursor(text string, seed uint64, leastBytes int) ([]byte, error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	end := len(data) - cursorCheckBytes
	if err != nil || end < leastBytes ||
		binary.LittleEndian.Uint32(data[end:]) != uint32(xxh3.HashSeed(data[:end], seed)) {
		return nil, problem.New(
			problem.InvalidCursor, "the cursor is damaged, or is not from this board or list; start again without it")
	}
	return data[:end], nil
}

// tableSeed is the board's incarnation for its regional ranking without periods, and odd for all.
func tableSeed(t board.Table) uint64 {
	seed := t.Def.Incarnation ^ uint64(t.Period)<<2
	if t.Global {
		seed ^= 2
	}
	if t.Segment != "" || len(t.Def.Conversions) > 0 {
		seed ^= xxh3.HashStringSeed(string(t.Segment), uint64(t.Def.LastConversion())) << 1
	}
	return seed
}

func appendEntryCursor(dst []byte, table board.Table, last *board.Entry) []byte {
	item := binary.LittleEndian.AppendUint64(make([]byte, 0, 64), uint64(last.Score))
	item = binary.LittleEndian.AppendUint64(item, uint64(last.Tie))
	item = append(item, last.Further...)
	if table.Period != 0 { // final standings go on by rank, as the last one seen may have no name
		item = binary.LittleEndian.AppendUint64(item, uint64(last.Ranks[board.Ordinal]))
	}
	return appendCursor(dst, append(item, last.Member...), tableSeed(table))
}

func parseEntryCursor(text string, table board.Table) (board.Entry, error) {
	const numberBytes = 8
	standingBytes := (table.Def.Width() + 1) * numberBytes
	item, err := parseCursor(text, tableSeed(table), standingBytes+1)
	if err != nil {
		return board.Entry{}, err
	}
	le := binary.LittleEndian
	last := board.Entry{
		Score: int64(le.Uint64(item)), Tie: int64(le.Uint64(item[numberBytes:])),
		Further: board.Further(item[2*numberBytes : standingBytes]),
	}
	rest := item[standingBytes:]
	if table.Period != 0 && len(rest) >= numberBytes {
		last.Ranks[board.Ordinal] = int(le.Uint32(rest))
		rest = rest[numberBytes:]
	}
	last.Member = string(rest)
	return last, nil
}

func teamSeed(table board.Table, segment int) uint64 {
	table.Segment = board.SegmentOf(segment, "")
	return tableSeed(table)
}

func appendTeamCursor(dst []byte, table board.Table, segment int, last board.Team) []byte {
	item := append(binary.LittleEndian.AppendUint64(nil, uint64(last.Score)), last.Value...)
	return appendCursor(dst, item, teamSeed(table, segment))
}

func parseTeamCursor(text string, table board.Table, segment int) (*board.Team, error) {
	const scoreBytes = 8
	item, err := parseCursor(text, teamSeed(table, segment), scoreBytes+1)
	if err != nil {
		return nil, err
	}
	return &board.Team{Score: int64(binary.LittleEndian.Uint64(item)), Value: string(item[scoreBytes:])}, nil
}

func nameCursor(name string, seed uint64) string {
	return string(appendCursor(nil, []byte(name), seed))
}
