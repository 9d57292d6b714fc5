package history

import (
	"context"

	"github.com/rungdb/rung/board"
)

// A snapshot is stored like final standings, in a scope of its own and with its time for a period.

// maxListedBuckets is the size up to which a snapshot's places are deleted by their buckets. Without those, the whole
// of placesTable is searched, which is worth it only for a large one.
const maxListedBuckets = 10_000

// Snapshots returns the records of a board's snapshots, in both scopes, oldest first. A snapshot's record is stored
// with a Total of 0 before its entries, and again with the right one after them.
func (db *DB) Snapshots(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error) {
	return db.records(ctx, "board = ? AND scope >= 2", int64(incarnation))
}

// DropSnapshot removes a snapshot, of which only a part may have been stored. The record goes last, so that what a
// failure leaves behind is found again.
func (db *DB) DropSnapshot(ctx context.Context, id board.TableID) error {
	entries, err := db.Page(ctx, id, 0, maxListedBuckets+1)
	if err != nil {
		return err
	}
	where := ofTable
	args := keyOf(id)
	if len(entries) <= maxListedBuckets {
		members := make([]string, len(entries)+1) // The last keeps the list from being empty.
		for i := range entries {
			members[i] = entries[i].Member
		}
		where += " AND bucket IN " + placeholders(len(members))
		args = append(args, bucketsOf(members)...)
	}
	if err := db.change(ctx, placesTable, "", where, args...); err != nil {
		return err
	}
	return db.deleteFrom(ctx, []table{standingsTable, detailsTable, periodsTable}, ofTable, keyOf(id)...)
}
