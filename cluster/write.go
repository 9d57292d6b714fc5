package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// writePatience is how long a write waits for a shard that is moving or has no owner.
const writePatience = 3 * time.Second

// Write stamps the events in order, and returns when each has its result. After an error none was
// taken. Writes to one member take effect in the order given.
func (r *Region) Write(writes []*actors.Write) error {
	admission, err := r.Admit(len(writes))
	if err != nil {
		return err
	}
	defer admission.Release()
	return admission.Write(writes)
}

// Admission is a place in the queue for some events. It is for a caller that must know of a full
// queue before it changes anything else.
type Admission struct {
	region *Region
	events int
}

// Admit takes a place for some events, which must be released.
func (r *Region) Admit(events int) (Admission, error) {
	if refusal := r.node.Admit(events); refusal != nil {
		return Admission{}, refusal
	}
	return Admission{r, events}, nil
}

// Release gives the place up.
func (a Admission) Release() { a.region.node.Dismiss(a.events) }

// Write is Region.Write for events that have been admitted.
func (a Admission) Write(writes []*actors.Write) error {
	r := a.region
	if err := r.awaitTime(writes); err != nil {
		return err
	}
	r.node.Requests.Add(1)
	var done sync.WaitGroup
	for shard, part := range r.node.Stamp(writes) {
		if r.net == nil {
			r.node.Write(shard, part, &done)
		} else {
			done.Go(func() { r.route(shard, part) })
		}
	}
	done.Wait()
	r.node.Count(writes)
	return nil
}

// route takes one shard's writes to its owner. Those that are surely not taken, as when the shard
// has just moved, are always the last ones, so sending them again keeps the order.
func (r *Region) route(shard int, writes []*actors.Write) {
	err := r.persist(context.Background(), writePatience, func() error {
		owner, _ := r.ownerOf(shard)
		if owner == nil {
			return r.ownerless(shard)
		}
		sequence, err := r.deliver(owner, shard, writes)
		if err != nil {
			return err
		}
		r.slots[shard].acknowledge(sequence)
		rest := slices.IndexFunc(writes, func(w *actors.Write) bool {
			return w.Result.Refusal != nil && w.Result.Refusal.Code == problem.Unavailable
		})
		if rest < 0 {
			return nil
		}
		writes = writes[rest:]
		return writes[0].Result.Refusal
	})
	if err != nil {
		refusal := problem.From(err)
		for _, w := range writes {
			w.Result = actors.Result{Refusal: refusal}
		}
	}
}

// deliver fills in the results, and returns a sequence that covers them.
func (r *Region) deliver(owner *peer, shard int, writes []*actors.Write) (uint64, error) {
	if owner == here {
		r.writeHere(shard, writes)
		sequence, _ := r.node.Applied(shard)
		return sequence, nil
	}
	body, sent := &wire.Writes{Events: make([]*stored.Event, len(writes))}, map[*board.Definition]bool{nil: true}
	for i, w := range writes {
		if body.Events[i] = w.Event; !sent[w.Board] {
			body.Definitions, sent[w.Board] = append(body.Definitions, w.Board), true
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	reply, err := r.ask(ctx, owner, &wire.Call{Slot: uint32(shard), Body: &wire.Call_Write{Write: body}})
	if err != nil {
		return 0, err
	}
	for i, result := range reply.Results {
		writes[i].Result = actors.Result{Refusal: result.Refusal.Problem(), Outcome: result.Outcome, Standing: result.After}
	}
	return reply.Position.Sequence, nil
}

func (r *Region) writeHere(shard int, writes []*actors.Write) {
	var done sync.WaitGroup
	r.node.Write(shard, writes, &done)
	done.Wait()
}

func (r *Region) serveWrites(shard int, body *wire.Writes) ([]*stored.Record, error) {
	if refusal := r.node.Admit(len(body.Events)); refusal != nil {
		return nil, unavailable("on node %s, %s", r.cfg.Name, refusal.Detail) // only a part of its request is refused
	}
	defer r.node.Dismiss(len(body.Events))
	defs := make(map[board.Incarnation]*board.Definition, len(body.Definitions))
	for _, def := range body.Definitions {
		defs[def.Incarnation] = def
	}
	all, writes := make([]actors.Write, len(body.Events)), make([]*actors.Write, len(body.Events))
	for i, e := range body.Events {
		all[i], writes[i] = actors.Write{Board: defs[e.Board], Event: e}, &all[i]
	}
	r.writeHere(shard, writes)
	results := make([]*stored.Record, len(writes))
	for i, w := range writes {
		if results[i] = (&stored.Record{Outcome: w.Result.Outcome, After: w.Result.Standing}); w.Result.Refusal != nil {
			results[i].Refusal = stored.RefusalOf(w.Result.Refusal)
		}
	}
	return results, nil
}

// Change has the catalog's owner decide some requests, in order.
func (r *Region) Change(keyName string, requests ...*wire.CatalogRequest) (results []*wire.CatalogResult, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), writePatience+callTimeout)
	defer cancel()
	slot := r.catalogSlot()
	err := r.persist(ctx, writePatience, func() error {
		body := &wire.CatalogRequests{Requests: requests[len(results):], KeyName: keyName}
		reply, err := r.askOwner(ctx, &wire.Call{Slot: uint32(slot), Body: &wire.Call_Change{Change: body}}, 0)
		if err != nil {
			return err
		}
		r.slots[slot].acknowledge(reply.Position.Sequence)
		for _, result := range reply.Changed {
			if refusal := result.Refusal.Problem(); refusal != nil && refusal.Code.Retryable() && refusal.Code != problem.MemoryFull {
				return refusal
			}
			results = append(results, result)
		}
		return nil
	})
	return results, err
}

// BoardsToWrite returns the catalog with every change that has been acknowledged. A write that went
// by an older one could land on a board's deleted incarnation, and be lost.
func (r *Region) BoardsToWrite() (*board.Catalog, error) {
	err := r.persist(context.Background(), writePatience, func() error {
		if r.net == nil {
			return nil
		}
		if now := time.Now(); !r.current(r.catalogSlot(), now) {
			return r.confirmAll([]int{r.catalogSlot()}, now, false)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r.node.Boards()
}
