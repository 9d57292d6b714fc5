package features

import (
	"context"

	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

type featuresServer struct{ r *Region }

// Call carries a call out on this node.
func (s featuresServer) Call(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	r := s.r
	reply, slot := new(wire.Reply), int(call.Slot)
	var at journal.Position
	var err error
	switch body := call.Body.(type) {
	case *wire.Call_Advance:
		reply.Surveys, err = r.advanceHere(ctx, slot, body.Advance)
		at = r.node.Replicas.Committed(slot)
	case *wire.Call_Void:
		reply.Results = make([]*stored.Record, 1)
		if reply.Results[0], err = r.voidHere(slot, body.Void); err != nil {
			reply.Results = nil
		}
		at = r.node.Replicas.Committed(slot)
	case *wire.Call_Erase:
		reply.Erasure, err = r.eraseHere(ctx, slot, body.Erase)
		at = r.node.Replicas.Committed(slot)
	case *wire.Call_Recall:
		if r.history != nil {
			_, err = r.recallHere(ctx, slot)
		}
	case *wire.Call_Query:
		reply.Answer, err = r.serveQuery(body.Query)
	case *wire.Call_ExportNext:
		reply.Answer, err = r.exports.next(body.ExportNext)
	case *wire.Call_ExportClose:
		r.exports.close(body.ExportClose)
	default:
		err = unavailable("node %s runs an older release, and does not know this call", r.cfg.Name)
	}
	reply.Position = routing.PositionToWire(at)
	return reply, err
}
