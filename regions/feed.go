package regions

import (
	"context"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// longPollTimeout is how long a request waits for a change. It is also how often an idle link is confirmed.
	longPollTimeout = time.Second
	// One answer covers about this much of the journal, and has about this many bytes of scans.
	recordsPerFeed      = 8000
	journalBytesPerFeed = 16 << 20
	scanBytesPerFeed    = 512 << 10
)

// FeedServer answers the other regions. Any node takes a request, and passes it to the owner of its slot.
type FeedServer struct {
	// Receipt and ErasedPlaces answer, on a shard's owner, the questions that other jobs send over the feed. They
	// must be set before the node serves calls.
	Receipt      func(ctx context.Context, shard int, erasure *stored.Erasure) (*wire.Receipt, error)
	ErasedPlaces func(ctx context.Context, shard int, queries []*wire.PlacesQuery) (*wire.ErasedPlaces, error)

	cfg *Config
}

func newFeedServer(cfg *Config) *FeedServer {
	s := &FeedServer{cfg: cfg}
	wire.RegisterFeedOwnerServer(cfg.Services, ownerServer{s})
	return s
}

// Serve is a transport.FeedServer.
func (s *FeedServer) Serve(ctx context.Context, request *wire.FeedRequest) (*wire.Feed, error) {
	local := s.cfg.Links.local
	if request.Region != local {
		return nil, problem.New(problem.InvalidRequest,
			"this node is in region %q, and --peer calls it %q", local, request.Region)
	}
	if err := s.cfg.Starting(); err != nil {
		return nil, err
	}
	if err := checkSameShards(local, s.cfg.Directory.Shards(), request.Asker, int(request.Shards)); err != nil {
		return nil, err
	}
	if int(request.Slot) > s.cfg.Directory.CatalogSlot() {
		return nil, problem.New(problem.Unavailable, "the request cannot be served yet")
	}
	return wire.NewFeedOwnerClient(s.cfg.Owner(int(request.Slot))).ReadFeed(ctx, request)
}

// ownerServer implements wire.FeedOwnerServer.
type ownerServer struct{ server *FeedServer }

func (o ownerServer) ReadFeed(ctx context.Context, request *wire.FeedRequest) (*wire.Feed, error) {
	s := o.server
	slot := int(request.Slot)
	switch {
	case slot == s.cfg.Directory.CatalogSlot():
		return s.catalogFeed(ctx, request)
	case request.Receipt != nil:
		receipt, err := s.Receipt(ctx, slot, request.Receipt)
		return &wire.Feed{Receipt: receipt}, err
	case len(request.ErasedPlaces) > 0:
		places, err := s.ErasedPlaces(ctx, slot, request.ErasedPlaces)
		return &wire.Feed{ErasedPlaces: places}, err
	}
	return s.shardFeed(ctx, slot, request)
}

func (s *FeedServer) shardFeed(ctx context.Context, shard int, request *wire.FeedRequest) (*wire.Feed, error) {
	positions := s.cfg.Positions
	began := s.cfg.Env.Clock.Now()
	after := routing.PositionFromWire(request.After)
	if request.Wait && after.Lineage == positions.Committed(shard).Lineage {
		positions.AwaitChange(shard, after.Sequence, longPollTimeout)
	}
	feed := &wire.Feed{Held: int64(s.cfg.Env.Clock.Since(began))}

	end, err := positions.Confirm(ctx, shard, false)
	if err != nil {
		return nil, err
	}
	// The entries that are sent must be no older than the position.
	if err := positions.Await(ctx, shard, end); err != nil {
		return nil, err
	}
	catalog, err := s.cfg.Catalog.Latest(ctx)
	if err != nil {
		return nil, err
	}
	touched, reached, err := readChanges(ctx, s.cfg.Log(shard), catalog, after, end)
	if err != nil {
		return nil, err
	}
	if touched == nil {
		feed.Restart = true
		feed.Position = routing.PositionToWire(end)
		return feed, nil
	}
	feed.Position = routing.PositionToWire(reached)
	feed.More = reached != end
	return feed, s.cfg.Shards.Inspect(shard, func(state *board.State) {
		touched.Tell(state, feed)
		feed.Retired = retiredCursors(state, s.cfg.Links)
		answerScans(state, catalog, request, feed)
	})
}

// readChanges finds who was changed after a position, as far as fits in one answer. It returns nil if the journal
// cannot say, because it is another one, has been trimmed, or has had a backup restored into it.
func readChanges(
	ctx context.Context, log *journal.Log, catalog *board.Catalog, after, end journal.Position,
) (*board.Touched, journal.Position, error) {
	if after.Lineage != end.Lineage || after.Sequence > end.Sequence {
		return nil, end, nil
	}
	touched := board.NewTouched(catalog)
	var bytes int
	reached, err := log.Read(ctx, after, end.Sequence, func(_ uint64, message []byte) error {
		if err := touched.Replay(message); err != nil {
			return err
		}
		bytes += len(message)
		if touched.Len() >= recordsPerFeed || bytes >= journalBytesPerFeed {
			return journal.ErrEnough
		}
		return nil
	})
	if journal.IsDamage(err) || touched.Restored {
		return nil, end, nil
	}
	if err != nil {
		return nil, end, journal.ReadProblem(err)
	}
	return touched, reached, nil
}

// answerScans answers as many of a request's scans as fit, in order.
func answerScans(state *board.State, catalog *board.Catalog, request *wire.FeedRequest, feed *wire.Feed) {
	budget := scanBytesPerFeed
	if request.ModerationAfter != nil {
		state.ScanRoll(request.ModerationAfter, feed, &budget)
	}
	for _, scan := range request.Scans {
		if budget <= 0 {
			return
		}
		feed.Scanned = append(feed.Scanned, state.Scan(catalog, scan, &budget))
	}
}

func (s *FeedServer) catalogFeed(ctx context.Context, request *wire.FeedRequest) (*wire.Feed, error) {
	slot := s.cfg.Directory.CatalogSlot()
	after := request.After.GetSequence()
	applied, _ := s.cfg.Positions.Applied(slot)
	catalog, err := s.cfg.Catalog.Latest(ctx)
	if err == nil && request.Wait && catalog.Revision() == after {
		s.cfg.Positions.AwaitChange(slot, applied, longPollTimeout)
		catalog, err = s.cfg.Catalog.Latest(ctx)
	}
	if err != nil {
		return nil, err
	}
	// A restore keeps the journal's lineage but starts the revisions anew, so it must change the token too.
	token := s.cfg.Positions.Committed(slot).Lineage ^ catalog.Restored()
	feed := &wire.Feed{
		Position: &wire.Position{Lineage: token},
		Restart:  request.After.GetLineage() != token,
		Peers:    s.cfg.Links.Names(),
	}
	if feed.Restart {
		after = 0
	}
	feed.Changes, feed.Position.Sequence = catalog.Shared(after, scanBytesPerFeed)
	feed.More = feed.Position.Sequence < catalog.Revision()
	if asker := s.cfg.Links.find(request.Asker); asker != nil {
		feed.NameClashes = asker.catalog.Load().nameClashes
	}
	return feed, nil
}
