package features

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// maxConflicts bounds those that are reported for one peer. The rest show as stale.
	maxConflicts = 1000
	// adoptionsPerCall bounds one call to the catalog.
	adoptionsPerCall = 1000
)

// accord is how this region's boards stand with a peer's. It is replaced, never changed.
type accord struct {
	// fault is why the peer cannot be asked, if so; the rest is then its last word.
	fault     string
	peers     []string          // the regions that it follows
	conflicts map[string]string // board → cause
	occupied  []string          // its global boards whose names a regional board has here
}

// catalogFollower takes a peer's global boards in. Every node runs one, so as to know of conflicts,
// and the catalog's owner acts on it. It keeps no position on disk: starting again costs one
// definition for each global board.
type catalogFollower struct {
	caller
	at       *wire.Position
	restored uint64
	// What the peer has, and this region's catalog does not yet show.
	boards     map[string]*board.Definition
	tombstones []*stored.Tombstone
}

func (f *catalogFollower) run(ctx context.Context) {
	for more := true; ctx.Err() == nil; {
		began, last := time.Now(), f.from.accord.Load()
		feed, err := f.call(ctx, &wire.FeedRequest{After: f.at, Wait: !more})
		var next *accord
		if err == nil {
			next, err = f.take(feed)
		}
		if more = feed.GetMore() || f.at == nil; err != nil {
			next = &accord{err.Error(), last.peers, last.conflicts, last.occupied}
		}
		// One node of a peer that is down is no news while another answers.
		if err == nil || last.fault != "" || f.failures%len(f.from.conns) == 0 {
			f.from.accord.Store(next)
			f.tell(ctx, last, next)
		}
		wait.Pause(ctx, feedPace-time.Since(began))
	}
}

func (f *catalogFollower) tell(ctx context.Context, last, next *accord) {
	switch {
	case ctx.Err() != nil:
	case next.fault == "" && last.fault != "":
		f.logger.Info("following a peer", "region", f.from.Region)
	case next.fault != "" && (last.fault == "" || len(f.from.conns) == 1 && next.fault != last.fault || f.failures == len(f.from.conns)):
		f.logger.Warn("cannot follow a peer; its part of the global boards is stale", "region", f.from.Region, "err", next.fault)
	}
	for name, cause := range next.conflicts {
		if last.conflicts[name] == "" {
			f.logger.Error("a global board is not merged", "board", name, "cause", cause)
		}
	}
}

func (f *catalogFollower) take(feed *wire.Feed) (*accord, error) {
	catalog, _, err := f.Boards()
	if err != nil {
		return nil, err
	}
	if feed.Restart || f.boards == nil {
		f.boards, f.tombstones = map[string]*board.Definition{}, nil
	}
	for _, change := range feed.Changes {
		if def := change.GetDefined(); def != nil {
			f.boards[def.Name] = def
		} else if b := change.GetBuried(); b != nil {
			if f.tombstones = append(f.tombstones, b); board.Related(f.boards[b.Name], b.Families) {
				delete(f.boards, b.Name)
			}
		}
	}
	if f.at = feed.Position; f.restored != catalog.Restored() {
		f.at, f.restored = nil, catalog.Restored() // what was settled may no longer be
	}
	// A peer's later tombstone may be the end of a board in this page.
	for !feed.More && f.node.Replicas.Role(f.slot) == wire.Role_ROLE_OWNER {
		requests := f.requests(catalog)
		if len(requests) == 0 {
			break
		}
		before := catalog.Revision()
		if _, err = f.Change("", requests...); err == nil {
			catalog, err = f.node.Catalog.Boards()
		}
		if err != nil {
			return nil, err
		} else if catalog.Revision() == before {
			break // the catalog is full
		}
	}
	return f.settle(catalog, feed), nil
}

// requests puts tombstones first, as a board may have been deleted and defined again.
func (f *catalogFollower) requests(catalog *board.Catalog) (requests []*wire.CatalogRequest) {
	f.tombstones = slices.DeleteFunc(f.tombstones, catalog.Knows)
	for _, b := range f.tombstones[:min(len(f.tombstones), adoptionsPerCall)] {
		requests = append(requests, &wire.CatalogRequest{Request: &wire.CatalogRequest_Bury{Bury: b}, Origin: f.from.Region})
	}
	for _, def := range f.boards {
		if len(requests) == adoptionsPerCall {
			break
		} else if catalog.Lacks(def) {
			requests = append(requests, &wire.CatalogRequest{Request: &wire.CatalogRequest_Adopt{Adopt: def}, Origin: f.from.Region})
		}
	}
	return requests
}

// settle forgets what the catalog now shows, and describes the rest.
func (f *catalogFollower) settle(catalog *board.Catalog, feed *wire.Feed) *accord {
	a, here, there := &accord{peers: feed.Peers, conflicts: map[string]string{}}, f.cfg.Region, f.from.Region
	f.tombstones = slices.DeleteFunc(f.tombstones, catalog.Knows)
	maps.DeleteFunc(f.boards, func(name string, def *board.Definition) bool {
		cause := catalog.Dispute(def, here, there)
		if cause != "" && len(a.conflicts) < maxConflicts {
			if a.conflicts[name] = cause; catalog.Get(name).Sharing == nil {
				a.occupied = append(a.occupied, name)
			}
		}
		return cause == "" && !catalog.Lacks(def)
	})
	for _, name := range feed.Occupied {
		if catalog.Get(name).GetSharing() != nil {
			a.conflicts[name] = board.Occupied(there, here)
		}
	}
	return a
}
