package history

import (
	"context"

	"github.com/rungdb/rung/board"
)

// DropPeriodsAfter removes a board's standings in the periods after one, which are no longer final.
// The records go first, so that none is left without its entries.
func (db *DB) DropPeriodsAfter(ctx context.Context, incarnation board.Incarnation, period int64) error {
	tables := []table{periodsTable, standingsTable, placesTable, detailsTable, segmentsTable}
	return db.deleteFrom(ctx, tables, "board = ? AND scope NOT IN (2, 3) AND period > ?", int64(incarnation), period)
}
