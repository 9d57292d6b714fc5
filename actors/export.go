package actors

import (
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/ranking"
)

const (
	// MaxExports bounds callers' exports under way. Those of background work do not count.
	MaxExports = 16
	// entriesPerRun is how many entries an export reads from its views at a time.
	entriesPerRun = 64
)

var errExportCut = problem.New(problem.MemoryFull, "the export was ended, as the node has no memory left to keep "+
	"the board as it was when the export began; read it faster, or raise --memory-limit")

// Export is a whole board, each shard as of one moment. Writes go on while it is read.
type Export struct {
	Total int
	// Entries can be ranged over once.
	Entries iter.Seq[board.Entry]
	// Err is set if Entries ended early.
	Err error

	closers []func()
}

// OnClose adds to what Close does.
func (e *Export) OnClose(release func()) { e.closers = append(e.closers, release) }

// Close must be called, and is safe to repeat.
func (e *Export) Close() {
	for _, release := range e.closers {
		release()
	}
	e.closers = nil
}

// Export begins an export of some shards. One for background work neither waits for callers' exports
// nor is ended for their sake.
func (n *Node) Export(t board.Table, shards []int, background bool) (*Export, error) {
	source := new(exportSource)
	source.lastRead.Store(time.Now().UnixNano())
	if !background {
		if err := n.exports.add(source); err != nil {
			return nil, err
		}
	}
	e := new(Export)
	e.OnClose(func() {
		source.close()
		n.exports.remove(source)
	})
	var views []*ranking.View
	for _, i := range shards {
		view, err := source.open(n.shards[i], t)
		if err != nil {
			e.Close()
			return nil, err
		}
		if view != nil {
			views = append(views, view)
			e.Total += view.Len()
		}
	}
	if err := n.stillThere(t.Def); err != nil {
		e.Close()
		return nil, err
	}
	e.Entries = func(yield func(board.Entry) bool) { e.Err = source.read(board.Export(t.Def, views), yield) }
	return e, nil
}

// exportSource holds an export's views. They can be closed at any time, even while the export's
// reader is stalled, as the reader holds mu only while it takes a run of entries from them.
type exportSource struct {
	mu       sync.Mutex
	views    []shardView
	closed   bool
	lastRead atomic.Int64 // in Unix nanoseconds
}

type shardView struct {
	shard *shard
	view  *ranking.View
}

func (x *exportSource) open(s *shard, t board.Table) (*ranking.View, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case x.closed:
		return nil, errExportCut
	case s.data == nil:
		return nil, s.unreadable()
	case s.data.Replaced(t.Def):
		return nil, board.ErrReplaced
	}
	view := s.data.View(t)
	if view != nil {
		x.views = append(x.views, shardView{s, view})
	}
	return view, nil
}

func (x *exportSource) read(entries iter.Seq[board.Entry], yield func(board.Entry) bool) error {
	next, stop := iter.Pull(inRuns(entries))
	defer stop()
	for {
		run, err := x.nextRun(next)
		if len(run) == 0 {
			return err
		}
		for _, entry := range run {
			if !yield(entry) {
				return nil
			}
		}
	}
}

func (x *exportSource) nextRun(next func() ([]board.Entry, bool)) ([]board.Entry, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed {
		return nil, errExportCut
	}
	x.lastRead.Store(time.Now().UnixNano())
	run, _ := next()
	return run, nil
}

// inRuns reuses one slice for all runs.
func inRuns(entries iter.Seq[board.Entry]) iter.Seq[[]board.Entry] {
	return func(yield func([]board.Entry) bool) {
		run := make([]board.Entry, 0, entriesPerRun)
		for entry := range entries {
			run = append(run, entry)
			if len(run) < entriesPerRun {
				continue
			}
			if !yield(run) {
				return
			}
			run = run[:0]
		}
		yield(run)
	}
}

func (x *exportSource) pinned() (bytes int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, v := range x.views {
		v.shard.mu.RLock()
		bytes += v.view.Pinned()
		v.shard.mu.RUnlock()
	}
	return bytes
}

func (x *exportSource) close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, v := range x.views {
		v.shard.closeView(v.view)
	}
	x.views, x.closed = nil, true
}

// exports are the callers' exports that are under way.
type exports struct {
	pool *memory.Pool
	mu   sync.Mutex
	open map[*exportSource]struct{}
}

func (x *exports) add(source *exportSource) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.open) >= MaxExports {
		return problem.New(problem.Busy, "the limit of %d exports are under way", MaxExports)
	}
	x.open[source] = struct{}{}
	return nil
}

func (x *exports) remove(source *exportSource) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.open, source)
}

// shed ends exports while they keep more of the boards' past than there is memory for. The one whose
// reader has been idle longest goes first. The caller must hold no shard's lock.
func (x *exports) shed() {
	if !x.pool.OverCapacity() {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.pool.OverCapacity() {
		var idlest *exportSource
		for source := range x.open {
			if source.pinned() > 0 && (idlest == nil || source.lastRead.Load() < idlest.lastRead.Load()) {
				idlest = source
			}
		}
		if idlest == nil {
			return
		}
		idlest.close()
	}
}
