package features

import (
	"cmp"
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
	// feedHold is how long a request waits for a change. It is also how often an idle link is confirmed.
	feedHold = time.Second
	// One answer covers about this much of the journal, and this many bytes of scans.
	feedRecords      = 8000
	feedJournalBytes = 16 << 20
	feedScanBytes    = 512 << 10
)

// serveFeed answers another region, through the owner of the slot that it asks about.
func (r *Region) serveFeed(req *wire.FeedRequest) *wire.Feed {
	var err error
	switch {
	case req.Region != r.cfg.Region:
		err = problem.New(problem.InvalidRequest, "this node is in region %q, and --peer calls it %q", r.cfg.Region, req.Region)
	case !closed(r.loaded):
		err = r.Ready()
	default:
		err = sameShards(r.cfg.Region, r.Shards(), req.Asker, int(req.Shards))
	}
	var reply *wire.Reply
	if err == nil && int(req.Slot) <= r.catalogSlot() {
		reply, err = r.askOwnerPatiently(context.Background(), &wire.Call{Slot: req.Slot, Body: &wire.Call_Feed{Feed: req}})
	}
	if reply.GetFeed() == nil || err != nil {
		return &wire.Feed{Refusal: stored.RefusalOf(cmp.Or(err, error(unavailable("the request cannot be served yet"))))}
	}
	return reply.Feed
}

func (r *Region) feedHere(ctx context.Context, req *wire.FeedRequest) (*wire.Feed, error) {
	began, slot := time.Now(), int(req.Slot)
	if slot == r.catalogSlot() {
		return r.catalogFeed(req)
	}
	if req.Receipt != nil {
		receipt, err := r.receiptHere(ctx, slot, req.Receipt)
		return &wire.Feed{Receipt: receipt}, err
	}
	if len(req.ErasedPlaces) > 0 {
		places, err := r.erasedPlacesHere(ctx, slot, req.ErasedPlaces)
		return &wire.Feed{ErasedPlaces: places}, err
	}
	after := routing.PositionFromWire(req.After)
	if req.Wait && after.Lineage == r.node.Replicas.Committed(slot).Lineage {
		r.node.Replicas.AwaitChange(slot, after.Sequence, feedHold)
	}
	feed := &wire.Feed{Held: int64(time.Since(began))}
	end, err := r.node.Replicas.Confirm(ctx, slot, false)
	if err == nil {
		err = r.node.Replicas.Await(ctx, slot, end) // the entries that are sent must be no older than the position
	}
	if err != nil {
		return nil, err
	}
	catalog, err := r.BoardsToWrite()
	if err != nil {
		return nil, err
	}
	touched, at, bytes := board.NewTouched(catalog), end, 0
	if feed.Restart = after.Lineage != end.Lineage || after.Sequence > end.Sequence; !feed.Restart {
		at, err = r.store.Log(slot).Read(ctx, after, end.Sequence, func(_ uint64, message []byte) error {
			err := touched.Replay(message)
			if bytes += len(message); err == nil && (touched.Len() >= feedRecords || bytes >= feedJournalBytes) {
				return journal.ErrEnough
			}
			return err
		})
		if feed.Restart = journal.IsDamage(err) || touched.Restored; err != nil && !feed.Restart {
			return nil, journal.ReadProblem(err)
		}
	}
	if feed.Restart {
		feed.Position = routing.PositionToWire(end)
		return feed, nil
	}
	feed.Position, feed.More = routing.PositionToWire(at), at != end
	return feed, r.node.Shards.Inspect(slot, func(s *board.State) {
		touched.Tell(s, feed)
		feed.Retired = r.retired(s)
		budget := feedScanBytes
		if req.RollAfter != nil {
			s.ScanRoll(req.RollAfter, feed, &budget)
		}
		for _, scan := range req.Scans {
			if budget > 0 {
				feed.Scanned = append(feed.Scanned, s.Scan(catalog, scan, &budget))
			}
		}
	})
}

func (r *Region) catalogFeed(req *wire.FeedRequest) (*wire.Feed, error) {
	slot := r.catalogSlot()
	applied, _ := r.node.Replicas.Applied(slot)
	catalog, err := r.BoardsToWrite()
	if err == nil && req.Wait && catalog.Revision() == req.After.GetSequence() {
		r.node.Replicas.AwaitChange(slot, applied, feedHold)
		catalog, err = r.BoardsToWrite()
	}
	if err != nil {
		return nil, err
	}
	feed, after := &wire.Feed{Position: &wire.Position{Lineage: r.node.Replicas.Committed(slot).Lineage ^ catalog.Restored()}}, req.After.GetSequence()
	if feed.Restart = req.After.GetLineage() != feed.Position.Lineage; feed.Restart {
		after = 0
	}
	feed.Changes, feed.Position.Sequence = catalog.Shared(after, feedScanBytes)
	feed.More = feed.Position.Sequence < catalog.Revision()
	for _, f := range r.abroad {
		if feed.Peers = append(feed.Peers, f.Region); f.Region == req.Asker {
			feed.Occupied = f.accord.Load().occupied
		}
	}
	return feed, nil
}
