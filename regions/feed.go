package regions

import (
	"context"
	"time"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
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
	Receipt      func(ctx context.Context, number int, erasure *stored.Erasure) (*wire.Receipt, error)
	ErasedPlaces func(ctx context.Context, number int, queries []*wire.PlacesQuery) (*wire.ErasedPlaces, error)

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

func (s *FeedServer) shardFeed(ctx context.Context, number int, request *wire.FeedRequest) (*wire.Feed, error) {
	positions := s.cfg.Positions
	began := s.cfg.Env.Clock.Now()
	after := entry.PositionFromWire(request.After)
	if request.Wait && after.Lineage == positions.Committed(number).Lineage {
		positions.AwaitChange(number, after.Sequence, longPollTimeout)
	}
	feed := &wire.Feed{Held: int64(s.cfg.Env.Clock.Since(began))}

	end, err := positions.Confirm(ctx, number)
	if err != nil {
		return nil, err
	}
	boards, err := s.cfg.Catalog.Latest(ctx)
	if err != nil {
		return nil, err
	}
	changes, reached, err := readChanges(ctx, s.cfg.Log(number), boards, after, end)
	if err != nil {
		return nil, err
	}
	if changes == nil {
		feed.Restart = true
		feed.Position = end.Wire()
		return feed, nil
	}
	feed.Position = reached.Wire()
	feed.More = reached != end
	return feed, s.cfg.Shards.Inspect(number, func(state *shard.State) {
		changes.AddTo(feed, state)
		feed.Retired = retiredCursors(state, s.cfg.Links)
		answerScans(state, boards, request, feed)
	})
}

// readChanges finds who was changed after a position, as far as fits in one answer. It returns nil if the journal
// cannot say, because it is another one, has been trimmed, or has had a backup restored into it.
func readChanges(
	ctx context.Context, log *journal.Log, boards *catalog.Catalog, after, end journal.Position,
) (*shard.Changes, journal.Position, error) {
	if after.Lineage != end.Lineage || after.Sequence > end.Sequence {
		return nil, end, nil
	}
	changes := shard.NewChanges(boards)
	var bytes int
	reached, err := log.Read(ctx, after, end.Sequence, func(_ uint64, message []byte) error {
		if err := changes.Replay(message); err != nil {
			return err
		}
		bytes += len(message)
		if changes.Len() >= recordsPerFeed || bytes >= journalBytesPerFeed {
			return journal.ErrEnough
		}
		return nil
	})
	if journal.IsDamage(err) || changes.Restored {
		return nil, end, nil
	}
	if err != nil {
		return nil, end, journal.ReadProblem(err)
	}
	return changes, reached, nil
}

// answerScans answers as many of a request's scans as fit, in order.
func answerScans(state *shard.State, boards *catalog.Catalog, request *wire.FeedRequest, feed *wire.Feed) {
	budget := scanBytesPerFeed
	if request.ModerationAfter != nil {
		state.Exchange().ScanModeration(request.ModerationAfter, feed, &budget)
	}
	for _, scan := range request.Scans {
		if budget <= 0 {
			return
		}
		feed.Scanned = append(feed.Scanned, state.Exchange().Scan(boards, scan, &budget))
	}
}

func (s *FeedServer) catalogFeed(ctx context.Context, request *wire.FeedRequest) (*wire.Feed, error) {
	slot := s.cfg.Directory.CatalogSlot()
	after := request.After.GetSequence()
	applied := s.cfg.Positions.Applied(slot)
	boards, err := s.cfg.Catalog.Latest(ctx)
	if err == nil && request.Wait && boards.Revision() == after {
		s.cfg.Positions.AwaitChange(slot, applied, longPollTimeout)
		boards, err = s.cfg.Catalog.Latest(ctx)
	}
	if err != nil {
		return nil, err
	}
	// A restore keeps the journal's lineage but starts the revisions anew, so it must change the token too.
	token := s.cfg.Positions.Committed(slot).Lineage ^ boards.LastRestore()
	feed := &wire.Feed{
		Position: &wire.Position{Lineage: token},
		Restart:  request.After.GetLineage() != token,
		Peers:    s.cfg.Links.Names(),
	}
	if feed.Restart {
		after = 0
	}
	feed.Changes, feed.Position.Sequence = boards.Globals().Changes(after, scanBytesPerFeed)
	feed.More = feed.Position.Sequence < boards.Revision()
	if asker := s.cfg.Links.find(request.Asker); asker != nil {
		feed.NameClashes = asker.catalogSync.Load().nameClashes
	}
	return feed, nil
}
