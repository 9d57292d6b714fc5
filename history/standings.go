package history

import (
	"context"
	"encoding/hex"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/stored"
)

const (
	rowsPerInsert = 20_000
	// placesPerSort bounds the memory of storing a period, at 8 bytes each.
	placesPerSort = 1 << 24
	ofTable       = "board = ? AND scope = ? AND period = ?"
)

func scopeOf(global bool) int64 {
	if global {
		return 1
	}
	return 0
}

func keyOf(id board.TableID, more ...value) []value {
	return append([]value{int64(id.Board), scopeOf(id.Global), id.Period}, more...)
}

// Clear removes what there is of a period, before it is stored again.
func (db *DB) Clear(ctx context.Context, id board.TableID) error {
	return db.change(ctx, standingsTable, "", ofTable, keyOf(id)...)
}

// PutEntries stores entries of final standings, with their tokens.
func (db *DB) PutEntries(ctx context.Context, id board.TableID, entries iter.Seq[board.Entry]) error {
	var rows []value
	var places []uint64
	count := 0
	for entry := range entries {
		rank := entry.Ranks[board.Ordinal]
		rows = append(rows, keyOf(id, int64(rank), int64(entry.Ranks[board.Competition]))...)
		rows = append(rows, entry.Member, entry.Score, entry.Tie, []byte(entry.Meta), int64(entry.Token))
		if entry.Member != "" {
			places = append(places, uint64(board.ErasureBucket(entry.Member))<<rankBits|uint64(rank))
		}
		count++
		if count%rowsPerInsert != 0 {
			continue
		}
		if err := db.insert(ctx, standingsTable, rows...); err != nil {
			return err
		}
		rows = rows[:0]
		if len(places) >= placesPerSort {
			if err := db.putPlaces(ctx, id, places); err != nil {
				return err
			}
			places = places[:0]
		}
	}
	if err := db.insert(ctx, standingsTable, rows...); err != nil {
		return err
	}
	return db.putPlaces(ctx, id, places)
}

// rankBits is how many low bits of a place hold the rank. The others hold the member's bucket.
const rankBits = 40

// putPlaces sorts some places, and stores them.
func (db *DB) putPlaces(ctx context.Context, id board.TableID, places []uint64) error {
	slices.Sort(places)
	var rows []value
	for part := range slices.Chunk(places, rowsPerInsert) {
		rows = rows[:0]
		for _, place := range part {
			rows = append(rows, int64(place>>rankBits))
			rows = append(rows, keyOf(id, int64(place&(1<<rankBits-1)))...)
		}
		if err := db.insert(ctx, placesTable, rows...); err != nil {
			return err
		}
	}
	return nil
}

// PutFinal stores a period's record. It follows the entries.
func (db *DB) PutFinal(ctx context.Context, def *board.Definition, f *board.FinalPeriod) error {
	record, err := proto.Marshal(stored.FinalPeriodOf(f))
	if err != nil {
		return err
	}
	return db.insert(ctx, periodsTable, keyOf(f.Table(), def.Name, calendar.Of(def).ID(f.Period), int64(def.Decimals),
		f.Start, f.End, int64(f.Total), hex.EncodeToString(f.Checksum), record)...)
}

// Finals returns a board's records of some periods, in both scopes, oldest first.
func (db *DB) Finals(
	ctx context.Context, incarnation board.Incarnation, first, last int64,
) ([]*board.FinalPeriod, error) {
	statement := "SELECT record FROM rung_periods WHERE board = ? AND period >= ? AND period <= ? " +
		"ORDER BY period, scope" + db.conn.distinct(periodsTable)
	var finals []*board.FinalPeriod
	var record []byte
	err := db.query(ctx, statement, []value{int64(incarnation), first, last}, []value{&record}, func() error {
		var final stored.FinalPeriod
		err := proto.Unmarshal(record, &final)
		finals = append(finals, final.Domain())
		return err
	})
	return finals, err
}

// CountFinals counts a board's records up to a period.
func (db *DB) CountFinals(ctx context.Context, incarnation board.Incarnation, last int64) (count uint64, _ error) {
	err := db.query(
		ctx,
		"SELECT DISTINCT scope, period FROM rung_periods WHERE board = ? AND period <= ?",
		[]value{int64(incarnation), last},
		[]value{new(int64), new(int64)},
		func() error {
			count++
			return nil
		},
	)
	return count, err
}

func (db *DB) entries(ctx context.Context, where string, args []value) (entries []board.Entry, _ error) {
	statement := "SELECT place, competition, member, score, tie, meta, token FROM rung_standings " +
		"WHERE " + ofTable + " AND " + where + " ORDER BY place" + db.conn.distinct(standingsTable)
	var entry board.Entry
	var rank, competition, token int64
	var meta []byte
	columns := []value{&rank, &competition, &entry.Member, &entry.Score, &entry.Tie, &meta, &token}
	err := db.query(ctx, statement, args, columns, func() error {
		entry.Ranks = [2]int{board.Ordinal: int(rank), board.Competition: int(competition)}
		entry.Meta = string(meta)
		entry.Token = uint64(token)
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// Page returns the entries in up to limit places after an offset.
func (db *DB) Page(ctx context.Context, id board.TableID, offset, limit int) ([]board.Entry, error) {
	return db.entries(ctx, "place > ? AND place <= ?", keyOf(id, int64(offset), int64(offset+limit)))
}

// Members returns the entries of those who are ranked.
func (db *DB) Members(ctx context.Context, id board.TableID, members []string) ([]board.Entry, error) {
	places, err := db.places(ctx, bucketsOf(members), " AND "+ofTable, keyOf(id)...)
	if err != nil || len(places) == 0 {
		return nil, err
	}
	entries, err := db.entries(ctx, "place IN "+placeholders(len(places[withoutReplacement(id)])),
		keyOf(id, places[withoutReplacement(id)]...))
	return slices.DeleteFunc(entries, func(e board.Entry) bool { return !slices.Contains(members, e.Member) }), err
}

func withoutReplacement(id board.TableID) board.TableID {
	id.Replaced = 0
	return id
}

func bucketsOf(members []string) (buckets []value) {
	for _, member := range members {
		buckets = append(buckets, int64(board.ErasureBucket(member)))
	}
	return buckets
}

// places returns, by table, where the members of some buckets are.
func (db *DB) places(
	ctx context.Context, buckets []value, and string, args ...value,
) (map[board.TableID][]value, error) {
	found := map[board.TableID][]value{}
	if len(buckets) == 0 {
		return found, nil
	}
	var incarnation, scope, period, place int64
	err := db.query(
		ctx,
		"SELECT board, scope, period, place FROM rung_places WHERE bucket IN "+placeholders(len(buckets))+and,
		slices.Concat(buckets, args),
		[]value{&incarnation, &scope, &period, &place},
		func() error {
			id := board.TableID{Board: uint64(incarnation), Period: period, Global: scope != 0}
			found[id] = append(found[id], place)
			return nil
		},
	)
	return found, err
}

// Periods lists, in order, those of a board's periods in a range that may rank a member.
func (db *DB) Periods(ctx context.Context, id board.TableID, member string, last int64) (periods []int64, _ error) {
	places, err := db.places(
		ctx,
		bucketsOf([]string{member}),
		" AND board = ? AND scope = ? AND period >= ? AND period <= ?",
		keyOf(id, last)...)
	for id := range places {
		periods = append(periods, id.Period)
	}
	slices.Sort(periods)
	return periods, err
}

// Blank takes the names and meta out of some places.
func (db *DB) Blank(ctx context.Context, id board.TableID, ranks []int) error {
	for part := range slices.Chunk(ranks, 1000) {
		args := keyOf(id)
		for _, rank := range part {
			args = append(args, int64(rank))
		}
		if err := db.change(
			ctx,
			standingsTable,
			"member = '', meta = ''",
			ofTable+" AND member != '' AND place IN "+placeholders(len(part)),
			args...); err != nil {
			return err
		}
	}
	return nil
}

// DropBoard removes a deleted board's standings. Its events stay for their time.
func (db *DB) DropBoard(ctx context.Context, incarnation board.Incarnation) error {
	for _, t := range []table{placesTable, standingsTable, periodsTable} {
		if err := db.change(ctx, t, "", "board = ?", int64(incarnation)); err != nil {
			return err
		}
	}
	return nil
}

// Boards lists the boards that have standings here, by incarnation.
func (db *DB) Boards(ctx context.Context) (boards []board.Incarnation, _ error) {
	var incarnation int64
	err := db.query(ctx, "SELECT DISTINCT board FROM rung_periods", nil, []value{&incarnation}, func() error {
		boards = append(boards, uint64(incarnation))
		return nil
	})
	return boards, err
}
