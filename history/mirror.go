package history

import (
	"context"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

// MirrorConfig describes a cluster without a database server.
type MirrorConfig struct {
	// Seats has a connection to each journal node, in the order of --join.
	Seats []grpc.ClientConnInterface
	// Seat is this node's place among them, from 1, or 0. Path is its file if it has one.
	Seat     int
	Path     string
	Services grpc.ServiceRegistrar
	Env      env.Env
	Logger   *slog.Logger
}

// Mirror keeps the same SQLite file on every journal node.
//
// A write succeeds only if all of them take it, and its caller repeats it until then. So any whole copy can answer a
// read of what has been stored, and a period leaves memory only when every journal node has it. While one is down,
// periods wait in memory.
type Mirror struct {
	// DB reads from any copy, and writes to all.
	DB  *DB
	own *ownCopy
}

// NewMirror registers the service that answers for this node's file. DB must be closed.
func NewMirror(cfg MirrorConfig) (*Mirror, error) {
	m := new(Mirror)
	all := &mirroredConn{}
	var others []remoteConn
	for i, seat := range cfg.Seats {
		remote := remoteConn{wire.NewHistoryCopyClient(seat)}
		one := &DB{Kind: "sqlite", conn: remote, env: cfg.Env}
		if i+1 == cfg.Seat {
			all.copies = slices.Insert(all.copies, 0, one)
		} else {
			all.copies = append(all.copies, one)
			others = append(others, remote)
		}
	}
	m.DB = &DB{Kind: "sqlite", conn: all, env: cfg.Env, copies: all.copies}
	if cfg.Seat == 0 {
		return m, nil
	}
	m.own = &ownCopy{cfg: cfg, others: others}
	all.own = m.own
	wire.RegisterHistoryCopyServer(cfg.Services, copyServer{m.own})
	return m, m.own.open()
}

// Run checks this node's file, and copies another node's if it is missing or damaged.
func (m *Mirror) Run(ctx context.Context) error {
	if m.own != nil {
		m.own.makeWhole(ctx)
	}
	return nil
}

// Whole returns nil once this node's copy, if it should have one, is whole.
func (m *Mirror) Whole() error {
	if m.own != nil && m.own.whole.Load() == nil {
		return problem.New(problem.Unavailable, "it is copying the final standings from another journal node")
	}
	return nil
}

// mirroredConn is all the copies together. This node's own comes first.
type mirroredConn struct {
	remoteConn // for the methods that do nothing
	copies     []*DB
	own        *ownCopy
}

// query passes no row on before a copy has answered in full, so it can go on to the next.
func (c *mirroredConn) query(ctx context.Context, statement string, args, into []value, each func() error) (err error) {
	for _, one := range c.copies {
		answered := false
		err = one.conn.query(ctx, statement, args, into, func() error {
			answered = true
			return each()
		})
		if err == nil || answered {
			break
		}
	}
	return err
}

func (c *mirroredConn) insert(ctx context.Context, t table, rows []value) error {
	return inEach(c.copies, func(one *DB) error { return one.conn.insert(ctx, t, rows) })
}

func (c *mirroredConn) change(ctx context.Context, t table, set, where string, args ...value) error {
	return inEach(c.copies, func(one *DB) error { return one.conn.change(ctx, t, set, where, args...) })
}

func (c *mirroredConn) scrub(ctx context.Context) error {
	return inEach(c.copies, func(one *DB) error { return one.conn.scrub(ctx) })
}

func (c *mirroredConn) close() error {
	if c.own == nil {
		return nil
	}
	return c.own.close()
}

// inEach works on all copies at once, and on the others even if one fails.
func inEach(copies []*DB, do func(*DB) error) error {
	var group errgroup.Group
	for _, one := range copies {
		group.Go(func() error { return do(one) })
	}
	return group.Wait()
}
