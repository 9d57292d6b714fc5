package history

import (
	"context"
	"fmt"
	"time"
)

// arrivalIndex finds a journal's oldest events. The primary key cannot, since a clock that was wrong leaves
// arrivals out of the journal's order.
const arrivalIndex = "rung_arrival"

// Expire removes, from each of some journals, one batch of the events that arrived before a time. It reports
// whether there may be more, so that the caller can do other work between the batches.
func (db *DB) Expire(ctx context.Context, lineages []uint64, before time.Time) (more bool, _ error) {
	// Events must expire in time even if the index cannot be made.
	indexErr := db.indexArrivals(ctx)
	for _, lineage := range lineages {
		removed, err := db.expireBatch(ctx, int64(lineage), before.UnixNano())
		if err != nil {
			return false, err
		}
		more = more || removed == db.conn.rowsPerDelete()
	}
	return more, indexErr
}

// indexArrivals is not part of prepare, and has no timeout, because it takes long on a large table from
// an earlier release. Reads of history go on meanwhile.
func (db *DB) indexArrivals(ctx context.Context) error {
	if db.arrivalsIndexed.Load() {
		return nil
	}
	if err := db.Ping(ctx); err != nil {
		return err
	}
	if err := db.conn.indexArrivals(ctx); err != nil {
		return fmt.Errorf("add the index %s to rung_events: %w", arrivalIndex, err)
	}
	db.arrivalsIndexed.Store(true)
	return nil
}

func (db *DB) expireBatch(ctx context.Context, lineage, before int64) (removed int64, _ error) {
	const findBatch = "SELECT count(*), max(arrival), max(place) FROM (" +
		"SELECT lineage, arrival, place FROM rung_events WHERE lineage = ? AND arrival < ? ORDER BY arrival LIMIT ?" +
		") AS batch GROUP BY lineage"
	var lastArrival, lastPlace int64
	err := db.query(ctx, findBatch, []value{lineage, before, db.conn.rowsPerDelete()},
		[]value{&removed, &lastArrival, &lastPlace}, func() error { return nil })
	if err != nil || removed == 0 {
		return 0, err
	}
	// The bound on the place lets ClickHouse's primary key rule out the parts with later events.
	const inBatch = "lineage = ? AND place <= ? AND arrival <= ?"
	return removed, db.change(ctx, eventsTable, "", inBatch, lineage, lastPlace, lastArrival)
}
