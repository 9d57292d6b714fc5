package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/rungdb/rung/internal/wire"
)

const (
	// partialSuffix names the file that marks a copy as not whole.
	partialSuffix  = ".partial"
	rowsPerCopy    = 2000
	copyAgainAfter = 200 * time.Millisecond
)

// ownCopy is a journal node's file of a Mirror.
type ownCopy struct {
	cfg    MirrorConfig
	others []remoteConn
	// whole is nil while the file is missing, damaged or being filled. It then takes no writes, so none succeeds
	// anywhere, and the file that it is filled from has all that has succeeded.
	whole   atomic.Pointer[DB]
	damaged atomic.Bool
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (o *ownCopy) open() error {
	if !exists(o.cfg.Path) || exists(o.cfg.Path+partialSuffix) {
		return nil
	}
	db, err := OpenFile(o.cfg.Env, o.cfg.Path)
	if err == nil {
		o.whole.Store(db)
	}
	return err
}

func (o *ownCopy) close() error {
	if db := o.whole.Swap(nil); db != nil {
		return db.Close()
	}
	return nil
}

func (o *ownCopy) makeWhole(ctx context.Context) {
	if db := o.whole.Load(); db != nil {
		damage := checkFile(ctx, db)
		if damage == nil {
			damage = o.compareWithOthers(ctx, db)
		}
		if damage == nil || ctx.Err() != nil {
			return
		}
		o.cfg.Logger.Error("this node's file of final standings is damaged, and is out of use", "err", damage)
		o.damaged.Store(true)
		_ = o.close() // It is damaged already.
	}
	for err := o.fill(ctx); err != nil && o.cfg.Env.Sleep(ctx, copyAgainAfter); err = o.fill(ctx) {
		o.cfg.Logger.Debug("cannot copy the final standings yet", "err", err)
	}
}

func checkFile(ctx context.Context, db *DB) error {
	var finding string
	return db.conn.query(ctx, "PRAGMA quick_check(1)", nil, []value{&finding}, func() error {
		if finding != "ok" {
			return errors.New(finding)
		}
		return nil
	})
}

func countPeriods(ctx context.Context, db *DB) (count int64, _ error) {
	err := db.query(ctx, "SELECT count(*) FROM rung_periods", nil, []value{&count}, func() error { return nil })
	return count, err
}

// compareWithOthers finds a file that has lost its last writes, which SQLite takes for a crash before their commit. It
// looks more than once, as a write may be on its way to this node.
func (o *ownCopy) compareWithOthers(ctx context.Context, db *DB) (damage error) {
	for looks := 0; looks < 3 && o.cfg.Env.Sleep(ctx, time.Second); {
		source, theirs, _ := o.findSource(ctx)
		if source == nil {
			continue
		}
		own, err := countPeriods(ctx, db)
		if err != nil || own >= theirs {
			return err
		}
		damage = fmt.Errorf("it has %d final periods, and another node's has %d", own, theirs)
		looks++
	}
	return damage
}

// findSource returns the whole copy with most periods, and their number. It returns nil and no error if no journal node
// has ever had a file.
func (o *ownCopy) findSource(ctx context.Context) (source *remoteConn, periods int64, doubt error) {
	if o.damaged.Load() {
		doubt = errors.New("no other node has a whole copy")
	}
	for _, other := range o.others {
		switch state, err := other.client.Describe(ctx, new(wire.Empty)); {
		case err != nil:
			doubt = err
		case state.Damaged:
			doubt = errors.New("another node's copy is damaged")
		case state.Whole && (source == nil || state.Periods > periods):
			source, periods = &other, state.Periods
		}
	}
	if source != nil {
		return source, periods, nil
	}
	return nil, 0, doubt
}

func (o *ownCopy) fill(ctx context.Context) error {
	source, _, err := o.findSource(ctx)
	if err != nil {
		return err
	}
	path := o.cfg.Path
	// renameio syncs the marker. SQLite syncs the directory, and so the marker's name, before its first commit ends.
	err = errors.Join(renameio.WriteFile(path+partialSuffix, nil, 0o600),
		os.RemoveAll(path), os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm"))
	if err != nil {
		return err
	}
	db, err := OpenFile(o.cfg.Env, path)
	if err != nil {
		return err
	}
	err = db.Ping(ctx)
	for i := 0; i < len(allTables) && source != nil && err == nil; i++ {
		err = copyTable(ctx, source, db, allTables[i])
	}
	if err == nil {
		err = os.Remove(path + partialSuffix)
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	o.whole.Store(db)
	if o.damaged.Swap(false) {
		o.cfg.Logger.Warn("the file of final standings has been repaired from another journal node")
	}
	return nil
}

// copyTable goes through a table in the order of its key.
func copyTable(ctx context.Context, from conn, to *DB, t table) error {
	row := pointersLike(t.zeroRow())
	var lastKey []value
	for {
		statement := "SELECT * FROM " + t.name
		if lastKey != nil {
			statement += " WHERE (" + t.key() + ") > " + placeholders(t.keyColumns)
		}
		statement += fmt.Sprintf(" ORDER BY %s LIMIT %d", t.key(), rowsPerCopy)
		var rows []value
		err := from.query(ctx, statement, lastKey, row, func() error {
			rows = append(rows, fromWire(toWire(row))...)
			return nil
		})
		if err != nil || len(rows) == 0 {
			return err
		}
		if err := to.insert(ctx, t, rows...); err != nil {
			return err
		}
		lastKey = rows[len(rows)-len(row):][:t.keyColumns]
	}
}

// zeroRow has a value of each column's type.
func (t table) zeroRow() (row []value) {
	zeros := map[string]value{"int": int64(0), "text": "", "bytes": []byte(nil)}
	for column := range strings.FieldsSeq(t.columns) {
		_, kind, _ := strings.Cut(column, ":")
		row = append(row, zeros[kind])
	}
	return row
}
