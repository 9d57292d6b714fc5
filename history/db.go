// Package history keeps final standings, events and erasures in SQLite, MySQL or ClickHouse.
//
// Every write can be repeated: rows are replaced by their keys. Nothing that serves live boards waits
// for it. All three databases get the same statements but for a few words, and need no transactions.
package history

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
)

// statementTimeout allows for deleting a large board's rows.
const statementTimeout = 10 * time.Minute

// value is an int64, a string or a []byte, as database/sql takes them.
type value = any

// conn is one kind of database. Statements have ? for each value.
type conn interface {
	create(ctx context.Context, t table) error
	// query scans each row into the same pointers, and then calls each.
	query(ctx context.Context, statement string, args, into []value, each func() error) error
	// insert takes whole rows, one after another.
	insert(ctx context.Context, t table, rows []value) error
	// change updates rows or, if set is empty, deletes them. It returns once that is done.
	change(ctx context.Context, t table, set, where string, args ...value) error
	// indexArrivals gives the events the index that expiring them uses, unless they have it.
	indexArrivals(ctx context.Context) error
	// rowsPerDelete is the size of a batch of events to expire.
	rowsPerDelete() int64
	// distinct ends an ORDER BY so that a row that was written twice comes once.
	distinct(t table) string
	// scrub gets what has been changed out of the database's files, where that is in Rung's power.
	scrub(ctx context.Context) error
	close() error
}

// table describes one table of the database.
type table struct {
	name string
	// columns are written as name:kind, those of the key first. A kind is int, text or bytes.
	columns    string
	keyColumns int
	// index is a column that MySQL keeps an index of, or empty.
	index string
}

var (
	periodsTable = table{
		name: "rung_periods", keyColumns: 3,
		columns: "board:int scope:int period:int name:text id:text decimals:int starts:int ends:int total:int " +
			"checksum:text record:bytes",
	}
	standingsTable = table{
		name: "rung_standings", keyColumns: 4,
		columns: "board:int scope:int period:int place:int competition:int member:text score:int tie:int meta:bytes " +
			"token:int",
	}
	// placesTable is an index of the standings by member. It is a table of its own so that it can be written in its
	// own order: ten million rows in random order would take hours.
	placesTable = table{
		name:       "rung_places",
		keyColumns: 5,
		columns:    "bucket:int board:int scope:int period:int place:int",
	}
	// detailsTable has a row for each entry of the standings that has further columns or segments.
	detailsTable = table{
		name: "rung_details", keyColumns: 4,
		columns: "board:int scope:int period:int place:int further:bytes segments:bytes",
	}
	// segmentsTable is an index of the standings by segment. It has a team's total in each of its rows.
	segmentsTable = table{
		name: "rung_segments", keyColumns: 6,
		columns: "board:int scope:int period:int segment:int value:text part:int score:int members:int places:bytes",
	}
	eventsTable = table{
		name: "rung_events", keyColumns: 2, index: "bucket",
		columns: "lineage:int place:int bucket:int member:text board:text decimals:int arrival:int op:text " +
			"outcome:text operand:int score:int key_name:text record:bytes",
	}
	progressTable = table{
		name:       "rung_progress",
		keyColumns: 1,
		columns:    "lineage:int region:text shard:int began:int copied:int",
	}
	gapsTable = table{
		name:       "rung_gaps",
		keyColumns: 2,
		columns:    "lineage:int first_lost:int last_lost:int noticed:int",
	}
	erasuresTable = table{name: "rung_erasures", keyColumns: 2, columns: "shard:int receipt:text record:bytes"}

	allTables = []table{
		periodsTable, standingsTable, placesTable, detailsTable, segmentsTable,
		eventsTable, progressTable, gapsTable, erasuresTable,
	}
)

func (t table) names() (names []string) {
	for column := range strings.FieldsSeq(t.columns) {
		name, _, _ := strings.Cut(column, ":")
		names = append(names, name)
	}
	return names
}

func (t table) key() string { return strings.Join(t.names()[:t.keyColumns], ", ") }

// numeric is a column of integers.
func (t table) numeric() string { return t.names()[0] }

// definition gives the columns the types of int, text and bytes.
func (t table) definition(integer, text, bytes string) string {
	return strings.NewReplacer(" ", ", ", ":int", " "+integer, ":text", " "+text, ":bytes", " "+bytes).Replace(
		t.columns)
}

// DB is a history database. It connects, and makes its tables, when it is first used.
type DB struct {
	// Kind is sqlite, mysql or clickhouse.
	Kind string
	conn conn
	env  env.Env
	// copies are those of a Mirror, which may differ by writes that failed. Work that reads before it writes must be
	// done on each by itself.
	copies []*DB

	ready, arrivalsIndexed atomic.Bool
}

// Embedded reports that the database is a file of the region's own nodes, and takes no events.
func (db *DB) Embedded() bool { return db.Kind == "sqlite" }

// OpenFile uses a SQLite file.
func OpenFile(e env.Env, path string) (*DB, error) {
	c, err := openSQLite(path)
	return &DB{Kind: "sqlite", conn: c, env: e}, err
}

// Open checks a URL. Its errors do not quote it, as it may hold a password.
func Open(e env.Env, text string) (db *DB, _ error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || len(u.Path) < 2 || u.Scheme != "mysql" && u.Scheme != "clickhouse" {
		return nil, errors.New(
			"want mysql://USER:PASSWORD@HOST:3306/DATABASE or clickhouse://USER:PASSWORD@HOST:8123/DATABASE, " +
				"with any special character of the password percent-encoded",
		)
	}
	db = (&DB{Kind: u.Scheme, env: e})
	if u.Scheme == "mysql" {
		db.conn, err = openMySQL(u)
	} else {
		db.conn, err = openClickHouse(e, u)
	}
	return db, err
}

// Close must come after all other calls have ended.
func (db *DB) Close() error { return db.conn.close() }

// use runs some statements, and words their failure for whoever asked. An error of the caller's own passes.
func (db *DB) use(ctx context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err := db.prepare(ctx)
	if err == nil {
		err = run(ctx)
	}
	if err == nil || errors.As(err, new(*problem.Error)) {
		return err
	}
	return problem.New(problem.Unavailable, "the history database failed: %.300v", err)
}

func (db *DB) prepare(ctx context.Context) error {
	if db.ready.Load() {
		return nil
	}
	for _, t := range allTables {
		if err := db.conn.create(ctx, t); err != nil {
			return fmt.Errorf("create %s: %w", t.name, err)
		}
	}
	db.ready.Store(true)
	return nil
}

func (db *DB) query(ctx context.Context, statement string, args, into []value, each func() error) error {
	return db.use(ctx, func(ctx context.Context) error { return db.conn.query(ctx, statement, args, into, each) })
}

func (db *DB) insert(ctx context.Context, t table, rows ...value) error {
	if len(rows) == 0 {
		return nil
	}
	return db.use(ctx, func(ctx context.Context) error { return db.conn.insert(ctx, t, rows) })
}

func (db *DB) change(ctx context.Context, t table, set, where string, args ...value) error {
	if db.copies != nil {
		return inEach(db.copies, func(one *DB) error { return one.change(ctx, t, set, where, args...) })
	}
	return db.use(ctx, func(ctx context.Context) error {
		// ClickHouse keeps a record of every mutation, also of one that has nothing to do.
		var some bool
		err := db.conn.query(
			ctx,
			"SELECT "+t.numeric()+" FROM "+t.name+" WHERE "+where+" LIMIT 1",
			args,
			[]value{new(int64)},
			func() error {
				some = true
				return nil
			},
		)
		if err != nil || !some {
			return err
		}
		return db.conn.change(ctx, t, set, where, args...)
	})
}

// Ping reports whether the database can be used now.
func (db *DB) Ping(ctx context.Context) error {
	return db.query(
		ctx, "SELECT shard FROM rung_progress LIMIT 1", nil, []value{new(int64)}, func() error { return nil })
}

func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }
