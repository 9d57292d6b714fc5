package routing

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// WriteQueue is what a Writer needs of this node's shards.
type WriteQueue interface {
	Admit(events int) *problem.Error
	Dismiss(events int)
	Stamp(writes []*board.Write) iter.Seq2[int, []actors.Write]
	Write(shard int, writes []actors.Write, done *sync.WaitGroup)
	Count(writes []*board.Write)
}

// Writer takes events to the owners of their shards.
type Writer struct {
	cfg       *Config
	queue     WriteQueue
	router    *Router
	freshener *Freshener
}

// NewWriter registers its service.
func NewWriter(freshener *Freshener, queue WriteQueue) *Writer {
	w := &Writer{cfg: freshener.cfg, queue: queue, router: freshener.router, freshener: freshener}
	wire.RegisterShardsServer(w.cfg.Services, shardsServer{w})
	return w
}

// Admission is a place in the queue for some events. It is for a caller that must know of a full
// queue before it changes anything else.
type Admission struct {
	writer *Writer
	events int
}

// Admit takes a place for some events, which must be released.
func (w *Writer) Admit(events int) (Admission, error) {
	if refusal := w.queue.Admit(events); refusal != nil {
		return Admission{}, refusal
	}
	return Admission{w, events}, nil
}

// Release gives the place up.
func (a Admission) Release() { a.writer.queue.Dismiss(a.events) }

// Write stamps the admitted events in order, and returns when each has its result. After an error none was taken.
// Writes to one member take effect in the order given. Once an event may be on its way to the journal, ctx no longer
// counts, as giving up would only lose the result.
func (a Admission) Write(ctx context.Context, writes []*board.Write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := a.writer
	if slices.ContainsFunc(writes, isPlacedByTime) {
		err := w.router.RetryWhileUnavailable(ctx, OwnerTimeout, w.cfg.Clock.Confirmed)
		if err != nil {
			return err
		}
	}
	var done sync.WaitGroup
	for shard, part := range w.queue.Stamp(writes) {
		if w.router.directory.Alone() {
			w.queue.Write(shard, part, &done)
		} else {
			done.Go(func() { w.route(shard, part) })
		}
	}
	done.Wait()
	w.queue.Count(writes)
	return nil
}

// isPlacedByTime reports that the time decides where an event goes, and not only how it ties. Such an
// event is held back while the region's time is in doubt.
func isPlacedByTime(write *board.Write) bool {
	def := write.Def
	return def != nil && (def.Periods != nil || def.Window != nil || def.Counter != nil && def.Counter.Span > 0)
}

// route takes one shard's writes to its owner. Those that are surely not taken, as when the shard
// has just moved, are always the last ones, so sending them again keeps the order.
func (w *Writer) route(shard int, writes []actors.Write) {
	directory := w.router.directory
	err := w.router.RetryWhileUnavailable(context.Background(), OwnerTimeout, func() error {
		owner, _ := directory.OwnerOf(shard)
		if owner == nil {
			return directory.NoOwner(shard)
		}
		sequence, err := w.deliver(owner, shard, writes)
		if err != nil {
			return err
		}
		w.freshener.Acknowledge(shard, sequence)
		firstNotTaken := slices.IndexFunc(writes, func(write actors.Write) bool {
			return write.Result.Refusal != nil && problem.Reroutable(write.Result.Refusal)
		})
		if firstNotTaken < 0 {
			return nil
		}
		writes = writes[firstNotTaken:]
		return writes[0].Result.Refusal
	})
	if err != nil {
		refusal := problem.From(err)
		for _, write := range writes {
			*write.Result = board.Refused(refusal)
		}
	}
}

// deliver fills in the results, and returns a sequence that covers them.
func (w *Writer) deliver(owner Node, shard int, writes []actors.Write) (uint64, error) {
	if owner.IsSelf() {
		return w.writeHere(shard, writes), nil
	}
	request := &wire.Writes{Shard: uint32(shard), Events: make([]*stored.Event, len(writes))}
	included := map[*board.Definition]bool{nil: true}
	for i, write := range writes {
		request.Events[i] = write.Event
		if !included[write.Board] {
			included[write.Board] = true
			request.Definitions = append(request.Definitions, stored.DefinitionOf(write.Board))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), transport.CallTimeout)
	defer cancel()
	reply, err := wire.NewShardsClient(owner.Conn()).Write(ctx, request)
	if err != nil {
		return 0, err
	}
	for i, result := range reply.Results {
		*writes[i].Result = result.Result()
	}
	return reply.Sequence, nil
}

func (w *Writer) writeHere(shard int, writes []actors.Write) (sequence uint64) {
	var done sync.WaitGroup
	w.queue.Write(shard, writes, &done)
	done.Wait()
	sequence = w.cfg.Replicas.Applied(shard)
	return sequence
}

// shardsServer implements wire.ShardsServer.
type shardsServer struct{ writer *Writer }

func (s shardsServer) Write(_ context.Context, request *wire.Writes) (*wire.WriteResults, error) {
	w := s.writer
	admission, err := w.Admit(len(request.Events))
	if err != nil {
		// Busy would tell the sender that nothing of its request was taken, and this is only a part of that.
		return nil, unavailable("on node %s, %v", w.cfg.Self().Name, err)
	}
	defer admission.Release()

	definitions := make(map[board.Incarnation]*board.Definition, len(request.Definitions))
	for _, def := range request.Definitions {
		definitions[def.Incarnation] = def.Domain()
	}
	results := make([]board.Result, len(request.Events))
	writes := make([]actors.Write, len(request.Events))
	for i, event := range request.Events {
		writes[i] = actors.Write{Board: definitions[event.Board], Event: event, Result: &results[i]}
	}
	reply := &wire.WriteResults{Results: make([]*stored.Record, len(writes))}
	reply.Sequence = w.writeHere(int(request.Shard), writes)
	for i, result := range results {
		reply.Results[i] = stored.RecordOf(result)
	}
	return reply, nil
}
