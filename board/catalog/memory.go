package catalog

import (
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// What each kind of object takes on the heap, besides its texts. TestTheEstimateFollowsTheHeap keeps the
// size of a definition near the truth.
const (
	definitionBytes = 450
	// sharedDefinitionBytes is for the encoded copy that the shards share.
	sharedDefinitionBytes = 240
	factorBytes           = 100
	deletionBytes         = 600
	finalBytes            = 450
)

// Bytes estimates the catalog's memory, in constant time.
func (c *Catalog) Bytes() int64 {
	deletions := c.deletions.Len() + c.globals.tombstones.Len() + c.rulings.byKey.Len()
	periods := c.periods.finals.Len() + c.periods.statuses.Len() + c.periods.seats.Len() + c.rulings.amendments.Len()
	return int64(c.definitionBytes + deletions*deletionBytes + periods*finalBytes)
}

func bytesOfDefinition(def *board.Definition) int {
	if def == nil {
		return 0
	}
	factors := len(def.Actions) + len(def.Boosts) + len(def.Columns) + len(def.Bands)
	return definitionBytes + sharedDefinitionBytes + 2*proto.Size(stored.DefinitionOf(def)) + factors*factorBytes
}

// takeRoom reserves what a definition adds to the one that it replaces, which may be nil.
func (e *Edit) takeRoom(old, next *board.Definition) error {
	bytes := bytesOfDefinition(next) - bytesOfDefinition(old)
	if old != nil && old.Global == board.MergeNone && next.Global != board.MergeNone {
		bytes += e.BoardBytes(old.Incarnation) // The global ranking starts as a copy of the board.
	} else if old != nil && bytes < definitionBytes {
		return nil // Rules can be corrected on a full node.
	}
	if refusal := e.Room.Take(bytes); refusal != nil {
		return refusal
	}
	return nil
}
