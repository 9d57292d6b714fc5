package history

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/intmath"
	"github.com/rungdb/rung/internal/problem"
)

const (
	// A row of segmentsTable lists up to ranksPerPart ranks, of rankBytes each.
	ranksPerPart = 512
	rankBytes    = 4
	// segmentRowsPerInsert keeps an insert at about the size of one of entries.
	segmentRowsPerInsert = 2000
	ofSegment            = ofTable + " AND segment = ?"
)

type storedSegment struct {
	sum   intmath.Int128
	ranks []byte
}

// indexSegments lists the ranks that each segment has in stored standings.
func (w *Writer) indexSegments(ctx context.Context, final *board.FinalPeriod) error {
	id := final.Table()
	segments := map[board.Segment]*storedSegment{}
	for offset := 0; offset < int(final.Total); offset += rowsPerInsert {
		entries, err := w.db.Page(ctx, id, offset, rowsPerInsert)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			for segment := range entry.Segments.All() {
				found := cmp.Or(segments[segment], new(storedSegment))
				found.sum = found.sum.Plus(intmath.Widen(entry.Score))
				found.ranks = binary.BigEndian.AppendUint32(found.ranks, uint32(entry.Ranks[board.Ordinal]))
				segments[segment] = found
			}
		}
	}
	for _, segment := range slices.Sorted(maps.Keys(segments)) {
		found := segments[segment]
		part := int64(0)
		for ranks := range slices.Chunk(found.ranks, ranksPerPart*rankBytes) {
			row := keyOf(id, int64(segment.Number()), segment.Value(), part,
				found.sum.Clamp(), int64(len(found.ranks)/rankBytes), ranks)
			if err := w.add(ctx, &w.segments, row, segmentRowsPerInsert); err != nil {
				return err
			}
			part++
		}
	}
	return nil
}

// SegmentRanks returns the ordinal ranks that a segment's entries have in the whole standings, in order.
func (db *DB) SegmentRanks(ctx context.Context, id board.TableID, segment board.Segment) (ranks []int, _ error) {
	statement := "SELECT members, places FROM rung_segments WHERE " + ofSegment + " AND value = ? ORDER BY part" +
		db.conn.distinct(segmentsTable)
	var members int64
	var packed []byte
	args := keyOf(id, int64(segment.Number()), segment.Value())
	err := db.query(ctx, statement, args, []value{&members, &packed}, func() error {
		for rest := packed; len(rest) >= rankBytes; rest = rest[rankBytes:] {
			ranks = append(ranks, int(binary.BigEndian.Uint32(rest)))
		}
		return nil
	})
	if err == nil && len(ranks) != int(members) {
		err = problem.New(
			problem.Damaged, "the history database has %d of the segment's %d members", len(ranks), members)
	}
	return ranks, err
}

// TeamTotals returns those of one segment, in no order.
func (db *DB) TeamTotals(ctx context.Context, id board.TableID, segment int) (totals []board.TeamTotal, _ error) {
	statement := "SELECT DISTINCT value, score, members FROM rung_segments WHERE " + ofSegment + " AND part = 0"
	var name string
	var score, members int64
	err := db.query(ctx, statement, keyOf(id, int64(segment)), []value{&name, &score, &members}, func() error {
		totals = append(totals, board.TeamTotal{Value: name, Sum: intmath.Widen(score), Members: int(members)})
		return nil
	})
	return totals, err
}
