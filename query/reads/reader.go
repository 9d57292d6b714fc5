// Package reads ties a read to the region. Reader.Open chooses the board's period and brings this node's copies up
// to date. The View that it returns then picks a query.Source for each question:
//
//   - this node's shards, if it holds them all;
//   - otherwise the nodes that do, merged;
//   - either of those with the erased slots added, for a period that has ended;
//   - the history database, for a period that has left memory.
//
// No answer is given from only some of the shards. An answer that may lack acknowledged writes says that it is stale.
package reads

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/parts"
)

// Freshness says how fresh a read is.
type Freshness = routing.Freshness

// LocalCatalog is this node's copy of the boards, as it is. actors.Catalog describes the methods.
type LocalCatalog interface {
	Current() *catalog.Catalog
	Boards() (*catalog.Catalog, error)
}

// FreshCatalog brings that copy up to date. routing.Catalog describes the method.
type FreshCatalog interface {
	Read() (*catalog.Catalog, Freshness, error)
}

// Tops serves pages on a node that holds every shard. It keeps a shared snapshot of a board's first entries, which
// are then encoded only once.
type Tops interface {
	Top(table board.Table, offset, limit int, ranks board.Ranks) (query.Excerpt, error)
}

// Directory says which node has which shard. routing.Directory describes the methods.
type Directory interface {
	Alone() bool
	Shards() int
	CatalogSlot() int
	SlotName(slot int) string
	HolderOf(slot int) routing.Node
}

// Freshener brings this node's copies up to date. routing.Freshener describes the methods.
type Freshener interface {
	Acknowledged(slot int) uint64
	Freshen(slots, latest []int, strong bool) (Freshness, error)
}

// Clock is the region's time. clock.Clock describes the methods.
type Clock interface {
	Now() time.Time
	LatestArrival() time.Time
	Confirmed() error
}

// RemoteRegions knows how far the other regions' scores have arrived.
type RemoteRegions interface {
	// FreshnessOf lists the other regions of a global board by name.
	FreshnessOf(def *board.Definition) []RegionFreshness
	// NotGlobal is the refusal of a global read of a regional board.
	NotGlobal(def *board.Definition) error
}

// RegionFreshness is how current another region's part of a global answer is.
type RegionFreshness struct {
	Region string
	// AsOf is the Unix epoch while the region's scores have yet to be taken in full.
	Freshness
	Retired bool
	// Conflict says why that region's board is not merged, if so.
	Conflict string
}

// Config is what a Reader needs.
type Config struct {
	// Shards and Router are given functions by every read. Behind an interface, each of those would be allocated.
	Shards *actors.Shards
	Router *routing.Router

	Tops         Tops
	Exports      parts.Exporter
	Teams        parts.Teams
	LocalCatalog LocalCatalog
	FreshCatalog FreshCatalog
	Directory    Directory
	Freshener    Freshener
	Clock        Clock
	Regions      RemoteRegions
	History      HistoryDB
	// Requests is raised by each read, so that background work can make way for reads.
	Requests *atomic.Uint64
	Env      env.Env
}

// Reader begins reads. It is safe for concurrent use.
type Reader struct {
	cfg Config
	// These lists are never changed.
	allShards, catalogSlot, allSlots []int
}

// NewReader returns a reader for a node whose copies have been loaded by the time of its first read.
func NewReader(cfg Config) *Reader {
	r := &Reader{cfg: cfg, catalogSlot: []int{cfg.Directory.CatalogSlot()}}
	for shard := range cfg.Directory.Shards() {
		r.allShards = append(r.allShards, shard)
	}
	r.allSlots = slices.Concat(r.catalogSlot, r.allShards)
	return r
}

// Need says what is read, and how fresh it must be. By default a read shows every write that was acknowledged
// through this node, and all others after a second.
type Need struct {
	// Kind says whether the name is that of a board or of a counter.
	Kind board.Kind
	// Strong has it show every acknowledged write, by the journal's word, or fail.
	Strong bool
	// Members must show their last acknowledged write.
	Members []string
	// Global reads all regions' scores combined.
	Global bool
	// Period is an id, "previous", or empty for the current one.
	Period string
	// Segment narrows the read to one, like country:FR, unless it is empty.
	Segment string
}

// Public reports that this node knows a board as one that anybody may read. It waits for nothing.
func (r *Reader) Public(name string) bool {
	def := r.knownBoard(name)
	return def != nil && def.Public
}

// knownBoard returns nil if this node's copy of the catalog, fresh or not, lacks the board.
func (r *Reader) knownBoard(name string) *board.Definition {
	boards := r.cfg.LocalCatalog.Current()
	if boards == nil {
		return nil
	}
	return boards.Get(board.KindBoard, name)
}

// Open begins a read of a board. Even with an error, the view says whether it was stale.
func (r *Reader) Open(ctx context.Context, name string, need Need) (View, error) {
	// What is said of other regions must not be newer than the copies that are freshened next.
	var described *board.Definition
	var regions []RegionFreshness
	if need.Global {
		described = r.knownBoard(name)
		if described != nil && described.Sharing != nil {
			regions = r.cfg.Regions.FreshnessOf(described)
		}
	}

	view, err := r.begin(ctx, need)
	if err != nil {
		return view, err
	}
	boards, err := view.findBoard(need.Kind, name)
	if err == nil {
		err = view.choosePeriod(boards, need.Period)
	}
	if err == nil && need.Segment != "" {
		view.Segment, err = view.Def.ParseSegment(need.Segment)
	}
	switch {
	case err != nil || !need.Global:
		return view, err
	case view.Def.Sharing == nil:
		return view, r.cfg.Regions.NotGlobal(view.Def)
	case view.Final: // Final standings no longer depend on other regions.
		return view, nil
	case view.Def != described: // The board changed while the catalog was freshened.
		return r.Open(ctx, name, need)
	}

	view.Regions = regions
	for _, region := range regions {
		if region.Stale && need.Strong {
			return view, unavailable("the scores of region %s are stale here; "+
				"read without consistency=strong to have them as they are", region.Region)
		}
	}
	return view, nil
}

// OpenSealed begins a read of a period that has been sealed. It fails rather than use stale copies on this node. Those
// of other nodes show in the view's freshness after each question.
func (r *Reader) OpenSealed(ctx context.Context, table board.Table) (*View, error) {
	view, err := r.begin(ctx, Need{})
	view.Table = table
	view.ended = true
	view.original = true
	if err == nil && view.Stale {
		err = unavailable("this node's copies are not confirmed as current")
	}
	return &view, err
}

// Hidden returns up to limit of an entity's hidden members in order, starting after the given one.
func (r *Reader) Hidden(ctx context.Context, entity, after string, limit int) ([]board.Hide, Freshness, error) {
	view, err := r.begin(ctx, Need{})
	if err != nil {
		return nil, view.Freshness, err
	}
	lists, err := askHolders(ctx, &view, func(holder parts.Holder) ([]board.Hide, error) {
		return holder.Hidden(ctx, entity, after, limit)
	})
	return parts.FirstHidden(slices.Concat(lists...), limit), view.Freshness, err
}

// begin returns a view that has no table yet. It freshens the catalog and, if this node holds them all, the shards.
// Otherwise each node freshens its own shards when it is first asked.
func (r *Reader) begin(ctx context.Context, need Need) (view View, err error) {
	view = View{Table: board.Table{Global: need.Global}, reader: r, strong: need.Strong, allLocal: true}
	if err := ctx.Err(); err != nil {
		return view, err
	}
	r.cfg.Requests.Add(1)
	if r.cfg.Directory.Alone() {
		view.AsOf = r.cfg.Env.Clock.Now()
		return view, nil
	}

	for _, member := range need.Members {
		if shard := board.ShardOf(member, len(r.allShards)); !slices.Contains(view.latest, shard) {
			view.latest = append(view.latest, shard)
		}
	}
	if len(view.latest) > 0 { // Or else the member might be looked for on a board that has been replaced.
		view.latest = append(view.latest, r.catalogSlot...)
	}
	slots := r.allSlots
	if slices.ContainsFunc(r.allShards, r.isElsewhere) {
		view.allLocal = false
		slots = r.catalogSlot
	}
	view.Freshness, err = r.cfg.Freshener.Freshen(slots, view.latest, need.Strong)
	return view, err
}

func (r *Reader) isElsewhere(shard int) bool {
	holder := r.cfg.Directory.HolderOf(shard)
	return holder == nil || !holder.IsSelf()
}

func unavailable(format string, args ...any) *problem.Error {
	return problem.New(problem.Unavailable, format, args...)
}
