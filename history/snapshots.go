package history

import (
	"context"

	"github.com/rungdb/rung/board"
)

// A snapshot is stored like final standings, in a scope of its own and with its time for a period.

// Snapshots returns the records of a board's snapshots, in both scopes, oldest first. A snapshot's record is stored
// with a Total of 0 before its entries, and again with the right one after them.
func (db *DB) Snapshots(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error) {
	return db.records(ctx, "board = ? AND scope IN (2, 3)", int64(incarnation))
}
