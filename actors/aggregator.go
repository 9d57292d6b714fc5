package actors

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

// topSnapshot is the head of a board, merged from all shards at one moment.
type topSnapshot struct {
	// generation numbers the rebuild that made it.
	generation uint64
	// depth is how many entries were asked for, and total how many the board had.
	depth int
	total int
	// lastKey is the key of the last entry, unless the snapshot holds the whole board. A change that ranks
	// after it leaves the snapshot valid.
	lastKey ranking.Key
	// encoded is indexed by board.Ranks. Each encoding is made when it is first needed.
	encoded [2]func() *query.Listing
}

func (s *topSnapshot) holdsWholeBoard() bool { return s.total < s.depth }

func (s *topSnapshot) covers(depth int) bool { return depth <= s.depth || s.holdsWholeBoard() }

// aggregator is the actor that keeps one table's top snapshot. It rebuilds when a reader finds the snapshot
// invalid, and not on a timer: a read must show every acknowledged write, so a timer would add rebuilds and
// save none.
type aggregator struct {
	tops  *Tops
	table board.Table
	root  *actor.RootContext
	pid   *actor.PID

	// current is nil once a change has affected it. The shards keep it and total correct under their write
	// locks, and a rebuild sets both under all their read locks.
	current    atomic.Pointer[topSnapshot]
	total      atomic.Int64
	generation atomic.Uint64
	wasRead    atomic.Bool
	retired    atomic.Bool
	// sending keeps a request from being sent behind the poison pill, where it would never be answered.
	sending sync.RWMutex

	// Only the actor uses the remaining fields. The newest snapshot is kept even when it is no longer valid,
	// because it still serves the readers that came before it was built.
	newest      *topSnapshot
	reservation memory.Reservation
}

// topRequest asks an aggregator for a snapshot that shows every write acknowledged before the reader came.
type topRequest struct {
	depth int
	// seenGeneration is the last rebuild that had begun when the reader came. Any later one will do.
	seenGeneration uint64
	reply          chan<- topReply
}

type topReply struct {
	snapshot *topSnapshot
	err      error
}

// read returns a snapshot that covers a depth, and the board's number of members. It returns no snapshot if
// the aggregator has been retired.
func (a *aggregator) read(depth int) (*topSnapshot, int, error) {
	if !a.wasRead.Load() { // Readers on different cores would contend for a flag that they all wrote.
		a.wasRead.Store(true)
	}
	seenGeneration := a.generation.Load()
	if top := a.current.Load(); top != nil && top.covers(depth) {
		// A change invalidates the snapshot before it is counted. So a total belongs with a snapshot that
		// was current both before and after the total was read.
		total := a.total.Load()
		if a.current.Load() == top && !a.retired.Load() {
			return top, int(total), nil
		}
	}
	replies := make(chan topReply, 1)
	if !a.sendUnlessRetired(topRequest{depth: depth, seenGeneration: seenGeneration, reply: replies}) {
		return nil, 0, nil
	}
	answer := <-replies
	if answer.err != nil {
		return nil, 0, answer.err
	}
	return answer.snapshot, answer.snapshot.total, nil
}

func (a *aggregator) sendUnlessRetired(req topRequest) bool {
	a.sending.RLock()
	defer a.sending.RUnlock()
	if a.retired.Load() {
		return false
	}
	a.root.Send(a.pid, req)
	return true
}

// retire has the actor stop once it has answered the requests in its mailbox.
func (a *aggregator) retire() {
	a.sending.Lock()
	a.retired.Store(true)
	a.sending.Unlock()
	a.root.Poison(a.pid)
}

// Receive implements actor.Actor.
func (a *aggregator) Receive(c actor.Context) {
	switch message := c.Message().(type) {
	case topRequest:
		answer := topReply{snapshot: a.newest}
		if top := a.newest; top == nil || top.generation <= message.seenGeneration || !top.covers(message.depth) {
			answer.snapshot, answer.err = a.rebuild(message.depth)
		}
		message.reply <- answer
	case *actor.Stopped:
		a.dropSnapshot()
		a.tops.running.Done()
	}
}

func (a *aggregator) dropSnapshot() {
	a.newest = nil
	a.current.Store(nil)
	a.reservation.Release()
}

// rebuild merges a new snapshot from the shards.
func (a *aggregator) rebuild(depth int) (_ *topSnapshot, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("merging the top of %q: panic: %v\n%s", a.table.Def.Name, cause, debug.Stack())
		}
		if err != nil {
			a.dropSnapshot()
		}
	}()
	// One deep reader should not make every later rebuild expensive, so the depth decays.
	if a.newest != nil {
		depth = max(depth, a.newest.depth*7/8)
	}
	top := &topSnapshot{generation: a.generation.Add(1), depth: depth}
	a.tops.rebuilds.Inc()
	err = a.tops.readPage(a.table, 0, depth, board.Ordinal, func(page board.Page) {
		top.fill(a.table.Def, page)
		a.keepIfRoom(top, snapshotBytes(page))
	})
	return top, err
}

func (s *topSnapshot) fill(def *board.Definition, page board.Page) {
	s.total = page.Total
	if !s.holdsWholeBoard() {
		s.lastKey = page.Entries[s.depth-1].Key(def)
	}
	for ranks := range s.encoded {
		s.encoded[ranks] = sync.OnceValue(func() *query.Listing {
			return query.NewListing(def, page.Entries, board.Ranks(ranks))
		})
	}
}

// keepIfRoom keeps a snapshot for later readers if there is memory for it. The caller must hold the read
// lock of every shard.
func (a *aggregator) keepIfRoom(top *topSnapshot, bytes int64) {
	if a.reservation.Resize(a.tops.pool, bytes) != nil {
		a.dropSnapshot()
		return
	}
	a.total.Store(int64(top.total))
	a.current.Store(top)
	a.newest = top
}

// snapshotBytes estimates the memory of a page with both of its encodings.
func snapshotBytes(page board.Page) int64 {
	const bytesPerEntry = 250
	bytes := 0
	for i := range page.Entries {
		bytes += bytesPerEntry + 3*(len(page.Entries[i].Member)+len(page.Entries[i].Meta))
	}
	return int64(bytes)
}

// observe is told of a change under a shard's write lock. No entry that ranks before bestKey has changed.
func (a *aggregator) observe(bestKey ranking.Key, membersAdded int) {
	if top := a.current.Load(); top != nil && (top.holdsWholeBoard() || bestKey.Compare(top.lastKey) <= 0) {
		a.current.Store(nil)
	}
	if membersAdded != 0 {
		a.total.Add(int64(membersAdded))
	}
}
