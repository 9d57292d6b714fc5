package features

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// markEvery is how often a position is journaled that brought no change.
	markEvery = 30 * time.Second
	// mirroredPerBatch keeps the shard's own writes from waiting long behind a peer's.
	mirroredPerBatch = 1000
)

var errOvertaken = errors.New("the shard has been changed by another owner, or by a restore")

// shardFollower takes one shard of a peer into the same shard here. It lives while this node owns
// that, and starts again from the journaled mark.
type shardFollower struct {
	caller
	journaled *stored.RemoteCursor // the shard's own, compared by identity
	mark      *stored.RemoteCursor // ahead of that by what changed nothing
	markedAt  time.Time
	heardAt   time.Time

	rollAfter  []byte // nil unless the roll is being scanned
	scans      scanQueue
	moderation *moderationCursor // nil while the node has room
}

func (f *shardFollower) run(ctx context.Context) {
	err := f.node.Shards.Inspect(f.slot, func(s *board.State) { f.journaled = s.Mark(f.from.Region) })
	if f.begin(f.journaled); f.mark.GetAsOf() != 0 {
		f.heardAt = time.Unix(0, f.mark.AsOf)
	}
	for busy := true; err == nil && ctx.Err() == nil && f.node.Replicas.Role(f.slot) == wire.Role_ROLE_OWNER; {
		began := time.Now()
		if busy, err = f.round(ctx, busy); !busy {
			wait.Pause(ctx, feedPace-time.Since(began))
		}
	}
	if err != nil {
		f.logger.Debug("a follower starts again", "region", f.from.Region, "log", f.slotName(f.slot), "err", err)
	}
}

func (f *shardFollower) begin(mark *stored.RemoteCursor) {
	f.mark, f.scans, f.rollAfter = mark, scanQueue{}, nil
	if mark != nil && !mark.Complete {
		f.rollAfter = []byte{}
	}
}

// round makes one request, and reports whether the next should follow at once. A failure of the link is no error.
func (f *shardFollower) round(ctx context.Context, busy bool) (bool, error) {
	catalog, err := f.node.Catalog.Boards()
	if err == nil {
		err = f.node.Shards.Inspect(f.slot, func(s *board.State) { f.scans.refill(s, catalog, f.from.Region, f.mark) })
	}
	if err != nil {
		return false, err
	}
	f.publish()
	if f.node.Memory.Full() {
		return f.followModeration(ctx)
	}
	f.moderation = nil
	req := &wire.FeedRequest{
		After: &wire.Position{Lineage: f.mark.GetLineage(), Sequence: f.mark.GetSequence()}, Wait: !busy, Scans: f.scans.next(), RollAfter: f.rollAfter,
	}
	sent := time.Now()
	feed, err := f.call(ctx, req)
	if err != nil {
		return false, nil //nolint:nilerr // the catalog's follower reports the link
	}
	if feed.Restart {
		return true, f.restart(feed.Position)
	}
	// An older catalog could lack a board that has been scanned, and its changes would be passed over.
	if catalog, err = f.BoardsToWrite(); err != nil {
		return false, err
	}
	mark := proto.CloneOf(f.mark)
	mark.Sequence, mark.Complete = feed.Position.Sequence, mark.Complete || feed.RollNext == nil
	confirmed := sent.Add(time.Duration(feed.Held))
	if !feed.More {
		mark.AsOf = confirmed.UnixNano()
	}
	if busy, err = f.take(catalog, feed, mark); err != nil {
		return false, err
	}
	if f.mark, f.rollAfter = mark, feed.RollNext; !feed.More {
		f.heardAt = confirmed
	}
	if err = f.inherit(feed.Retired); err == nil {
		f.publish()
	}
	return busy || len(f.scans.waiting) > len(req.Scans) && len(req.Scans) == 0 || feed.More || f.rollAfter != nil, err
}

// decide journals a batch, unless the shard is no longer as this follower left it.
func (f *shardFollower) decide(fill func(*board.Draft) error) error {
	var marked *stored.RemoteCursor
	err := f.node.Shards.Decide(f.slot, actors.DeciderFunc(func(d *board.Draft, _ *board.Catalog) error {
		if d.State().Mark(f.from.Region) != f.journaled {
			return errOvertaken
		}
		err := fill(d)
		for _, mark := range d.Batch().GetMarks() {
			if mark.Region == f.from.Region {
				marked = mark
			}
		}
		return err
	}))
	if err == nil && marked != nil {
		f.journaled, f.markedAt = marked, time.Now()
	}
	return err
}

// restart begins a new epoch, in which every board is scanned again. What is held stays meanwhile.
func (f *shardFollower) restart(at *wire.Position) error {
	mark := &stored.RemoteCursor{Region: f.from.Region, Lineage: at.Lineage, Sequence: at.Sequence, AsOf: f.mark.GetAsOf(), Epoch: rand.Uint64() | 1}
	var renamed error
	err := f.decide(func(d *board.Draft) error {
		for _, other := range d.State().Marks() {
			if other.Lineage == at.Lineage && other.Region != mark.Region {
				renamed = fmt.Errorf("it has the journal of region %s, whose scores would count twice; give it that name again", other.Region)
				return renamed
			}
		}
		d.SetMark(mark)
		return nil
	})
	if f.from.fault.Store(nil); renamed != nil {
		f.from.fault.Store(new(renamed.Error()))
	}
	f.begin(mark)
	return err
}

// take journals a feed's entries, and with the last of them the mark. It reports that a scan moved.
func (f *shardFollower) take(catalog *board.Catalog, feed *wire.Feed, mark *stored.RemoteCursor) (moved bool, _ error) {
	steps := f.moderationSteps(feed)
	mirror := func(def *board.Definition, origin string, run *wire.Run) {
		for _, m := range slices.Concat(run.ToRecheck, run.Entries) {
			if m.Period == 0 || m.Period > run.Progress.GetEvicted() { // what the peer has dropped has not been deleted
				steps = append(steps, func(d *board.Draft) { d.Mirror(def, origin, m) })
			}
		}
	}
	for _, run := range feed.Changed {
		if def := catalog.Counterpart(run.Board); def != nil {
			mirror(def, f.from.Region, run)
			steps = append(steps, func(d *board.Draft) { f.scans.hear(d, def, f.mark, run.Progress) })
		}
	}
	for i, run := range feed.Scanned {
		if scan := f.scans.waiting[i]; catalog.Counterpart(run.Board).GetIncarnation() == scan.def.Incarnation {
			mirror(scan.def, scan.origin, run)
			moved = true
		} else {
			run.Board = nil
		}
	}
	for first := true; first || len(steps) > 0; first = false {
		if !first && f.node.Memory.Full() {
			return false, board.ErrNoRoom
		}
		err := f.decide(func(d *board.Draft) error {
			steps = takeSteps(d, steps)
			if len(steps) == 0 && (d.Batch() != nil || !first || mark.Complete != f.mark.Complete || time.Since(f.markedAt) >= markEvery) {
				d.SetMark(mark)
			}
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	if len(feed.Scanned) == 0 {
		return false, nil
	}
	return moved, f.decide(func(d *board.Draft) error {
		f.scans.advance(d, catalog, feed)
		return nil
	})
}

// inherit takes a retired region's scores from a peer that had more of them. Without it, the regions
// would differ for good by its last writes, and one that is added later would lack them all.
func (f *shardFollower) inherit(theirs []*stored.RemoteCursor) error {
	var same []*stored.RemoteCursor
	err := f.decide(func(d *board.Draft) error {
		for _, mark := range theirs {
			if mark.Region == f.cfg.Region || f.foreignNamed(mark.Region) != nil {
				continue
			}
			if mine := d.State().Mark(mark.Region); further(mark, mine) {
				d.SetMark(mark)
			} else if mine.Epoch != mark.Epoch {
				continue
			}
			same = append(same, mark)
		}
		return nil
	})
	f.scans.relay(same)
	return err
}

func further(a, b *stored.RemoteCursor) bool {
	if b == nil || a.Epoch == b.Epoch {
		return b == nil
	}
	var bySequence int
	if a.Lineage == b.Lineage {
		bySequence = cmp.Compare(a.Sequence, b.Sequence)
	}
	return cmp.Or(bySequence, cmp.Compare(a.AsOf, b.AsOf), cmp.Compare(a.Epoch, b.Epoch)) > 0
}

// publish tells readers how current the shard's part of the peer is.
func (f *shardFollower) publish() {
	h := heard{region: f.from.Region, at: f.heardAt}
	if f.mark.GetComplete() {
		h.revision, h.pending = f.scans.covered()
	}
	f.slots[f.slot].hear(h)
}
