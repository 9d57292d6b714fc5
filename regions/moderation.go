package regions

import (
	"context"

	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/wire"
)

// moderationCursor is how far a node that is at its memory limit has taken a remote region's hides and erasures.
// It is not journaled: taking them again, with the scores once there is room, changes nothing.
type moderationCursor struct {
	position *wire.Position
	// scanAfter is where the scan of all erasures and hides goes on. It is nil once they have been taken.
	scanAfter []byte
}

// followModeration is a follower's round while the node is full. The remote region's scores go stale, but a member
// who is hidden or erased there is hidden or erased here too.
func (f *shardFollower) followModeration(ctx context.Context) (behind bool, _ error) {
	if f.whileFull == nil {
		f.whileFull = &moderationCursor{position: f.position(), scanAfter: f.moderationAfter}
	}
	cursor := f.whileFull
	feed, err := f.client.call(ctx, &wire.FeedRequest{
		After: cursor.position, Wait: cursor.scanAfter == nil, ModerationAfter: cursor.scanAfter,
	})
	if err != nil {
		return false, nil //nolint:nilerr // The catalog's follower reports the link.
	}
	if feed.Restart {
		*cursor = moderationCursor{position: feed.Position, scanAfter: []byte{}}
		return true, nil
	}
	edits := f.moderationEdits(feed)
	for len(edits) > 0 {
		err := f.decide(func(draft *shard.Draft) error {
			edits = fillBatch(draft, edits)
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	*cursor = moderationCursor{position: feed.Position, scanAfter: feed.ModerationNext}
	return feed.More || feed.ModerationNext != nil, nil
}

func (f *shardFollower) moderationEdits(feed *wire.Feed) []edit {
	var edits []edit
	for _, erasure := range feed.Erasures {
		edits = append(edits, func(draft *shard.Draft) {
			_ = draft.RememberErasure(erasure, false) // It can fail only for an erasure that is marked as swept.
		})
	}
	for _, hide := range feed.Hides {
		edits = append(edits, func(draft *shard.Draft) { draft.MirrorHide(hide, f.remote.Name) })
	}
	return edits
}
