package features

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/wire"
)

const (
	agendaEvery  = 100 * time.Millisecond
	boardsPerRun = 128
)

// agenda holds the boards with periods by when they next need a duty of the catalog's owner. It is
// only in memory: a new owner begins by looking at every board.
type agenda struct {
	mu    sync.Mutex
	due   map[board.Incarnation]int64
	queue *btree.BTreeG[appointment]
}

type appointment struct {
	at    int64
	board board.Incarnation
}

func newAgenda() *agenda {
	return &agenda{due: map[board.Incarnation]int64{}, queue: btree.NewBTreeG(func(a, b appointment) bool {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.board, b.board)) < 0
	})}
}

// by has a board looked at no later than a time.
func (a *agenda) by(incarnation board.Incarnation, at int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old, ok := a.due[incarnation]; at != board.Never && (!ok || at < old) {
		a.queue.Delete(appointment{old, incarnation})
		a.queue.Set(appointment{at, incarnation})
		a.due[incarnation] = at
	}
}

func (a *agenda) take(catalog *board.Catalog, now int64) (defs []*board.Definition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for next, ok := a.queue.Min(); ok && next.at <= now && len(defs) < boardsPerRun; next, ok = a.queue.Min() {
		a.queue.Delete(next)
		delete(a.due, next.board)
		if def := catalog.ByIncarnation(next.board); def != nil {
			defs = append(defs, def)
		}
	}
	return defs
}

// tend has work done on the boards that are due, while this node owns the catalog. work puts each
// on the agenda again as needed; after its error, all are tried again, later each time.
func (r *Region) tend(ctx context.Context, a *agenda, what string, work func(context.Context, []*board.Definition) error) {
	var seen, restored uint64
	var pause time.Duration
	var last time.Time
	r.env.Every(ctx, agendaEvery, func(time.Time) {
		if r.clock.Confirmed() != nil {
			return
		}
		now := r.clock.Settled()
		if last.Sub(now) > clock.Tolerance {
			seen = 0 // the clock has been set back, so every board's time is off
		}
		last = now
		catalog, err := r.node.Catalog.Boards()
		if err != nil || r.node.Replicas.Role(r.catalogSlot()) != wire.Role_ROLE_OWNER || catalog.Restored() != restored {
			if seen = 0; err == nil {
				restored = catalog.Restored()
			}
			return
		}
		for def := range catalog.Seasonal(seen) {
			a.by(def.Incarnation, 0)
		}
		seen = catalog.Revision()
		for defs := a.take(catalog, now.UnixNano()); len(defs) > 0 && ctx.Err() == nil; defs = a.take(catalog, now.UnixNano()) {
			if err := work(ctx, defs); err == nil || ctx.Err() != nil {
				pause = 0
				continue
			} else if pause = min(max(2*pause, 250*time.Millisecond), 30*time.Second); pause > time.Second {
				r.logger.Warn("cannot "+what+"; trying again", "err", err)
			}
			r.dutyFailures.WithLabelValues(what).Inc()
			for _, def := range defs {
				a.by(def.Incarnation, r.clock.Settled().Add(pause).UnixNano())
			}
		}
	})
}
