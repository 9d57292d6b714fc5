package history

import (
	"context"
	"encoding/hex"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// placesPerSort bounds the memory of storing a period, at 8 bytes each.
	placesPerSort = 1 << 24
	// rankBits is how many low bits of a place hold the rank. The others hold the member's bucket.
	rankBits = 40
)

// Writer stores standings. It gathers the rows of small ones, so that they share their transactions. Only Flush makes
// sure that all is written. After an error the Writer must not be used again.
type Writer struct {
	db                                           *DB
	details, standings, places, segments, finals pendingRows
}

// pendingRows are those that wait to be inserted in one table.
type pendingRows struct {
	table  table
	values []value
}

// NewWriter returns an empty Writer.
func (db *DB) NewWriter() *Writer {
	return &Writer{
		db:        db,
		details:   pendingRows{table: detailsTable},
		standings: pendingRows{table: standingsTable},
		places:    pendingRows{table: placesTable},
		segments:  pendingRows{table: segmentsTable},
		finals:    pendingRows{table: periodsTable},
	}
}

// PutEntries stores the entries of one table.
func (db *DB) PutEntries(ctx context.Context, id board.TableID, entries iter.Seq[board.Entry]) error {
	w := db.NewWriter()
	if err := w.AddEntries(ctx, id, entries); err != nil {
		return err
	}
	return w.Flush(ctx)
}

// PutFinal stores one record.
func (db *DB) PutFinal(ctx context.Context, def *board.Definition, f *board.FinalPeriod) error {
	w := db.NewWriter()
	if err := w.AddFinal(ctx, def, f); err != nil {
		return err
	}
	return w.Flush(ctx)
}

// Flush writes a table's rows before those that refer to them.
func (w *Writer) Flush(ctx context.Context) error {
	for _, rows := range []*pendingRows{&w.details, &w.standings, &w.places, &w.segments, &w.finals} {
		if err := w.db.insert(ctx, rows.table, rows.values...); err != nil {
			return err
		}
		rows.values = rows.values[:0]
	}
	return nil
}

// add appends a row, and flushes once its table has a number of them.
func (w *Writer) add(ctx context.Context, to *pendingRows, row []value, limit int) error {
	to.values = append(to.values, row...)
	if len(to.values) < limit*len(row) {
		return nil
	}
	return w.Flush(ctx)
}

// AddEntries takes entries of final standings, with their tokens.
func (w *Writer) AddEntries(ctx context.Context, id board.TableID, entries iter.Seq[board.Entry]) error {
	var places []uint64
	for entry := range entries {
		rank := entry.Ranks[board.Ordinal]
		w.details.values = appendDetails(w.details.values, id, &entry)
		row := keyOf(id, int64(rank), int64(entry.Ranks[board.Competition]),
			entry.Member, entry.Score, entry.Tie, []byte(entry.Meta), int64(entry.Token))
		if err := w.add(ctx, &w.standings, row, rowsPerInsert); err != nil {
			return err
		}
		if entry.Member != "" {
			places = append(places, uint64(board.ErasureBucket(entry.Member))<<rankBits|uint64(rank))
		}
		if len(places) == placesPerSort {
			if err := w.addPlaces(ctx, id, places); err != nil {
				return err
			}
			places = places[:0]
		}
	}
	return w.addPlaces(ctx, id, places)
}

// addPlaces sorts the places, as the database takes them much faster in the order of its key.
func (w *Writer) addPlaces(ctx context.Context, id board.TableID, places []uint64) error {
	slices.Sort(places)
	for _, place := range places {
		row := append([]value{int64(place >> rankBits)}, keyOf(id, int64(place&(1<<rankBits-1)))...)
		if err := w.add(ctx, &w.places, row, rowsPerInsert); err != nil {
			return err
		}
	}
	return nil
}

// AddFinal takes the record of a period or a snapshot. A period's entries must have been flushed, as their segments are
// indexed from the database.
func (w *Writer) AddFinal(ctx context.Context, def *board.Definition, f *board.FinalPeriod) error {
	record, err := proto.Marshal(stored.FinalPeriodOf(f))
	if err != nil {
		return err
	}
	id := time.Unix(0, f.Period).UTC().Format(time.RFC3339)
	if !f.Snapshot {
		id = calendar.Of(def).ID(f.Period)
	}
	if !f.Snapshot && f.Variant != board.VariantHidden && (len(def.Segments) > 0 || def.League != nil) {
		if err := w.indexSegments(ctx, f); err != nil {
			return err
		}
	}
	row := keyOf(f.Table(), def.Name, id, int64(def.Decimals), f.Start, f.End, int64(f.Total),
		hex.EncodeToString(f.Checksum), record)
	return w.add(ctx, &w.finals, row, rowsPerInsert)
}
