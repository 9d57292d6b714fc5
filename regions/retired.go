package regions

import (
	"cmp"
	"slices"

	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
)

// A region is retired by taking it out of the others' --peer. They keep its scores, but each may have stopped
// following it at another point. So they pass its scores on to each other, and the copy that came furthest wins.
// Otherwise they would differ for good by its last writes, and a region that is added later would lack them all.

// retiredCursors lists a shard's cursors of the regions that are no longer followed.
func retiredCursors(state *shard.State, links *Links) []*stored.RemoteCursor {
	return slices.DeleteFunc(
		state.Exchange().Cursors(), func(c *stored.RemoteCursor) bool { return links.Follows(c.Region) })
}

// inheritRetired takes over those of the remote shard's cursors of retired regions that have come further than this
// shard's own, and has their scores scanned.
func (f *shardFollower) inheritRetired(theirs []*stored.RemoteCursor) error {
	var shared []*stored.RemoteCursor
	err := f.decide(func(draft *shard.Draft) error {
		for _, cursor := range theirs {
			if cursor.Region == f.cfg.Links.local || f.cfg.Links.Follows(cursor.Region) {
				continue
			}
			ours := draft.State().Exchange().Cursor(cursor.Region)
			if isFurther(cursor, ours) {
				draft.SetCursor(cursor)
			} else if ours.Epoch != cursor.Epoch {
				continue
			}
			shared = append(shared, cursor)
		}
		return nil
	})
	f.scans.setRelayed(shared)
	return err
}

// isFurther orders two cursors of one retired region, in the same way in every region. ours may be nil.
func isFurther(theirs, ours *stored.RemoteCursor) bool {
	if ours == nil {
		return true
	}
	if theirs.Epoch == ours.Epoch {
		return false
	}
	var bySequence int
	if theirs.Lineage == ours.Lineage {
		bySequence = cmp.Compare(theirs.Sequence, ours.Sequence)
	}
	return cmp.Or(bySequence, cmp.Compare(theirs.AsOf, ours.AsOf), cmp.Compare(theirs.Epoch, ours.Epoch)) > 0
}
