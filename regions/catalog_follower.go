package regions

import (
	"context"
	"maps"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// maxConflicts bounds the conflicts that are reported for one remote region. The other boards show as stale.
	maxConflicts = 1000
	// requestsPerChange bounds one call to the catalog's owner.
	requestsPerChange = 1000
)

// catalogSync is how this region's boards compare with a remote region's. It is replaced, never changed.
type catalogSync struct {
	// fault is why the remote region cannot be asked, if so. The other fields are then from its last answer.
	fault string
	// follows lists the regions that the remote region follows.
	follows []string
	// conflicts says, by board name, why a board is not merged.
	conflicts map[string]string
	// nameClashes lists the remote region's global boards whose names belong to regional boards here.
	nameClashes []string
}

// catalogFollower takes in a remote region's global boards, their deletions, and rulings. Every node runs one, so that
// it knows of conflicts, but only the catalog's owner makes changes. It keeps no position on disk, as starting again
// costs only one definition for each global board, and the rulings.
type catalogFollower struct {
	cfg    *Config
	remote *link
	client *feedClient

	// position is nil when the next request must start from the beginning.
	position *wire.Position
	// restoreID tells when this region's catalog has been replaced by a backup.
	restoreID uint64

	// boards, tombstones and rulings are what the remote region has, and this region's catalog does not show yet.
	boards     map[string]*board.Definition
	tombstones []board.Tombstone
	rulings    []board.Ruling
	// lastOffered is the name of the last board that the catalog was asked to adopt.
	lastOffered string
}

func newCatalogFollower(cfg *Config, remote *link) *catalogFollower {
	return &catalogFollower{
		cfg:    cfg,
		remote: remote,
		client: newFeedClient(cfg, remote, cfg.Directory.CatalogSlot()),
		boards: map[string]*board.Definition{},
	}
}

func (f *catalogFollower) run(ctx context.Context) {
	clock := f.cfg.Env.Clock
	behind := true
	for ctx.Err() == nil {
		began := clock.Now()
		behind = f.round(ctx, behind)
		f.cfg.Env.Sleep(ctx, RequestInterval-clock.Since(began))
	}
}

// round makes one request and publishes the outcome. Unless the follower is behind, the request waits a moment
// for a change. It reports whether the follower is still behind.
func (f *catalogFollower) round(ctx context.Context, behind bool) bool {
	last := f.remote.catalogSync.Load()
	var next *catalogSync
	feed, err := f.client.call(ctx, &wire.FeedRequest{After: f.position, Wait: !behind})
	if err == nil {
		next, err = f.apply(ctx, feed)
	}
	if err != nil {
		next = new(*last)
		next.fault = err.Error()
	}
	// One remote node that is down is not worth reporting while another may answer.
	triedAllNodes := f.client.failures%len(f.remote.conns) == 0
	if err == nil || last.fault != "" || triedAllNodes {
		f.remote.catalogSync.Store(next)
		if ctx.Err() == nil {
			f.logChanges(last, next)
		}
	}
	return feed.GetMore() || f.position == nil
}

func (f *catalogFollower) logChanges(last, next *catalogSync) {
	logger := f.cfg.Logger
	nodes := len(f.remote.conns)
	// With several nodes the fault's text changes at each attempt, as it names the node.
	faultIsNews := last.fault == "" || nodes == 1 && next.fault != last.fault || f.client.failures == nodes
	switch {
	case next.fault == "" && last.fault != "":
		logger.Info("following a peer", "region", f.remote.Name)
	case next.fault != "" && faultIsNews:
		logger.Warn("cannot follow a peer; its part of the global boards is stale",
			"region", f.remote.Name, "err", next.fault)
	}
	for name, cause := range next.conflicts {
		if last.conflicts[name] == "" {
			logger.Error("a global board is not merged", "board", name, "cause", cause)
		}
	}
}

func (f *catalogFollower) apply(ctx context.Context, feed *wire.Feed) (*catalogSync, error) {
	boards, _, err := f.cfg.Catalog.Read()
	if err != nil {
		return nil, err
	}
	f.collect(feed)
	if f.restoreID != boards.LastRestore() {
		// The restored catalog may lack boards that this follower has already dropped as adopted.
		f.position = nil
		f.restoreID = boards.LastRestore()
	}
	// Nothing is adopted before the last page, as a later tombstone may delete a board in this one.
	if !feed.More {
		boards, err = f.adopt(ctx, boards)
		if err != nil {
			return nil, err
		}
	}
	return f.compare(boards, feed), nil
}

// collect adds a page of the remote catalog's changes to those that are outstanding.
func (f *catalogFollower) collect(feed *wire.Feed) {
	if feed.Restart {
		f.boards = map[string]*board.Definition{}
		f.tombstones = nil
		f.rulings = nil
	}
	for _, change := range feed.Changes {
		if def := change.GetDefined().Domain(); def != nil {
			f.boards[def.Name] = def
		} else if change.GetRuling() != nil {
			f.rulings = append(f.rulings, change.GetRuling().Domain())
		} else if change.GetTombstone() != nil {
			tombstone := change.GetTombstone().Domain()
			f.tombstones = append(f.tombstones, tombstone)
			if f.boards[tombstone.Name].HasGlobalID(tombstone.GlobalIDs) {
				delete(f.boards, tombstone.Name)
			}
		}
	}
	f.position = feed.Position
}

// adopt makes the outstanding changes, if this node owns the catalog. It returns the catalog as it is afterwards.
func (f *catalogFollower) adopt(ctx context.Context, boards *catalog.Catalog) (*catalog.Catalog, error) {
	var names []string
	for f.cfg.Directory.Owns(f.cfg.Directory.CatalogSlot()) {
		if names == nil {
			names = slices.Sorted(maps.Keys(f.boards))
		}
		requests := f.nextRequests(boards, names)
		if len(requests) == 0 {
			break
		}
		if _, err := f.cfg.Catalog.Change(ctx, "", requests...); err != nil {
			return nil, err
		}
		changed, err := f.cfg.Catalog.Local()
		if err != nil || changed.Revision() == boards.Revision() { // The catalog is full.
			return changed, err
		}
		boards = changed
	}
	return boards, nil
}

// nextRequests puts tombstones first, as a board may have been deleted and defined again. Boards follow in the order
// of their sorted names. Each call goes on where the last one stopped, so that the boards for which a full catalog
// has no room do not hold up changes to the others.
func (f *catalogFollower) nextRequests(boards *catalog.Catalog, names []string) []catalog.Request {
	var requests []catalog.Request
	f.tombstones = slices.DeleteFunc(f.tombstones, boards.Globals().HasTombstone)
	for _, tombstone := range f.tombstones[:min(len(f.tombstones), requestsPerChange)] {
		requests = append(requests, catalog.AdoptTombstone{Tombstone: tombstone, Origin: f.remote.Name})
	}
	start, found := slices.BinarySearch(names, f.lastOffered)
	if found {
		start++
	}
	for i := 0; i < len(names) && len(requests) < requestsPerChange; i++ {
		def := f.boards[names[(start+i)%len(names)]]
		if boards.Globals().NeedsAdoption(def) {
			requests = append(requests, catalog.Adopt{Board: def, Origin: f.remote.Name})
			f.lastOffered = def.Name
		}
	}
	for _, ruling := range f.rulings {
		if _, isNews, _ := boards.Globals().Adoptable(ruling); isNews && len(requests) < requestsPerChange {
			requests = append(requests, catalog.Rule{Ruling: ruling, Origin: f.remote.Name})
		}
	}
	return requests
}

// compare drops the outstanding changes that the catalog now shows, and describes the others.
func (f *catalogFollower) compare(boards *catalog.Catalog, feed *wire.Feed) *catalogSync {
	local := f.cfg.Links.local
	result := &catalogSync{follows: feed.Peers, conflicts: map[string]string{}}
	f.tombstones = slices.DeleteFunc(f.tombstones, boards.Globals().HasTombstone)
	f.rulings = slices.DeleteFunc(f.rulings, func(ruling board.Ruling) bool {
		_, isNews, isKnown := boards.Globals().Adoptable(ruling)
		return isKnown && !isNews
	})
	for name, def := range f.boards {
		cause := boards.Globals().Conflict(def, local, f.remote.Name)
		switch {
		case cause == "" && !boards.Globals().NeedsAdoption(def):
			delete(f.boards, name)
		case cause != "" && len(result.conflicts) < maxConflicts:
			result.conflicts[name] = cause
			if boards.Get(board.KindBoard, name).Sharing == nil {
				result.nameClashes = append(result.nameClashes, name)
			}
		}
	}
	for _, name := range feed.NameClashes {
		if def := boards.Get(board.KindBoard, name); def != nil && def.Sharing != nil {
			result.conflicts[name] = catalog.NotGlobalConflict(f.remote.Name, local)
		}
	}
	return result
}
