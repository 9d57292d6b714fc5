package cluster

import (
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/pb"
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
	relayed []*pb.Mark // of the retired regions whose scores the peer has as they should be
}

type scanKey struct {
	board  board.Incarnation
	origin string
	epoch  uint64
}

type boardScan struct {
	scanKey
	def     *board.Definition
	request *pb.Scan
}

// refill queues the boards that have become global.
func (q *scanQueue) refill(s *board.State, catalog *board.Catalog, peer string, mark *pb.Mark) {
	if mark == nil {
		return
	}
	if q.queued == nil {
		q.queued = map[scanKey]bool{}
	}
	for def := range catalog.Globals(q.checked) {
		for _, m := range append([]*pb.Mark{mark}, q.relayed...) {
			key := scanKey{def.Incarnation, m.Region, m.Epoch}
			if q.queued[key] || s.Followed(def.Incarnation, m.Region).GetEpoch() == m.Epoch {
				continue
			}
			scan := &boardScan{key, def, &pb.Scan{Board: board.Identity(def)}}
			if m.Region != peer {
				scan.request.Origin, scan.request.Epoch = m.Region, m.Epoch
			}
			q.waiting, q.queued[key] = append(q.waiting, scan), true
		}
	}
	q.checked = max(q.checked, catalog.Revision())
}

// relay has every board looked at again if the retired regions have changed.
func (q *scanQueue) relay(marks []*pb.Mark) {
	if !slices.EqualFunc(marks, q.relayed, func(a, b *pb.Mark) bool { return a.Epoch == b.Epoch }) {
		q.relayed, q.checked = marks, 0
	}
}

func (q *scanQueue) next() (scans []*pb.Scan) {
	for _, scan := range q.waiting[:min(len(q.waiting), scansPerRequest)] {
		scans = append(scans, scan.request)
	}
	return scans
}

// advance follows the taking of the first scans' runs. Those with more to do go to the back, so that
// a large board, or one that the peer does not have yet, holds up no other.
func (q *scanQueue) advance(d *board.Draft, catalog *board.Catalog, runs []*pb.Run) {
	answered := q.waiting[:len(runs)]
	q.waiting = q.waiting[len(runs):]
	for i, scan := range answered {
		def, s := catalog.ByIncarnation(scan.board), d.State()
		switch {
		case def == nil || s.Mark(scan.origin).GetEpoch() != scan.epoch:
		case runs[i].Board == nil && scan.request.Origin != "": // the board is younger than the retirement
		case runs[i].Board != nil && !d.Full() && s.Advance(scan.board, scan.origin, scan.request, runs[i]):
			d.SetFollowed(def, &pb.Followed{Board: scan.board, Region: scan.origin, Epoch: scan.epoch})
		default:
			scan.def, scan.request.Board, q.waiting = def, board.Identity(def), append(q.waiting, scan)
			continue
		}
		delete(q.queued, scan.scanKey)
	}
}

// covered returns a revision such that the boards that were global by then have been taken, but for some.
func (q *scanQueue) covered() (revision uint64, pending []board.Incarnation) {
	revision = q.checked
	for _, scan := range q.waiting {
		if len(pending) < maxPending {
			pending = append(pending, scan.board)
		} else {
			revision = min(revision, scan.def.Sharing.Since-1)
		}
	}
	return revision, pending
}
