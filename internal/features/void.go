package features

import (
	"cmp"
	"context"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// voidTimeout allows for two passes over a shard's journal.
const voidTimeout = time.Minute

// Void takes one event back, and returns the outcome and where the member then stands.
func (r *Region) Void(ctx context.Context, req *wire.VoidRequest) (*stored.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, voidTimeout)
	defer cancel()
	shard := board.ShardOf(req.Member, r.Shards())
	reply, err := r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(shard), Body: &wire.Call_Void{Void: req}})
	if err != nil {
		return nil, err
	}
	r.c.Freshener.Acknowledge(shard, reply.Position.Sequence)
	return reply.Results[0], nil
}

// voidHere reads the member's events outside the shard's actor, and only the last few inside it.
func (r *Region) voidHere(shard int, req *wire.VoidRequest) (*stored.Record, error) {
	done, err := r.voids.admit()
	if err != nil {
		return nil, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(context.Background(), voidTimeout)
	defer cancel()
	for tries := 0; ; tries++ {
		record, err := (&voiding{Region: r, shard: shard, req: req}).run(ctx)
		if err == nil || problem.From(err).Code != problem.Busy || tries == 8 {
			return record, err
		}
	}
}

type voiding struct {
	*Region
	shard    int
	req      *wire.VoidRequest
	undoing  *board.Undoing
	database bool
}

// pass goes through the member's records on the board, in the present journal, from a place on.
func (v *voiding) pass(ctx context.Context, from board.Place, end journal.Position, take func(board.Place, *stored.Record) error) (*walk, error) {
	w := &walk{
		Region: v.Region, slot: v.shard, end: end, database: v.database,
		trail: Trail{Member: v.req.Member, After: history.Ref{Lineage: end.Lineage, Place: max(from, 1) - 1}},
		take: func(e history.Event) error {
			if e.Record.Event.Board != v.req.Board.Incarnation {
				return nil
			}
			return take(e.Place, e.Record)
		},
	}
	return w, w.run(ctx)
}

func (v *voiding) find(ctx context.Context, end journal.Position) (*walk, error) {
	v.undoing = board.NewUndoing(v.req.Board)
	return v.pass(ctx, 0, end, func(at board.Place, r *stored.Record) error {
		byID := v.req.Id != "" && r.Event.Id == v.req.Id && board.Counted(r)
		v.undoing.Find(at, r, byID || v.req.Ref.GetLineage() == end.Lineage && v.req.Ref.Sequence == at)
		return nil
	})
}

func (v *voiding) run(ctx context.Context) (record *stored.Record, _ error) {
	end, err := v.node.Replicas.Confirm(ctx, v.shard, false)
	if err != nil {
		return nil, err
	}
	w, err := v.find(ctx, end)
	if u := v.undoing; err == nil && (u.Target == nil || u.Start()>>16 < w.first) && v.history != nil && !v.history.Embedded() {
		v.database = true
		w, err = v.find(ctx, end)
	}
	u := v.undoing
	switch {
	case err != nil:
		return nil, err
	case (u.Target == nil || u.Start()>>16 <= w.lacks.Lost) && w.lacks.Down:
		return nil, unavailable("%s", w.lacks.Detail)
	case u.Target == nil:
		return nil, problem.New(problem.EventNotFound, "no such event of member %q counted on board %q, or it is no longer held", v.req.Member, v.req.Board.Name)
	case u.Start()>>16 <= w.lacks.Lost:
		return nil, board.ErrNotHeld
	}
	if !u.NoEffect() {
		if w, err = v.pass(ctx, u.Start(), end, u.Replay); err != nil || u.Start()>>16 <= w.lacks.Lost {
			return nil, cmp.Or(err, error(board.ErrNotHeld))
		}
	}
	v.database = false
	err = v.node.Shards.Decide(v.shard, actors.DeciderFunc(func(d *board.Draft, catalog *board.Catalog) (err error) {
		def, gone := catalog.Current(v.req.Board)
		if gone != nil {
			return gone
		}
		if now := v.node.Replicas.Committed(v.shard); now != end && !u.NoEffect() {
			_, err = v.pass(ctx, board.PlaceOf(end.Sequence+1, 0), now, u.Replay)
		}
		if err == nil {
			record, err = d.Void(def, u, v.req.KeyName)
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	return &stored.Record{Outcome: record.Outcome, After: record.After}, nil
}
