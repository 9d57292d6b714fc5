package features

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/wire"
)

// moderationCursor is how far a node that is at its memory limit has taken a peer's hides and erasures.
// It is not journaled: taking them again, with the scores once there is room, changes nothing.
type moderationCursor struct {
	after     *wire.Position
	rollAfter []byte // nil unless the roll is being scanned
}

// followModeration is a follower's round while the node is full. The peer's scores go stale, but
// who is hidden or erased there is hidden or erased here too.
func (f *shardFollower) followModeration(ctx context.Context) (busy bool, _ error) {
	if f.moderation == nil {
		after := &wire.Position{Lineage: f.mark.GetLineage(), Sequence: f.mark.GetSequence()}
		f.moderation = &moderationCursor{after: after, rollAfter: f.rollAfter}
	}
	cursor := f.moderation
	feed, err := f.call(ctx, &wire.FeedRequest{After: cursor.after, Wait: cursor.rollAfter == nil, RollAfter: cursor.rollAfter})
	if err != nil {
		return false, nil //nolint:nilerr // the catalog's follower reports the link
	}
	if feed.Restart {
		cursor.after, cursor.rollAfter = feed.Position, []byte{}
		return true, nil
	}
	for steps := f.moderationSteps(feed); len(steps) > 0; {
		err := f.decide(func(d *board.Draft) error {
			steps = takeSteps(d, steps)
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	cursor.after, cursor.rollAfter = feed.Position, feed.RollNext
	return feed.More || feed.RollNext != nil, nil
}

func (f *shardFollower) moderationSteps(feed *wire.Feed) (steps []func(*board.Draft)) {
	for _, e := range feed.Erasures {
		steps = append(steps, func(d *board.Draft) { _ = d.Remember(e, false) }) // Only one that is swept can fail.
	}
	for _, h := range feed.Hides {
		steps = append(steps, func(d *board.Draft) { d.MirrorHide(h, f.from.Region) })
	}
	return steps
}

// takeSteps adds steps to a batch, and returns those that did not fit.
func takeSteps(d *board.Draft, steps []func(*board.Draft)) []func(*board.Draft) {
	for taken := 0; taken < mirroredPerBatch && len(steps) > 0 && !d.Full(); taken++ {
		steps[0](d)
		steps = steps[1:]
	}
	return steps
}
