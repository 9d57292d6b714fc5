package features

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	scansPerRequest = 256
	// maxPending bounds the boards that are named as not yet taken. With more, all that became global
	// after those count as stale.
	maxPending = 64
)

// scanQueue holds the boards that a shard has yet to take in full from one peer.
type scanQueue struct {
	checked uint64 // the catalog's revision up to which boards have been queued
	waiting []*boardScan
	queued  map[scanKey]bool
	relayed []*stored.RemoteCursor // of the retired regions whose scores the peer has as they should be
}

type scanKey struct {
	board  board.Incarnation
	origin string
	epoch  uint64
}

type boardScan struct {
	scanKey
	def     *board.Definition
	request *wire.Scan
	// first is the peer's progress as of the scan's first run.
	first *stored.Progress
	// sealed is the last period that a scan of the hidden covers.
	sealed int64
}

// refill queues the boards that have become global.
func (q *scanQueue) refill(s *board.State, catalog *board.Catalog, peer string, mark *stored.RemoteCursor) {
	if mark == nil {
		return
	}
	if q.queued == nil {
		q.queued = map[scanKey]bool{}
	}
	for def := range catalog.Globals(q.checked) {
		for _, m := range append([]*stored.RemoteCursor{mark}, q.relayed...) {
			q.queue(def, m, m.Region != peer, s.Followed(def.Incarnation, m.Region))
		}
	}
	q.checked = max(q.checked, catalog.Revision())
}

// queue adds the scan that a board needs, if any: a full one, or one of who was hidden in the
// periods that the peer has sealed.
func (q *scanQueue) queue(def *board.Definition, m *stored.RemoteCursor, relayed bool, f *stored.Followed) {
	scan := &boardScan{scanKey: scanKey{def.Incarnation, m.Region, m.Epoch}, def: def, request: &wire.Scan{Board: board.Identity(def)}}
	switch {
	case q.queued[scan.scanKey] || f.GetEpoch() == m.Epoch && (relayed || f.Sealed >= f.Heard.GetSealed()):
		return
	case relayed:
		scan.request.Origin, scan.request.Epoch = m.Region, m.Epoch
	case f.GetEpoch() == m.Epoch:
		scan.request.HiddenFrom, scan.sealed = f.Sealed+1, f.Heard.Sealed
	}
	q.waiting, q.queued[scan.scanKey] = append(q.waiting, scan), true
}

// hear journals a peer's progress with a board that has been taken in full. After a replacement it
// has to be taken again.
func (q *scanQueue) hear(d *board.Draft, def *board.Definition, m *stored.RemoteCursor, progress *stored.Progress) {
	old := d.State().Followed(def.Incarnation, m.Region)
	if old.GetEpoch() != m.Epoch || proto.Equal(old.Heard, progress) {
		return
	}
	f := &stored.Followed{Board: old.Board, Region: old.Region, Epoch: old.Epoch, Heard: progress}
	f.Sealed = min(old.Sealed, progress.GetSealed()) // the peer may have opened periods again
	if progress.GetReplaced() != old.Heard.GetReplaced() {
		f.Epoch = 0
	}
	d.SetFollowed(def, f)
	q.queue(def, m, false, f)
}

// relay has every board looked at again if the retired regions have changed.
func (q *scanQueue) relay(marks []*stored.RemoteCursor) {
	if !slices.EqualFunc(marks, q.relayed, func(a, b *stored.RemoteCursor) bool { return a.Epoch == b.Epoch }) {
		q.relayed, q.checked = marks, 0
	}
}

func (q *scanQueue) next() (scans []*wire.Scan) {
	for _, scan := range q.waiting[:min(len(q.waiting), scansPerRequest)] {
		scans = append(scans, scan.request)
	}
	return scans
}

// advance follows the taking of the first scans' runs. Those with more to do go to the back, so that
// a large board, or one that the peer does not have yet, holds up no other.
func (q *scanQueue) advance(d *board.Draft, catalog *board.Catalog, feed *wire.Feed) {
	answered := q.waiting[:len(feed.Scanned)]
	q.waiting = q.waiting[len(answered):]
	for i, scan := range answered {
		def, run, mark := catalog.ByIncarnation(scan.board), feed.Scanned[i], d.State().Mark(scan.origin)
		if scan.first == nil && run.Board != nil {
			scan.first = cmp.Or(run.Progress, new(stored.Progress))
		}
		relayed := scan.request.Origin != ""
		switch {
		case def == nil || mark.GetEpoch() != scan.epoch || run.Board == nil && relayed: // the board is younger than the retirement
			delete(q.queued, scan.scanKey)
		// A seal counts only once the changes before it have all come.
		case run.Board != nil && !d.Full() && d.State().Advance(scan.board, scan.origin, scan.request, run) && (scan.request.HiddenFrom == 0 || !feed.More):
			delete(q.queued, scan.scanKey)
			f := scan.outcome(d.State().Followed(scan.board, scan.origin), run)
			d.SetFollowed(def, f)
			q.queue(def, mark, relayed, f)
		default:
			scan.def, scan.request.Board, q.waiting = def, board.Identity(def), append(q.waiting, scan)
		}
	}
}

func (s *boardScan) outcome(old *stored.Followed, last *wire.Run) *stored.Followed {
	f := &stored.Followed{Board: s.board, Region: s.origin, Epoch: s.epoch, Heard: last.Progress}
	if s.request.HiddenFrom != 0 {
		f.Epoch, f.Sealed = old.GetEpoch(), s.sealed
	}
	if last.Progress.GetReplaced() != s.first.Replaced || s.request.HiddenFrom != 0 && s.first.Replaced != old.GetHeard().GetReplaced() {
		f.Epoch = 0
	}
	return f
}

// covered returns a revision such that the boards that were global by then have been taken, but for some.
func (q *scanQueue) covered() (revision uint64, pending []board.Incarnation) {
	revision = q.checked
	for _, scan := range q.waiting {
		switch {
		case scan.request.HiddenFrom != 0:
		case len(pending) < maxPending:
			pending = append(pending, scan.board)
		default:
			revision = min(revision, scan.def.Sharing.Since-1)
		}
	}
	return revision, pending
}
