package regions

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	scansPerRequest = 256
	// maxPending bounds the boards that a lag names as not yet taken. If there are more, every board that became
	// global after those counts as stale.
	maxPending = 64
)

// scanQueue holds the boards that a shard has yet to take in full from one remote region. A board is scanned once
// in each epoch, and the feed of changes keeps it current from then on.
type scanQueue struct {
	// checked is the revision of the catalog up to which boards have been queued.
	checked uint64
	waiting []*boardScan
	queued  map[scanKey]bool
	// relayed has the cursors of the retired regions whose scores are to be taken from this remote region.
	relayed []*stored.RemoteCursor
}

type scanKey struct {
	board board.Incarnation
	// origin is the region that the scores were written in: the remote region itself, or a retired one.
	origin string
	epoch  uint64
	// revived is that of the board's Sharing.
	revived uint64
}

type boardScan struct {
	scanKey
	def     *board.Definition
	request *wire.Scan
	// firstProgress is the remote board's progress as of the scan's first run.
	firstProgress *stored.Progress
	// hiddenThrough is the last period that a scan of hidden members covers.
	hiddenThrough int64
}

func (s *boardScan) isRelayed() bool    { return s.request.Origin != "" }
func (s *boardScan) isHiddenOnly() bool { return s.request.HiddenFrom != 0 }

// addNewBoards queues the boards that have become global since the last call.
func (q *scanQueue) addNewBoards(state *shard.State, boards *catalog.Catalog, cursor *stored.RemoteCursor) {
	for def := range boards.Globals().ChangedAfter(q.checked) {
		q.add(def, cursor, false, state.Exchange().Followed(def.Incarnation, cursor.Region))
		for _, retired := range q.relayed {
			q.add(def, retired, true, state.Exchange().Followed(def.Incarnation, retired.Region))
		}
	}
	q.checked = max(q.checked, boards.Revision())
}

// add queues the scan that a board needs, if any. That is a full one if the board has not been taken in the cursor's
// epoch, and otherwise one of the members who were hidden in periods that the remote region has sealed since.
func (q *scanQueue) add(def *board.Definition, cursor *stored.RemoteCursor, relayed bool, followed *stored.Followed) {
	key := scanKey{board: def.Incarnation, origin: cursor.Region, epoch: cursor.Epoch, revived: def.Sharing.Revived}
	takenInFull := isTakenInFull(def, cursor, followed)
	if q.queued[key] || takenInFull && (relayed || followed.Sealed >= followed.RemoteProgress.GetSealed()) {
		return
	}
	scan := &boardScan{scanKey: key, def: def, request: &wire.Scan{Board: stored.DefinitionOf(def.GlobalIdentity())}}
	switch {
	case relayed:
		scan.request.Origin = cursor.Region
		scan.request.Epoch = cursor.Epoch
	case takenInFull:
		scan.request.HiddenFrom = followed.Sealed + 1
		scan.hiddenThrough = followed.RemoteProgress.Sealed
	}
	if q.queued == nil {
		q.queued = map[scanKey]bool{}
	}
	q.queued[key] = true
	q.waiting = append(q.waiting, scan)
}

func isTakenInFull(def *board.Definition, cursor *stored.RemoteCursor, followed *stored.Followed) bool {
	return followed.GetEpoch() == cursor.Epoch && followed.GetRevived() == def.Sharing.Revived
}

// noteProgress journals the remote region's progress with a board that has been taken in full. If the board's scores
// have been replaced there, it has to be taken again.
func (q *scanQueue) noteProgress(
	draft *shard.Draft, def *board.Definition, cursor *stored.RemoteCursor, progress *stored.Progress,
) {
	old := draft.State().Exchange().Followed(def.Incarnation, cursor.Region)
	if !isTakenInFull(def, cursor, old) || proto.Equal(old.RemoteProgress, progress) {
		return
	}
	followed := &stored.Followed{
		Board: old.Board, Region: old.Region, Epoch: old.Epoch, Revived: old.Revived, RemoteProgress: progress,
	}
	followed.Sealed = min(old.Sealed, progress.GetSealed()) // The remote region may have opened periods again.
	if progress.GetReplaced() != old.RemoteProgress.GetReplaced() {
		followed.Epoch = 0
	}
	draft.SetFollowed(def, followed)
	q.add(def, cursor, false, followed)
}

// setRelayed has every board checked again if the retired regions have changed.
func (q *scanQueue) setRelayed(cursors []*stored.RemoteCursor) {
	sameEpoch := func(a, b *stored.RemoteCursor) bool { return a.Epoch == b.Epoch }
	if !slices.EqualFunc(cursors, q.relayed, sameEpoch) {
		q.relayed = cursors
		q.checked = 0
	}
}

func (q *scanQueue) nextRequests() []*wire.Scan {
	var requests []*wire.Scan
	for _, scan := range q.waiting[:min(len(q.waiting), scansPerRequest)] {
		requests = append(requests, scan.request)
	}
	return requests
}

// advance moves the scans that a feed answered, once their entries have been journaled. Those with more to do go to
// the back, so that a large board, or one that the remote region does not have yet, holds up no other.
func (q *scanQueue) advance(draft *shard.Draft, boards *catalog.Catalog, feed *wire.Feed) {
	state := draft.State()
	answered := q.waiting[:len(feed.Scanned)]
	q.waiting = q.waiting[len(answered):]
	for i, scan := range answered {
		run := feed.Scanned[i]
		served := run.Board != nil
		if served && scan.firstProgress == nil {
			scan.firstProgress = cmp.Or(run.Progress, new(stored.Progress))
		}
		def := boards.ByIncarnation(scan.board)
		cursor := state.Exchange().Cursor(scan.origin)
		isGone := def == nil || def.DeletedAt != 0 || def.Sharing.Revived != scan.revived
		// A relayed scan is not served if the board is younger than the region's retirement.
		if isGone || cursor.GetEpoch() != scan.epoch || !served && scan.isRelayed() {
			delete(q.queued, scan.scanKey)
			continue
		}
		// Advance moves the request on to the next run.
		ended := served && !draft.Full() && state.Exchange().AdvanceScan(scan.board, scan.origin, scan.request, run)
		// The sealing of a period counts only once all the changes before it have arrived.
		if !ended || scan.isHiddenOnly() && feed.More {
			scan.def = def
			scan.request.Board = stored.DefinitionOf(def.GlobalIdentity())
			q.waiting = append(q.waiting, scan)
			continue
		}
		delete(q.queued, scan.scanKey)
		followed := scan.outcome(state.Exchange().Followed(scan.board, scan.origin), run)
		draft.SetFollowed(def, followed)
		q.add(def, cursor, scan.isRelayed(), followed)
	}
}

// outcome is what a finished scan journals. A scan counts for nothing if the remote board's scores were replaced
// while it ran, or before a scan of only the hidden members.
func (s *boardScan) outcome(old *stored.Followed, last *wire.Run) *stored.Followed {
	followed := &stored.Followed{
		Board: s.board, Region: s.origin, Epoch: s.epoch, Revived: s.revived, RemoteProgress: last.Progress,
	}
	replaced := last.Progress.GetReplaced() != s.firstProgress.Replaced
	if s.isHiddenOnly() {
		followed.Epoch = old.GetEpoch()
		followed.Sealed = s.hiddenThrough
		replaced = replaced || s.firstProgress.Replaced != old.GetRemoteProgress().GetReplaced()
	}
	if replaced {
		followed.Epoch = 0
	}
	return followed
}

// coverage returns a revision of the catalog such that every board that was global by then has been taken in full,
// except those that are pending.
func (q *scanQueue) coverage() (revision uint64, pending []board.Incarnation) {
	revision = q.checked
	for _, scan := range q.waiting {
		switch {
		case scan.isHiddenOnly():
		case len(pending) < maxPending:
			pending = append(pending, scan.board)
		default:
			revision = min(revision, scan.def.Sharing.Since-1)
		}
	}
	return revision, pending
}
