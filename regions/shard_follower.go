package regions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// saveCursorEvery is how often the cursor is journaled while the feed brings no change.
	saveCursorEvery = 30 * time.Second
	// editsPerBatch keeps the shard's own writes from waiting long behind a remote region's.
	editsPerBatch = 1000
)

var errOvertaken = errors.New("the shard has been changed by another owner, or by a restore")

// shardFollower copies one shard of a remote region into the same shard here. It runs while this node owns the
// shard, and ends at the first error. The next follower starts from the cursor in the journal.
type shardFollower struct {
	cfg    *Config
	remote *link
	shard  int
	client *feedClient
	lags   *shardLags

	// saved is the cursor in the shard's state. It is compared by identity, to notice that the state was replaced.
	saved   *stored.RemoteCursor
	savedAt time.Time
	// cursor is ahead of saved by the feeds that changed nothing. Both are nil until the region first answers.
	cursor *stored.RemoteCursor
	// asOf is the time up to which the shard has the remote region's writes.
	asOf time.Time

	// lifts is how many erasures the shard has lifted, as of the last round.
	lifts uint64

	scans scanQueue
	// moderationAfter is where the scan of all erasures and hides goes on. It is nil once they have been taken.
	moderationAfter []byte
	// whileFull is nil while the node has room for scores.
	whileFull *moderationCursor
}

func newShardFollower(cfg *Config, remote *link, shard int, lags *shardLags) *shardFollower {
	return &shardFollower{cfg: cfg, remote: remote, shard: shard, client: newFeedClient(cfg, remote, shard), lags: lags}
}

func (f *shardFollower) run(ctx context.Context) {
	clock := f.cfg.Env.Clock
	err := f.loadCursor()
	behind := true
	for err == nil && ctx.Err() == nil && f.cfg.Directory.Owns(f.shard) {
		began := clock.Now()
		behind, err = f.round(ctx, behind)
		if !behind {
			f.cfg.Env.Sleep(ctx, RequestInterval-clock.Since(began))
		}
	}
	if err != nil {
		f.cfg.Logger.Debug("a follower starts again",
			"region", f.remote.Name, "log", f.cfg.Directory.SlotName(f.shard), "err", err)
	}
}

func (f *shardFollower) loadCursor() error {
	err := f.cfg.Shards.Inspect(f.shard, func(state *shard.State) { f.saved = state.Exchange().Cursor(f.remote.Name) })
	f.startFrom(f.saved)
	if asOf := f.cursor.GetAsOf(); asOf != 0 {
		f.asOf = time.Unix(0, asOf)
	}
	return err
}

func (f *shardFollower) startFrom(cursor *stored.RemoteCursor) {
	f.cursor = cursor
	f.scans = scanQueue{}
	f.moderationAfter = nil
	if cursor != nil && !cursor.Complete {
		f.moderationAfter = []byte{}
	}
}

func (f *shardFollower) position() *wire.Position {
	return &wire.Position{Lineage: f.cursor.GetLineage(), Sequence: f.cursor.GetSequence()}
}

// round makes one request. Unless the follower is behind, the request waits a moment for a change. It reports
// whether the follower is still behind. A failure of the link is no error: the catalog's follower reports it.
func (f *shardFollower) round(ctx context.Context, behind bool) (bool, error) {
	if err := f.queueNewBoards(); err != nil {
		return false, err
	}
	f.publishLag()
	if f.cfg.MemoryFull() {
		return f.followModeration(ctx)
	}
	f.whileFull = nil
	// Entries of a member who starts afresh were passed over, if they came before the lifting of their erasure did.
	if f.cursor.GetComplete() && f.lifts != f.cursor.Lifts {
		return true, f.restart(f.position())
	}

	request := &wire.FeedRequest{
		After:           f.position(),
		Wait:            !behind,
		Scans:           f.scans.nextRequests(),
		ModerationAfter: f.moderationAfter,
	}
	sent := f.cfg.Env.Clock.Now()
	feed, err := f.client.call(ctx, request)
	if err != nil {
		return false, nil //nolint:nilerr // The catalog's follower reports the link.
	}
	if feed.Restart {
		return true, f.restart(feed.Position)
	}
	scanned, err := f.apply(ctx, feed, sent.Add(time.Duration(feed.Held)))
	if err != nil {
		return false, err
	}
	err = f.inheritRetired(feed.Retired)
	if err == nil {
		f.publishLag()
	}
	hasNewScans := len(request.Scans) == 0 && len(f.scans.waiting) > 0
	return scanned || hasNewScans || feed.More || f.moderationAfter != nil, err
}

func (f *shardFollower) queueNewBoards() error {
	boards, err := f.cfg.Catalog.Local()
	if err != nil || f.cursor == nil {
		return err
	}
	return f.cfg.Shards.Inspect(f.shard, func(state *shard.State) {
		f.scans.addNewBoards(state, boards, f.cursor)
		f.lifts = state.Erasures.Lifts()
	})
}

// publishLag tells readers how current the shard's copy of the remote region's scores is.
func (f *shardFollower) publishLag() {
	lag := replicationLag{region: f.remote.Name, asOf: f.asOf}
	if f.cursor.GetComplete() {
		lag.revision, lag.pending = f.scans.coverage()
	}
	f.lags.set(lag)
}

// decide journals a batch, unless the shard is no longer as this follower left it.
func (f *shardFollower) decide(fill func(*shard.Draft) error) error {
	var saved *stored.RemoteCursor
	err := f.cfg.Shards.Decide(f.shard, actors.DeciderFunc(func(draft *shard.Draft, _ *catalog.Catalog) error {
		if draft.State().Exchange().Cursor(f.remote.Name) != f.saved {
			return errOvertaken
		}
		err := fill(draft)
		for _, cursor := range draft.Batch().GetCursors() {
			if cursor.Region == f.remote.Name {
				saved = cursor
			}
		}
		return err
	}))
	if err == nil && saved != nil {
		f.saved = saved
		f.savedAt = f.cfg.Env.Clock.Now()
	}
	return err
}

// restart begins a new epoch, in which every board is scanned again. The scores that the shard holds stay meanwhile.
func (f *shardFollower) restart(at *wire.Position) error {
	cursor := &stored.RemoteCursor{
		Region:   f.remote.Name,
		Lineage:  at.Lineage,
		Sequence: at.Sequence,
		AsOf:     f.cursor.GetAsOf(),
		Epoch:    f.cfg.Env.Rand.Uint64() | 1, // An epoch of 0 stands for none.
	}
	var fault *string
	err := f.decide(func(draft *shard.Draft) error {
		if err := checkNotRenamed(draft.State(), cursor); err != nil {
			fault = new(err.Error())
			return err
		}
		cursor.Lifts = draft.State().Erasures.Lifts()
		draft.SetCursor(cursor)
		return nil
	})
	f.remote.shardFault.Store(fault)
	f.startFrom(cursor)
	return err
}

// checkNotRenamed refuses a region whose journal the shard has already followed under another name.
func checkNotRenamed(state *shard.State, cursor *stored.RemoteCursor) error {
	for _, other := range state.Exchange().Cursors() {
		if other.Lineage == cursor.Lineage && other.Region != cursor.Region {
			return fmt.Errorf(
				"it has the journal of region %s, whose scores would count twice; give it that name again",
				other.Region)
		}
	}
	return nil
}

// apply journals a feed, which had all the remote writes at a time unless it has more to come. It reports that a
// scan made progress.
func (f *shardFollower) apply(ctx context.Context, feed *wire.Feed, confirmed time.Time) (scanned bool, _ error) {
	// An older catalog could lack a board that has been scanned, and that board's changes would be skipped.
	boards, err := f.cfg.Catalog.Latest(ctx)
	if err != nil {
		return false, err
	}
	next := proto.CloneOf(f.cursor)
	next.Sequence = feed.Position.Sequence
	next.Complete = next.Complete || feed.ModerationNext == nil
	if !feed.More {
		next.AsOf = confirmed.UnixNano()
	}

	edits := f.moderationEdits(feed)
	for _, profile := range feed.Profiles {
		edits = append(edits, func(draft *shard.Draft) { draft.MirrorProfile(profile, f.remote.Name) })
	}
	edits = f.appendChanges(edits, boards, feed.Changed)
	edits, scanned = f.appendScanned(edits, boards, feed.Scanned)
	if err := f.journalEdits(edits, next); err != nil {
		return false, err
	}
	if len(feed.Scanned) > 0 {
		err := f.decide(func(draft *shard.Draft) error {
			f.scans.advance(draft, boards, feed)
			return nil
		})
		if err != nil {
			return false, err
		}
	}

	f.cursor = next
	f.moderationAfter = feed.ModerationNext
	if !feed.More {
		f.asOf = confirmed
	}
	return scanned, nil
}

// edit adds one change to a batch.
type edit func(*shard.Draft)

func (f *shardFollower) appendChanges(edits []edit, boards *catalog.Catalog, changed []*wire.Run) []edit {
	for _, run := range changed {
		def := boards.Globals().Counterpart(run.Board.Domain())
		if def == nil {
			continue
		}
		edits = appendEntries(edits, def, f.remote.Name, run)
		edits = append(edits, func(draft *shard.Draft) { f.scans.noteProgress(draft, def, f.cursor, run.Progress) })
	}
	return edits
}

// appendScanned also reports that the remote region served at least one scan. A run that is of another board than
// was asked for is marked as not served.
func (f *shardFollower) appendScanned(edits []edit, boards *catalog.Catalog, runs []*wire.Run) (_ []edit, served bool) {
	for i, run := range runs {
		scan := f.scans.waiting[i]
		if def := boards.Globals().Counterpart(run.Board.Domain()); def == nil ||
			def.Incarnation != scan.def.Incarnation {
			run.Board = nil
			continue
		}
		edits = appendEntries(edits, scan.def, scan.origin, run)
		served = true
	}
	return edits, served
}

func appendEntries(edits []edit, def *board.Definition, origin string, run *wire.Run) []edit {
	for _, entry := range slices.Concat(run.ToRecheck, run.Entries) {
		// An entry that is absent because the remote region has evicted its period has not been deleted.
		if entry.Period == 0 || entry.Period > run.Progress.GetEvicted() {
			edits = append(edits, func(draft *shard.Draft) { draft.Mirror(def, origin, entry) })
		}
	}
	return edits
}

// journalEdits takes as many batches as the edits need. The cursor goes into the last of them, so that it never
// gets ahead of the entries.
func (f *shardFollower) journalEdits(edits []edit, next *stored.RemoteCursor) error {
	mustSave := next.Complete != f.cursor.Complete || f.cfg.Env.Clock.Since(f.savedAt) >= saveCursorEvery
	for {
		err := f.decide(func(draft *shard.Draft) error {
			edits = fillBatch(draft, edits)
			if len(edits) == 0 && (mustSave || draft.Batch() != nil) {
				draft.SetCursor(next)
			}
			return nil
		})
		if err != nil || len(edits) == 0 {
			return err
		}
		if f.cfg.MemoryFull() {
			return board.ErrNoRoom
		}
		mustSave = true
	}
}

// fillBatch applies edits to a batch, and returns those that did not fit.
func fillBatch(draft *shard.Draft, edits []edit) []edit {
	for taken := 0; taken < editsPerBatch && len(edits) > 0 && !draft.Full(); taken++ {
		edits[0](draft)
		edits = edits[1:]
	}
	return edits
}
