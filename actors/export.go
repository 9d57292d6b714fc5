package actors

import (
	"iter"
	"sync"
	"sync/atomic"

	"github.com/jonboulle/clockwork"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

const (
	// MaxExports bounds the callers' exports that are under way. Those of background work do not count.
	MaxExports = 16
	// entriesPerChunk is how many entries an export reads from its views at a time.
	entriesPerChunk = 64
)

var errExportEnded = problem.New(problem.MemoryFull, "the export was ended, as the node has no memory left to keep "+
	"the board as it was when the export began; read it faster, or raise --memory-limit")

// Exports opens exports of this node's shards, and bounds their number and their memory. An export takes
// memory as writes go on, because its views keep the old versions of what changes.
type Exports struct {
	clock  clockwork.Clock
	pool   *memory.Pool
	shards *Shards

	mu sync.Mutex
	// open holds the callers' exports that are under way.
	open map[*exportViews]struct{}
}

func newExports(cfg *Config, shards *Shards) *Exports {
	return &Exports{clock: cfg.Env.Clock, pool: cfg.Memory.Exports, shards: shards, open: map[*exportViews]struct{}{}}
}

// Export begins an export of some shards. An export for background work does not count towards MaxExports,
// and is never ended to free memory.
func (x *Exports) Export(table board.Table, shards []int, background bool) (*query.Export, error) {
	views := &exportViews{clock: x.clock}
	views.lastRead.Store(x.clock.Now().UnixNano())
	if !background {
		if err := x.add(views); err != nil {
			return nil, err
		}
	}
	export := new(query.Export)
	export.OnClose(func() {
		views.close()
		x.remove(views)
	})
	var opened []*ranking.View
	for _, number := range shards {
		view, err := views.open(x.shards.byNumber[number], table)
		if err != nil {
			export.Close()
			return nil, err
		}
		if view != nil {
			opened = append(opened, view)
			export.Total += view.Len()
		}
	}
	if err := x.shards.catalog.checkNotDeleted(table.Def); err != nil {
		export.Close()
		return nil, err
	}
	export.Entries = func(yield func(board.Entry) bool) {
		export.Err = views.read(query.ViewEntries(table.Def, opened), yield)
	}
	return export, nil
}

func (x *Exports) add(views *exportViews) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.open) >= MaxExports {
		return problem.New(problem.Busy, "the limit of %d exports are under way", MaxExports)
	}
	x.open[views] = struct{}{}
	return nil
}

func (x *Exports) remove(views *exportViews) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.open, views)
}

// enforceMemoryLimit ends exports while they pin more memory than their pool has. The export whose reader
// has been idle longest goes first. The caller must hold no shard's lock.
func (x *Exports) enforceMemoryLimit() {
	if !x.pool.OverCapacity() {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.pool.OverCapacity() {
		var idlest *exportViews
		for views := range x.open {
			if views.pinnedBytes() > 0 && (idlest == nil || views.lastRead.Load() < idlest.lastRead.Load()) {
				idlest = views
			}
		}
		if idlest == nil {
			return
		}
		idlest.close()
	}
}

// exportViews holds one export's views of the shards. They can be closed at any time, even while the
// export's reader is stalled, because the reader holds mu only while it takes a chunk of entries.
type exportViews struct {
	clock    clockwork.Clock
	lastRead atomic.Int64 // It is in Unix nanoseconds.

	mu     sync.Mutex
	views  []shardView
	closed bool
}

type shardView struct {
	shard *shardMachine
	view  *ranking.View
}

// open adds a view of one shard's part of a table. It returns nil if the shard has no such part.
func (v *exportViews) open(s *shardMachine, table board.Table) (*ranking.View, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, errExportEnded
	}
	view, err := s.openView(table, func(*shard.State) {})
	if view != nil {
		v.views = append(v.views, shardView{shard: s, view: view})
	}
	return view, err
}

// read passes on entries that come from the views, until the views are closed.
func (v *exportViews) read(entries iter.Seq[board.Entry], yield func(board.Entry) bool) error {
	next, stop := iter.Pull(inChunks(entries))
	defer stop()
	for {
		chunk, err := v.nextChunk(next)
		if len(chunk) == 0 {
			return err
		}
		for _, entry := range chunk {
			if !yield(entry) {
				return nil
			}
		}
	}
}

func (v *exportViews) nextChunk(next func() ([]board.Entry, bool)) ([]board.Entry, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, errExportEnded
	}
	v.lastRead.Store(v.clock.Now().UnixNano())
	chunk, _ := next()
	return chunk, nil
}

// inChunks groups entries. It reuses one slice for all chunks.
func inChunks(entries iter.Seq[board.Entry]) iter.Seq[[]board.Entry] {
	return func(yield func([]board.Entry) bool) {
		chunk := make([]board.Entry, 0, entriesPerChunk)
		for entry := range entries {
			chunk = append(chunk, entry)
			if len(chunk) < entriesPerChunk {
				continue
			}
			if !yield(chunk) {
				return
			}
			chunk = chunk[:0]
		}
		yield(chunk)
	}
}

func (v *exportViews) pinnedBytes() (bytes int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, opened := range v.views {
		opened.shard.mu.RLock()
		bytes += opened.view.Pinned()
		opened.shard.mu.RUnlock()
	}
	return bytes
}

func (v *exportViews) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, opened := range v.views {
		opened.shard.closeView(opened.view)
	}
	v.views = nil
	v.closed = true
}
