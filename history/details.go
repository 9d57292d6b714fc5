package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// appendDetails adds an entry's row of detailsTable, if it needs one. The further scores are written as integers with
// commas between them, so that SQL can read them.
func appendDetails(rows []value, id board.TableID, entry *board.Entry) []value {
	if entry.Further == "" && entry.Segments == "" {
		return rows
	}
	scores := make([]string, entry.Further.Len())
	for i := range scores {
		scores[i] = strconv.FormatInt(entry.Further.At(i), 10)
	}
	rank := int64(entry.Ranks[board.Ordinal])
	return append(rows, keyOf(id, rank, []byte(strings.Join(scores, ",")), []byte(entry.Segments))...)
}

// addDetails completes the entries that a condition on their places has found.
func (db *DB) addDetails(ctx context.Context, entries []board.Entry, where string, args []value) error {
	statement := "SELECT place, further, segments FROM rung_details WHERE " + ofTable + " AND " + where
	var rank int64
	var further, segments []byte
	return db.query(ctx, statement, args, []value{&rank, &further, &segments}, func() error {
		at, found := slices.BinarySearchFunc(entries, int(rank), func(entry board.Entry, rank int) int {
			return cmp.Compare(entry.Ranks[board.Ordinal], rank)
		})
		if !found {
			return nil
		}
		var scores []int64
		for text := range strings.FieldsFuncSeq(string(further), func(r rune) bool { return r == ',' }) {
			score, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return err
			}
			scores = append(scores, score)
		}
		entries[at].Further = board.FurtherOf(scores...)
		entries[at].Segments = board.Segments(segments)
		if !entries[at].Segments.IsValid() {
			return problem.New(problem.Damaged, "the history database has damaged segments at rank %d", rank)
		}
		return nil
	})
}
