package actors

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/ranking"
)

const (
	// maxTopDepth is how far down a snapshot goes; deeper pages are selected from the shards.
	maxTopDepth = 1000
	// maxAggregators bounds their number, and the Tops pool their memory. Further boards are read from the shards.
	maxAggregators = 1024
	// idleAfter is how long, up to twice that, an aggregator outlives its last reader.
	idleAfter = 10 * time.Second
)

// Top returns a page of a board, encoded, on a node that holds every shard. Near the top it is a slice of a shared snapshot.
func (n *Node) Top(table board.Table, offset, limit int, ranks board.Ranks) (board.Excerpt, error) {
	if offset <= maxTopDepth-limit {
		if a := n.tops.of(table); a != nil {
			if t, total, err := a.read(offset + limit); err != nil {
				return board.Excerpt{}, err
			} else if t != nil {
				return t.encoded[ranks]().Excerpt(offset, limit, total), nil
			}
		}
	}
	var page board.Page
	err := n.Read(table, n.all, func(r board.Reader) { page = r.Page(offset, limit) })
	return page.Excerpt(table.Def, ranks), err
}

// top is the head of a board, merged from all shards at one moment.
type top struct {
	number  uint64 // of the rebuild that made it
	depth   int
	total   int
	last    ranking.Key // a change after it does not reach into the snapshot, if that is full
	encoded [2]func() *board.Listing
}

func (t *top) whole() bool           { return t.total < t.depth }
func (t *top) covers(depth int) bool { return depth <= t.depth || t.whole() }

// aggregator is the actor that keeps one table's top. It rebuilds when a reader finds the snapshot
// outdated, not on a timer: a read must show every acknowledged write, so a timer would add
// rebuilds and save none.
type aggregator struct {
	node  *Node
	table board.Table

	// current is nil once a change has reached into it. Shards keep it and total right under their
	// write locks, and a rebuild sets them under all the read locks.
	current  atomic.Pointer[top]
	total    atomic.Int64
	rebuilds atomic.Uint64
	wasRead  atomic.Bool
	retired  atomic.Bool

	mailbox sync.RWMutex // keeps requests from being sent behind the poison pill
	pid     *actor.PID
	newest  *top               // the actor's own, outdated or not
	held    memory.Reservation // for newest
}

type topRequest struct {
	depth int
	after uint64 // any later rebuild began after the reader came
	reply chan<- topReply
}

type topReply struct {
	top *top
	err error
}

// read returns no snapshot if the aggregator has been retired.
func (a *aggregator) read(depth int) (_ *top, total int, _ error) {
	if !a.wasRead.Load() {
		a.wasRead.Store(true)
	}
	after := a.rebuilds.Load()
	if t := a.current.Load(); t != nil && t.covers(depth) {
		// A change outdates the snapshot before it is counted, so a total read between two
		// sightings of one snapshot belongs with it.
		if total := a.total.Load(); a.current.Load() == t && !a.retired.Load() {
			return t, int(total), nil
		}
	}
	reply := make(chan topReply, 1)
	if !a.ask(topRequest{depth, after, reply}) {
		return nil, 0, nil
	}
	r := <-reply
	if r.err != nil {
		return nil, 0, r.err
	}
	return r.top, r.top.total, nil
}

func (a *aggregator) ask(req topRequest) bool {
	a.mailbox.RLock()
	defer a.mailbox.RUnlock()
	if a.retired.Load() {
		return false
	}
	a.node.system.Root.Send(a.pid, req)
	return true
}

// Receive implements actor.Actor.
func (a *aggregator) Receive(c actor.Context) {
	switch message := c.Message().(type) {
	case topRequest:
		reply := topReply{top: a.newest}
		if t := a.newest; t == nil || t.number <= message.after || !t.covers(message.depth) {
			reply.top, reply.err = a.rebuild(message.depth)
		}
		message.reply <- reply
	case *actor.Stopped:
		a.forget()
	}
}

func (a *aggregator) forget() {
	a.newest = nil
	a.current.Store(nil)
	a.held.Release()
}

// snapshotBytes is a page's memory with both of its encodings.
func snapshotBytes(page board.Page) int64 {
	const bytesPerEntry = 250
	bytes := 0
	for i := range page.Entries {
		bytes += bytesPerEntry + 3*(len(page.Entries[i].Member)+len(page.Entries[i].Meta))
	}
	return int64(bytes)
}

// rebuild keeps the snapshot for later readers if there is memory for that.
func (a *aggregator) rebuild(depth int) (_ *top, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("merging the top of %q: panic: %v\n%s", a.table.Def.Name, r, debug.Stack())
		}
		if err != nil {
			a.forget()
		}
	}()
	// One deep reader should not make every later rebuild dear, so the depth decays.
	if a.newest != nil {
		depth = max(depth, a.newest.depth*7/8)
	}
	t := &top{number: a.rebuilds.Add(1), depth: depth}
	a.node.metrics.topRebuilds.Inc()
	return t, a.node.Read(a.table, a.node.all, func(r board.Reader) {
		page := r.Page(0, depth)
		if t.total = page.Total; !t.whole() {
			t.last = page.Entries[depth-1].Key(a.table.Def)
		}
		for ranks := range t.encoded {
			t.encoded[ranks] = sync.OnceValue(func() *board.Listing { return board.Encode(a.table.Def, page.Entries, board.Ranks(ranks)) })
		}
		if a.held.Resize(a.node.cfg.Memory.Tops, snapshotBytes(page)) != nil {
			a.forget()
			return
		}
		a.total.Store(int64(t.total))
		a.current.Store(t)
		a.newest = t
	})
}

func (a *aggregator) observe(reach ranking.Key, members int) {
	if t := a.current.Load(); t != nil && (t.whole() || reach.Compare(t.last) <= 0) {
		a.current.Store(nil)
	}
	if members != 0 {
		a.total.Add(int64(members))
	}
}

// aggregators holds one aggregator for each table that is being read.
type aggregators struct {
	node    *Node
	byBoard sync.Map // board.TableID → *aggregator
	count   atomic.Int64

	mu    sync.Mutex // for adding and retiring
	swept time.Time
}

func (s *aggregators) find(id board.TableID) *aggregator {
	found, _ := s.byBoard.Load(id)
	a, _ := found.(*aggregator)
	return a
}

func (s *aggregators) each(do func(*aggregator)) {
	for _, found := range s.byBoard.Range {
		do(found.(*aggregator))
	}
}

// of returns nil if there is no room for another aggregator.
func (s *aggregators) of(table board.Table) *aggregator {
	if a := s.find(table.ID()); a != nil || s.count.Load() >= maxAggregators {
		return a
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.find(table.ID())
	if a == nil {
		a = &aggregator{node: s.node, table: table}
		a.pid = s.node.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }))
		s.byBoard.Store(table.ID(), a)
		s.count.Add(1)
	}
	return a
}

// observer serves one holding of a shard's write lock. An aggregator added meanwhile has no
// snapshot yet, and cannot make one until the lock is free.
func (s *aggregators) observer() board.Observer {
	if s.count.Load() == 0 {
		return nil
	}
	var last board.TableID
	var a *aggregator
	return func(id board.TableID, reach ranking.Key, members int) {
		if id != last {
			last, a = id, s.find(id)
		}
		if a != nil {
			a.observe(reach, members)
		}
	}
}

func (s *aggregators) outdateAll() { s.each(func(a *aggregator) { a.current.Store(nil) }) }

func (s *aggregators) retireIdle(now time.Time) {
	if now.Sub(s.swept) >= idleAfter {
		s.swept = now
		s.retire(func(a *aggregator) bool { return !a.wasRead.Swap(false) })
	}
}

func (s *aggregators) retireAll() { s.retire(func(*aggregator) bool { return true }) }

func (s *aggregators) retire(which func(*aggregator) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.each(func(a *aggregator) {
		if which(a) {
			// Readers stop trusting it before the shards stop telling it.
			a.mailbox.Lock()
			a.retired.Store(true)
			a.mailbox.Unlock()
			s.byBoard.Delete(a.table.ID())
			s.count.Add(-1)
			s.node.system.Root.Poison(a.pid)
		}
	})
}
