package history

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

const (
	rowsPerInsert     = 20_000
	ranksPerStatement = 1000
	ofTable           = "board = ? AND scope = ? AND period = ?"
)

// A scope has these bits, and above them its variant.
const (
	globalScope   = 1
	snapshotScope = 2
	variantShift  = 2
	ofPeriods     = "board = ? AND scope < 2"
)

func scopeOf(id board.TableID) (scope int64) {
	if id.Global {
		scope |= globalScope
	}
	if id.Snapshot {
		scope |= snapshotScope
	}
	return scope | int64(id.Variant)<<variantShift
}

func keyOf(id board.TableID, more ...value) []value {
	return append([]value{int64(id.Board), scopeOf(id), id.Period}, more...)
}

// Clear removes what there is of a period, before it is stored again.
func (db *DB) Clear(ctx context.Context, id board.TableID) error {
	return db.deleteFrom(ctx, []table{standingsTable, detailsTable, segmentsTable}, ofTable, keyOf(id)...)
}

func (db *DB) deleteFrom(ctx context.Context, tables []table, where string, args ...value) error {
	for _, t := range tables {
		if err := db.change(ctx, t, "", where, args...); err != nil {
			return err
		}
	}
	return nil
}

// Finals returns a board's records of some periods, in both scopes, oldest first.
func (db *DB) Finals(
	ctx context.Context, incarnation board.Incarnation, first, last int64,
) ([]*board.FinalPeriod, error) {
	return db.records(ctx, ofPeriods+" AND period >= ? AND period <= ?", int64(incarnation), first, last)
}

func (db *DB) records(ctx context.Context, where string, args ...value) ([]*board.FinalPeriod, error) {
	statement := "SELECT record FROM rung_periods WHERE " + where + " ORDER BY period, scope, total DESC" +
		db.conn.distinct(periodsTable)
	var finals []*board.FinalPeriod
	var record []byte
	err := db.query(ctx, statement, args, []value{&record}, func() error {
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
		"SELECT DISTINCT scope, period FROM rung_periods WHERE "+ofPeriods+" AND period <= ?",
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
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	return entries, db.addDetails(ctx, entries, where, args)
}

// AtRanks returns the entries of some ordinal ranks, which must be in order.
func (db *DB) AtRanks(ctx context.Context, id board.TableID, ranks []int) (entries []board.Entry, _ error) {
	for part := range slices.Chunk(ranks, ranksPerStatement) {
		found, err := db.entries(ctx, "place IN "+placeholders(len(part)), keyWithRanks(id, part))
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

func keyWithRanks(id board.TableID, ranks []int) []value {
	args := keyOf(id)
	for _, rank := range ranks {
		args = append(args, int64(rank))
	}
	return args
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
			id := board.TableID{
				Board:    uint64(incarnation),
				Period:   period,
				Global:   scope&globalScope != 0,
				Snapshot: scope&snapshotScope != 0,
				Variant:  board.Variant(scope >> variantShift),
			}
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

// Placing is a member's entry in one period or snapshot.
type Placing struct {
	Table board.TableID
	Entry board.Entry
}

// Placings returns the entries of an id in the tables that are wanted, in the order of the tables.
func (db *DB) Placings(ctx context.Context, member string, wanted func(board.TableID) bool) ([]Placing, error) {
	places, err := db.places(ctx, bucketsOf([]string{member}), "")
	if err != nil {
		return nil, err
	}
	var placings []Placing
	for id, candidates := range places {
		if !wanted(id) {
			continue
		}
		entries, err := db.entries(ctx, "place IN "+placeholders(len(candidates)), keyOf(id, candidates...))
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(entries, func(e board.Entry) bool { return e.Member == member }); at >= 0 {
			placings = append(placings, Placing{Table: id, Entry: entries[at]})
		}
	}
	slices.SortFunc(placings, func(a, b Placing) int {
		return cmp.Or(cmp.Compare(a.Table.Board, b.Table.Board), cmp.Compare(a.Table.Period, b.Table.Period),
			cmp.Compare(scopeOf(a.Table), scopeOf(b.Table)))
	})
	return placings, nil
}

// Blank takes the names and meta out of some places.
func (db *DB) Blank(ctx context.Context, id board.TableID, ranks []int) error {
	for part := range slices.Chunk(ranks, ranksPerStatement) {
		where := ofTable + " AND member != '' AND place IN " + placeholders(len(part))
		if err := db.change(
			ctx,
			standingsTable,
			"member = '', meta = ''",
			where,
			keyWithRanks(id, part)...); err != nil {
			return err
		}
	}
	return nil
}

// DropBoard removes a deleted board's standings. Its events stay for their time.
func (db *DB) DropBoard(ctx context.Context, incarnation board.Incarnation) error {
	tables := []table{placesTable, standingsTable, detailsTable, segmentsTable, periodsTable}
	return db.deleteFrom(ctx, tables, "board = ?", int64(incarnation))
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
