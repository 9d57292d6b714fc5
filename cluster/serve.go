package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// callTimeout is longer than an owner takes to give up on an append.
const callTimeout = 8 * time.Second

func positionOf(p *wire.Position) journal.Position {
	return journal.Position{Lineage: p.GetLineage(), Sequence: p.GetSequence()}
}

func wirePosition(p journal.Position) *wire.Position {
	return &wire.Position{Lineage: p.Lineage, Sequence: p.Sequence}
}

func (r *Region) serveRemote(call *wire.Call) (reply *wire.Reply) {
	defer func() {
		if cause := recover(); cause != nil {
			r.logger.Error("a call from another node failed", "err", fmt.Sprintf("panic: %v\n%s", cause, debug.Stack()))
			reply = &wire.Reply{Refusal: stored.RefusalOf(errors.New("another node failed; its log has the cause"))}
		}
	}()
	if !closed(r.running) {
		return &wire.Reply{Refusal: stored.RefusalOf(unavailable("node %s is starting", r.cfg.Name))}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return r.serve(ctx, call)
}

// serve carries a call out on this node.
func (r *Region) serve(ctx context.Context, call *wire.Call) *wire.Reply {
	reply, slot := new(wire.Reply), int(call.Slot)
	var at journal.Position
	var err error
	switch body := call.Body.(type) {
	case *wire.Call_Poll:
		reply.Time = r.clock.Read().Wall.UnixNano()
		for slot := range r.slots {
			reply.Copies = append(reply.Copies, r.describeCopy(slot))
		}
	case *wire.Call_Write:
		reply.Results, err = r.serveWrites(slot, body.Write)
		at.Sequence, _ = r.node.Applied(slot)
	case *wire.Call_Change:
		reply.Changed = r.node.Change(body.Change)
		at.Sequence, _ = r.node.Applied(slot)
	case *wire.Call_Confirm:
		at, err = r.node.Confirm(ctx, slot, body.Confirm)
	case *wire.Call_Leases:
		reply.Leases = r.leases()
	case *wire.Call_Feed:
		reply.Feed, err = r.feedHere(ctx, body.Feed)
	case *wire.Call_Advance:
		reply.Surveys, err = r.advanceHere(ctx, slot, body.Advance)
		at = r.node.Committed(slot)
	case *wire.Call_Void:
		reply.Results = make([]*stored.Record, 1)
		if reply.Results[0], err = r.voidHere(slot, body.Void); err != nil {
			reply.Results = nil
		}
		at = r.node.Committed(slot)
	case *wire.Call_Erase:
		reply.Erasure, err = r.eraseHere(ctx, slot, body.Erase)
		at = r.node.Committed(slot)
	case *wire.Call_Recall:
		if r.history != nil {
			_, err = r.recallHere(ctx, slot)
		}
	case *wire.Call_Acknowledge:
		r.slots[slot].acknowledge(body.Acknowledge)
	case *wire.Call_Checkpoint:
		r.store.Log(slot).WantCheckpoint()
	case *wire.Call_Release:
		at, err = r.net.release(ctx, slot)
	case *wire.Call_Query:
		reply.Answer, err = r.serveQuery(body.Query)
	case *wire.Call_ExportNext:
		reply.Answer, err = r.exports.next(body.ExportNext)
	case *wire.Call_ExportClose:
		r.exports.close(body.ExportClose)
	case *wire.Call_Restore:
		at, err = r.node.Restore(ctx, slot, body.Restore)
	case *wire.Call_Sources:
		reply.Sources, at, err = r.Queues().serveSources(ctx, slot, body.Sources)
	case *wire.Call_Digest:
		reply.Digest, at, err = r.node.Digest(slot)
	case *wire.Call_Rebuild:
		err = r.node.Rebuild(ctx, slot, errors.New("its copy differs from the journal"))
	case *wire.Call_Scan:
		for _, damage := range r.store.Scan() {
			r.logger.Error("a scan of this node's files found damage", "err", damage)
			reply.Damage = append(reply.Damage, damage.Error())
		}
	default:
		err = unavailable("node %s runs an older release, and does not know this call", r.cfg.Name)
	}
	reply.Position, reply.Refusal = wirePosition(at), stored.RefusalOf(err)
	return reply
}
