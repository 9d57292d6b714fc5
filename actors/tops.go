package actors

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

const (
	// maxTopDepth is how far down a board a snapshot goes. Deeper pages are selected from the shards.
	maxTopDepth = 1000
	// maxAggregators bounds the number of aggregators, as the Tops pool bounds their memory. Further boards
	// are read from the shards.
	maxAggregators = 1024
	// An aggregator outlives its last reader by at least idleAfter, and by at most twice that.
	idleAfter = 10 * time.Second
)

// Tops serves the first pages of boards from snapshots that readers share. It keeps one aggregator for
// each table that is being read.
type Tops struct {
	pool     *memory.Pool
	shards   *Shards
	rebuilds prometheus.Counter

	byTable sync.Map // It maps a board.TableID to an *aggregator.
	count   atomic.Int64
	running sync.WaitGroup

	// mu is held to add or retire an aggregator.
	mu sync.Mutex
	// root is nil unless the node is running.
	root *actor.RootContext

	lastIdleCheck time.Time // Only retireIdle uses it.
}

func (t *Tops) start(root *actor.RootContext) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.root = root
}

// stop returns when every aggregator has stopped. Later pages are read from the shards.
func (t *Tops) stop() {
	t.mu.Lock()
	t.root = nil
	t.mu.Unlock()
	t.retireAll()
	t.running.Wait()
}

// Top returns an encoded page of a board, on a node that holds every shard. A page near the top is a slice
// of a shared snapshot.
func (t *Tops) Top(table board.Table, offset, limit int, ranks board.Ranks) (query.Excerpt, error) {
	if offset <= maxTopDepth-limit {
		if a := t.findOrStart(table); a != nil && a.table.Def.LastConversion() == table.Def.LastConversion() {
			top, total, err := a.read(offset + limit)
			if err != nil {
				return query.Excerpt{}, err
			}
			if top != nil {
				return top.encoded[ranks]().Excerpt(offset, limit, total), nil
			}
		}
	}
	var page board.Page
	err := t.readPage(table, offset, limit, ranks, func(read board.Page) { page = read })
	return query.NewExcerpt(table.Def, page, ranks), err
}

// readPage passes a page to use while it still holds the read lock of every shard.
func (t *Tops) readPage(table board.Table, offset, limit int, ranks board.Ranks, use func(board.Page)) error {
	return t.shards.Read(table, t.shards.AllShards(), func(source *query.Shards) {
		page, _ := query.Top(context.Background(), source, offset, limit, ranks) // This source never fails.
		use(page)
	})
}

func (t *Tops) find(id board.TableID) *aggregator {
	found, _ := t.byTable.Load(id)
	a, _ := found.(*aggregator)
	return a
}

// findOrStart returns nil if the table has no aggregator and cannot be given one.
func (t *Tops) findOrStart(table board.Table) *aggregator {
	known := t.find(table.ID())
	if known != nil && known.table.Def.Version < table.Def.Version { // Its pages are encoded by the old rules.
		t.retireIf(func(a *aggregator) bool { return a == known })
	} else if known != nil || t.count.Load() >= maxAggregators {
		return known
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.find(table.ID()); a != nil || t.root == nil {
		return a
	}
	a := &aggregator{tops: t, table: table, root: t.root}
	t.running.Add(1)
	a.pid = t.root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }))
	t.byTable.Store(table.ID(), a)
	t.count.Add(1)
	return a
}

// observer returns what tells the aggregators of a shard's changes. It is valid while the shard holds its
// write lock once. An aggregator that is added meanwhile misses nothing: it has no snapshot yet, and cannot
// build one until the lock is free.
func (t *Tops) observer() shard.Observer {
	if t.count.Load() == 0 {
		return nil
	}
	var lastTable board.TableID
	var a *aggregator
	return func(id board.TableID, bestKey ranking.Key, membersAdded int) {
		if id != lastTable {
			lastTable = id
			a = t.find(id)
		}
		if a != nil {
			a.observe(bestKey, membersAdded)
		}
	}
}

// invalidateAll has every snapshot rebuilt before it is read again.
func (t *Tops) invalidateAll() {
	for _, a := range t.byTable.Range {
		a.(*aggregator).current.Store(nil)
	}
}

// retireIdle retires, once in idleAfter, the aggregators that have not been read since the last time.
func (t *Tops) retireIdle(now time.Time) {
	if now.Sub(t.lastIdleCheck) >= idleAfter {
		t.lastIdleCheck = now
		t.retireIf(func(a *aggregator) bool { return !a.wasRead.Swap(false) })
	}
}

func (t *Tops) retireAll() { t.retireIf(func(*aggregator) bool { return true }) }

func (t *Tops) retireIf(shouldRetire func(*aggregator) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, found := range t.byTable.Range {
		if a := found.(*aggregator); shouldRetire(a) {
			// Readers must stop trusting the aggregator before the shards stop telling it of changes.
			a.retire()
			t.byTable.Delete(id)
			t.count.Add(-1)
		}
	}
}
