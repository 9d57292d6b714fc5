package board

import (
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// What each kind of object takes on the heap, besides its texts. The indexes measure themselves.
// TestEstimatesFollowTheHeap keeps these near the truth.
const (
	shardBoardBytes = 200
	extrasBytes     = 450
	tableBytes      = 180
	hideBytes       = 220
	sourceBytes     = 130
	erasureBytes    = 400
	erasedSlotBytes = 200
	// entryBytes is what a new entry is expected to add to an index.
	entryBytes = 64

	definitionBytes = 450
	// sharedDefinitionBytes is the encoded copy that the shards share.
	sharedDefinitionBytes = 150
	factorBytes           = 100
	deletionBytes         = 600
	finalBytes            = 450
)

// NewBoardBytes is what a board with the default rules and one member takes at most.
const NewBoardBytes = definitionBytes + sharedDefinitionBytes + 2*MaxNameBytes + shardBoardBytes + 500

// ErrNoRoom refuses what would take a node past its memory limit.
var ErrNoRoom = problem.New(problem.MemoryFull,
	"the node is at its memory limit, and stores nothing more; delete a board, or raise --memory-limit")

// Room hands out memory for what a batch is expected to add. Its methods return nil if there is room.
type Room interface {
	Take(bytes int) *problem.Error
	// TakeForHide may go a little past the limit, so that a full node can still hide a cheat.
	TakeForHide(bytes int) *problem.Error
}

// unlimited is the Room of a batch that is given none.
type unlimited struct{}

func (unlimited) Take(int) *problem.Error        { return nil }
func (unlimited) TakeForHide(int) *problem.Error { return nil }

// Bytes estimates the memory of all that the shard holds, but for event ids. It takes constant time.
func (s *State) Bytes() int64 {
	others := s.hides.bytes + s.sources.bytes + s.erasures.all.Len()*erasureBytes
	return s.meter.Held() + int64(others)
}

// PinnedBytes is the most that open views and snapshots keep of what the shard has changed since.
func (s *State) PinnedBytes() int64 { return s.meter.Pinned() }

// BoardBytes is the memory of the scores that were written to a board in this region.
func (s *State) BoardBytes(board Incarnation) (bytes int) {
	b := s.boards[board]
	if b == nil {
		return 0
	}
	for key, t := range b.tables() {
		if key.origin != "" {
			continue
		}
		for _, index := range t.whole() {
			bytes += index.Bytes()
		}
	}
	return bytes
}

func bytesOfHide(h *stored.Hide) int {
	return hideBytes + len(h.Member) + len(h.Entity) + len(h.Reason)
}

// takeRoom reserves what an event that the rules have taken will add. One that adds nothing, such as
// a new score for a member who has one, needs no room.
func (d *Draft) takeRoom(def *Definition, r *stored.Record, meta entryMeta, once bool) *problem.Error {
	e, bytes := r.Event, 0
	if e.Source != "" {
		if _, known := d.highestSeq(e.Source); !known {
			bytes += sourceBytes + len(e.Source)
		}
	}
	if e.Op != stored.Op_OP_DELETE && !r.NoEffect {
		bytes += d.entryGrowth(def, r, meta)
		if once {
			bytes += entryBytes
		}
	}
	if bytes == 0 {
		return nil
	}
	return d.Room.Take(bytes)
}

func (d *Draft) entryGrowth(def *Definition, r *stored.Record, meta entryMeta) int {
	e := r.Event
	bytes := max(len(e.Meta)-len(meta.json), 0)
	if r.Before == nil {
		bytes += entryBytes + len(e.Member)
	}
	if def.Global != stored.Merge_MERGE_NONE {
		bytes *= 2
	}
	if r.Tally != nil && bucketed(def.Window, int(r.Tally.Step)) {
		bucket := d.state.boards[e.Board].find(tableKey{r.Tally.Bucket, stepOrigins[r.Tally.Step]})
		if _, held := bucket.get(e.Member); !held {
			bytes += entryBytes + len(e.Member)
		}
	}
	return bytes
}

// takeRoomForBoard reserves what the shard needs for a board that it has nothing of yet.
func (d *Draft) takeRoomForBoard(def *Definition) *problem.Error {
	if d.state.boards[def.Incarnation] != nil || d.versions[def.Incarnation] != 0 {
		return nil
	}
	return d.Room.Take(shardBoardBytes + entryBytes)
}

// Bytes estimates the catalog's memory, in constant time.
func (c *Catalog) Bytes() int64 {
	deletions := c.deletions.Len() + c.tombstones.Len()
	return int64(c.definitionBytes + deletions*deletionBytes + (c.finals.Len()+c.ledgers.Len())*finalBytes)
}

func bytesOfDefinition(d *Definition) int {
	if d == nil {
		return 0
	}
	return definitionBytes + sharedDefinitionBytes + 2*proto.Size(d) + (len(d.Actions)+len(d.Boosts))*factorBytes
}

// takeRoom reserves what a definition adds to the one that it replaces, which may be nil.
func (e *Edit) takeRoom(old, next *Definition) error {
	bytes := bytesOfDefinition(next) - bytesOfDefinition(old)
	if old != nil && old.Global == stored.Merge_MERGE_NONE && next.Global != stored.Merge_MERGE_NONE {
		bytes += e.BoardBytes(old.Incarnation) // The global ranking starts as a copy of the board.
	} else if old != nil && bytes < definitionBytes {
		return nil // Rules can be corrected on a full node.
	}
	if refusal := e.Room.Take(bytes); refusal != nil {
		return refusal
	}
	return nil
}
