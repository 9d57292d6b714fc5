package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/rungdb/rung/internal/throttle"
)

// sqlConn is SQLite or MySQL.
type sqlConn struct {
	reads, writes *sql.DB
	sqlite        bool
}

func openSQLite(path string) (*sqlConn, error) {
	// A commit is synced, as memory is freed on its word. Deleted text is overwritten, as it may be an erased member's.
	source := "file:" + (&url.URL{Path: path}).EscapedPath() +
		"?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=secure_delete(ON)"
	reads, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	writes, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	reads.SetMaxOpenConns(8)
	writes.SetMaxOpenConns(1)
	return &sqlConn{reads, writes, true}, nil
}

func openMySQL(u *url.URL) (*sqlConn, error) {
	secure, options, err := parseOptions(u, mySQLOptions)
	if err != nil {
		return nil, err
	}
	cfg, err := mysql.ParseDSN("/?" + options.Encode())
	if err != nil {
		return nil, err
	}
	cfg.Net = "tcp"
	cfg.Addr = u.Host
	cfg.DBName = u.Path[1:]
	cfg.User = u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	cfg.InterpolateParams = true
	cfg.Timeout = cmp.Or(cfg.Timeout, 5*time.Second)
	cfg.Logger = new(mysql.NopLogger)
	cfg.TLS = secure
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(16)
	db.SetConnMaxLifetime(3 * time.Minute)
	return &sqlConn{db, db, false}, nil
}

func (c *sqlConn) create(ctx context.Context, t table) error {
	const statement = "CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s)%s"
	if c.sqlite {
		return c.exec(
			ctx, fmt.Sprintf(statement, t.name, t.definition("INTEGER", "TEXT", "BLOB"), t.key(), ") WITHOUT ROWID"))
	}
	end := ")"
	if t.index != "" {
		end = ", INDEX (" + t.index + "))"
	}
	// Binary, as a collation would take ana for Ana.
	return c.exec(
		ctx,
		fmt.Sprintf(
			statement, t.name, t.definition("BIGINT NOT NULL", "VARBINARY(256) NOT NULL", "MEDIUMBLOB"), t.key(), end),
	)
}

func (c *sqlConn) exec(ctx context.Context, statement string, args ...value) error {
	_, err := c.writes.ExecContext(ctx, statement, args...)
	return err
}

func (c *sqlConn) query(ctx context.Context, statement string, args, into []value, each func() error) error {
	rows, err := c.reads.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for n := 1; rows.Next(); n++ {
		if n%128 == 0 {
			throttle.Yield(ctx)
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c *sqlConn) insert(ctx context.Context, t table, rows []value) error {
	tx, err := c.writes.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing is left to undo after a commit
	width := len(t.names())
	perStatement := 500
	if c.sqlite {
		perStatement = 16 // its driver takes time quadratic in a statement's values
	}
	var prepared *sql.Stmt
	for part := range slices.Chunk(rows, width*perStatement) {
		throttle.Yield(ctx)
		statement := "REPLACE INTO " + t.name + " VALUES " + placeholders(width) + strings.Repeat(
			", "+placeholders(width), len(part)/width-1)
		switch {
		case !c.sqlite || len(part) < width*perStatement:
			_, err = tx.ExecContext(ctx, statement, part...)
		case prepared == nil:
			if prepared, err = tx.PrepareContext(ctx, statement); err == nil {
				_, err = prepared.Exec(part...)
			}
		default:
			_, err = prepared.Exec(part...) // a context would cost a goroutine for each
		}
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (c *sqlConn) change(ctx context.Context, t table, set, where string, args ...value) error {
	if set == "" {
		return c.exec(ctx, "DELETE FROM "+t.name+" WHERE "+where, args...)
	}
	return c.exec(ctx, "UPDATE "+t.name+" SET "+set+" WHERE "+where, args...)
}

func (c *sqlConn) indexArrivals(ctx context.Context) error {
	const index = arrivalIndex + " ON rung_events (lineage, arrival)"
	if c.sqlite {
		return c.exec(ctx, "CREATE INDEX IF NOT EXISTS "+index)
	}
	// Asking first lets a user who may not create indexes use one that an administrator made.
	const find = "SELECT count(*) FROM information_schema.statistics " +
		"WHERE table_schema = database() AND table_name = 'rung_events' AND index_name = ?"
	var columns int
	err := c.reads.QueryRowContext(ctx, find, arrivalIndex).Scan(&columns)
	if err != nil || columns > 0 {
		return err
	}
	err = c.exec(ctx, "CREATE INDEX "+index)
	const duplicateKeyName = 1061
	if errors.Is(err, &mysql.MySQLError{Number: duplicateKeyName}) {
		return nil // another node was first
	}
	return err
}

// rowsPerDelete keeps a transaction's locks and undo log small.
func (*sqlConn) rowsPerDelete() int64 { return 5000 }

func (*sqlConn) distinct(table) string { return "" }

func (c *sqlConn) scrub(ctx context.Context) error {
	if !c.sqlite {
		return nil
	}
	var busy, pages, moved int
	if err := c.writes.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(
		&busy, &pages, &moved); err != nil ||
		busy == 0 {
		return err
	}
	return errors.New("readers keep its log from being emptied")
}

func (c *sqlConn) close() error { return errors.Join(c.reads.Close(), c.writes.Close()) }
