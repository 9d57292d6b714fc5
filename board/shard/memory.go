package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// What each kind of object takes on the heap, besides its texts. The indexes measure themselves.
// TestEstimatesFollowTheHeap keeps these near the truth.
const (
	boardBytes       = 90
	extrasBytes      = 450
	tableBytes       = 250
	indexBytes       = 130
	listingBytes     = 12
	packedBoardBytes = 52
	hideBytes        = 220
	sourceBytes      = 130
	erasureBytes     = 400
	erasedSlotBytes  = 200
	// entryBytes is what a new entry is expected to add to a table.
	entryBytes = 64
	// segmentBytes is what each of its segments is, besides the value.
	segmentBytes = 40
)

// Bytes estimates the memory of all that the shard holds, except event ids. It takes constant time.
func (s *State) Bytes() int64 {
	others := s.Hides.bytes + s.Sources.bytes + s.Erasures.all.Len()*erasureBytes + len(s.IDs.seconds)*idSecondBytes
	return s.Boards.meter.Held() + int64(others)
}

// PinnedBytes is the most that open views and snapshots keep of what the shard has changed since.
func (s *State) PinnedBytes() int64 { return s.Boards.meter.Pinned() }

// OwnBytes is the memory of the scores that were written to a board in this region.
func (bs *Boards) OwnBytes(incarnation board.Incarnation) (bytes int) {
	for t := range bs.get(incarnation).tables() {
		if t.key.kind != kindOwn {
			continue
		}
		for _, index := range t.all() {
			bytes += index.Bytes()
		}
	}
	return bytes
}

func bytesOfHide(hide *stored.Hide) int {
	return hideBytes + len(hide.Member) + len(hide.Entity) + len(hide.Reason)
}
