package history

import (
	"cmp"
	"context"
	"encoding/hex"

	"github.com/rungdb/rung/board"
)

// maxListedBuckets is the size up to which a table's places are deleted by their buckets. Without those, the whole of
// placesTable is searched, which is worth it only for a large one.
const maxListedBuckets = 10_000

// Variants returns the records of a board's tables other than board.VariantPublic.
func (db *DB) Variants(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error) {
	return db.records(ctx, "board = ? AND scope >= 4", int64(incarnation))
}

// Record returns that of one table, or nil.
func (db *DB) Record(ctx context.Context, id board.TableID) (*board.FinalPeriod, error) {
	records, err := db.records(ctx, ofTable, keyOf(id)...)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	return records[0], nil
}

// DropOtherRecords follows the storing of a record in place of another. ClickHouse keeps both for a while.
func (db *DB) DropOtherRecords(ctx context.Context, f *board.FinalPeriod) error {
	return db.change(
		ctx,
		periodsTable,
		"",
		ofTable+" AND checksum != ?",
		keyOf(f.Table(), hex.EncodeToString(f.Checksum))...)
}

// InBucket returns a table's entries whose members have an ErasureBucket, and perhaps some others.
func (db *DB) InBucket(ctx context.Context, id board.TableID, bucket uint32) ([]board.Entry, error) {
	places, err := db.places(ctx, []value{int64(bucket)}, " AND "+ofTable, keyOf(id)...)
	ranks := places[withoutReplacement(id)]
	if err != nil || len(ranks) == 0 {
		return nil, err
	}
	return db.entries(ctx, "place IN "+placeholders(len(ranks)), keyOf(id, ranks...))
}

// DropTable removes a snapshot or a variant, of which only a part may have been stored. The record goes last, so that
// what a failure leaves behind is found again.
func (db *DB) DropTable(ctx context.Context, id board.TableID) error {
	if err := db.DropEntries(ctx, id); err != nil {
		return err
	}
	return db.change(ctx, periodsTable, "", ofTable, keyOf(id)...)
}

// DropEntries is like Clear, for entries that are to be stored again with other ranks.
func (db *DB) DropEntries(ctx context.Context, id board.TableID) error {
	entries, err := db.Page(ctx, id, 0, maxListedBuckets+1)
	if err != nil || len(entries) == 0 {
		return cmp.Or(err, db.Clear(ctx, id))
	}
	where := ofTable
	args := keyOf(id)
	if len(entries) <= maxListedBuckets {
		members := make([]string, len(entries))
		for i := range entries {
			members[i] = entries[i].Member
		}
		where += " AND bucket IN " + placeholders(len(members))
		args = append(args, bucketsOf(members)...)
	}
	if err := db.change(ctx, placesTable, "", where, args...); err != nil {
		return err
	}
	return db.Clear(ctx, id)
}
