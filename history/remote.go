package history

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
)

// valuesPerCall keeps the rows of one call to a few megabytes.
const valuesPerCall = 20_000

// toWire takes values, or pointers to them.
func toWire(values []value) []*wire.HistoryValue {
	converted := make([]*wire.HistoryValue, len(values))
	for i, v := range values {
		converted[i] = new(wire.HistoryValue)
		switch v := reflect.Indirect(reflect.ValueOf(v)); v.Kind() {
		case reflect.String:
			converted[i].Kind = &wire.HistoryValue_Text{Text: []byte(v.String())}
		case reflect.Slice:
			converted[i].Kind = &wire.HistoryValue_Data{Data: v.Bytes()}
		default:
			converted[i].Kind = &wire.HistoryValue_Number{Number: v.Int()}
		}
	}
	return converted
}

func fromWire(values []*wire.HistoryValue) []value {
	converted := make([]value, len(values))
	for i, v := range values {
		switch kind := v.Kind.(type) {
		case *wire.HistoryValue_Text:
			converted[i] = string(kind.Text)
		case *wire.HistoryValue_Data:
			converted[i] = kind.Data
		default:
			converted[i] = v.GetNumber()
		}
	}
	return converted
}

// pointersLike returns a pointer to a new variable of each value's type.
func pointersLike(values []value) []value {
	pointers := make([]value, len(values))
	for i, v := range values {
		pointers[i] = reflect.New(reflect.TypeOf(v)).Interface()
	}
	return pointers
}

// remoteConn is the SQLite file of a journal node, which may be this one.
type remoteConn struct{ client wire.HistoryCopyClient }

// plain drops an error's problem code, which would tell a caller of the API to send a write again.
func plain(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}

func (c remoteConn) query(ctx context.Context, statement string, args, into []value, each func() error) error {
	reply, err := c.client.Query(
		ctx, &wire.HistoryStatement{Text: statement, Values: toWire(args), Columns: toWire(into)})
	if err != nil {
		return plain(err)
	}
	for row := range slices.Chunk(fromWire(reply.Values), len(into)) {
		for i, v := range row {
			target := reflect.ValueOf(into[i]).Elem()
			target.Set(reflect.ValueOf(v).Convert(target.Type()))
		}
		if err := each(); err != nil {
			return err
		}
	}
	return nil
}

func (c remoteConn) insert(ctx context.Context, t table, rows []value) error {
	width := len(t.names())
	for part := range slices.Chunk(rows, valuesPerCall/width*width) {
		throttle.Yield(ctx)
		if _, err := c.client.Insert(ctx, &wire.HistoryStatement{Table: t.name, Values: toWire(part)}); err != nil {
			return plain(err)
		}
	}
	return nil
}

func (c remoteConn) change(ctx context.Context, t table, set, where string, args ...value) error {
	_, err := c.client.Change(ctx, &wire.HistoryStatement{Table: t.name, Set: set, Text: where, Values: toWire(args)})
	return plain(err)
}

func (c remoteConn) scrub(ctx context.Context) error {
	_, err := c.client.Scrub(ctx, new(wire.Empty))
	return plain(err)
}

// The node that has the file makes its tables, and it takes no events.
func (remoteConn) create(context.Context, table) error { return nil }
func (remoteConn) indexArrivals(context.Context) error { return nil }
func (remoteConn) rowsPerDelete() int64                { return 0 }
func (remoteConn) distinct(table) string               { return "" }
func (remoteConn) close() error                        { return nil }

// copyServer implements wire.HistoryCopyServer.
type copyServer struct{ own *ownCopy }

func (s copyServer) Describe(ctx context.Context, _ *wire.Empty) (_ *wire.HistoryCopyState, err error) {
	state := &wire.HistoryCopyState{Damaged: s.own.damaged.Load()}
	if db := s.own.whole.Load(); db != nil {
		state.Whole = true
		state.Periods, err = countPeriods(ctx, db)
	}
	return state, err
}

func (s copyServer) use(ctx context.Context, run func(context.Context, conn) error) error {
	db := s.own.whole.Load()
	if db == nil {
		return problem.New(problem.Unavailable, "a journal node is still copying the final standings")
	}
	return db.use(ctx, func(ctx context.Context) error { return run(ctx, db.conn) })
}

func (s copyServer) useTable(ctx context.Context, name string, run func(context.Context, conn, table) error) error {
	at := slices.IndexFunc(allTables, func(t table) bool { return t.name == name })
	if at < 0 {
		return fmt.Errorf("there is no table %q", name)
	}
	return s.use(ctx, func(ctx context.Context, c conn) error { return run(ctx, c, allTables[at]) })
}

func (s copyServer) Query(ctx context.Context, request *wire.HistoryStatement) (*wire.HistoryValues, error) {
	reply := new(wire.HistoryValues)
	row := pointersLike(fromWire(request.Columns))
	return reply, s.use(ctx, func(ctx context.Context, c conn) error {
		return c.query(ctx, request.Text, fromWire(request.Values), row, func() error {
			reply.Values = append(reply.Values, toWire(row)...)
			return nil
		})
	})
}

func (s copyServer) Insert(ctx context.Context, request *wire.HistoryStatement) (*wire.Empty, error) {
	return new(wire.Empty), s.useTable(ctx, request.Table, func(ctx context.Context, c conn, t table) error {
		return c.insert(ctx, t, fromWire(request.Values))
	})
}

func (s copyServer) Change(ctx context.Context, request *wire.HistoryStatement) (*wire.Empty, error) {
	return new(wire.Empty), s.useTable(ctx, request.Table, func(ctx context.Context, c conn, t table) error {
		return c.change(ctx, t, request.Set, request.Text, fromWire(request.Values)...)
	})
}

func (s copyServer) Scrub(ctx context.Context, _ *wire.Empty) (*wire.Empty, error) {
	return new(wire.Empty), s.use(ctx, func(ctx context.Context, c conn) error { return c.scrub(ctx) })
}
