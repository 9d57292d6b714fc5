package actors

import (
	"iter"
	"maps"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
)

// outdatedBoards are the boards that a shard may hold under a definition that is no longer the catalog's.
// The shard's owner works them off by journaling each one's new definition, or its deletion.
type outdatedBoards map[board.Incarnation]*board.Definition

// addChanged adds those of some definitions that the catalog has replaced or deleted.
func (o outdatedBoards) addChanged(boards *catalog.Catalog, defs iter.Seq[*board.Definition]) {
	for def := range defs {
		if current, _ := boards.Current(def); current != def {
			o[def.Incarnation] = def
		}
	}
}

// addAll compares all of a shard's boards with the catalog.
func (o outdatedBoards) addAll(boards *catalog.Catalog, state *shard.State) {
	o.addChanged(boards, state.Boards.Definitions())
	if len(o) == 0 {
		return
	}
	// A deleted board may have been staged as the replacement of a board that the shard does not hold yet.
	for def := range boards.AllHeld() {
		if state.Boards.AwaitsReplacement(def) {
			o[def.Incarnation] = def
		}
	}
}

// update adds as many of the changes to a draft as fit, and forgets the boards that are up to date.
// Deleted boards are dropped last, because a replacement takes its scores from one. The boards are taken
// in order of incarnation, so that the same state always gives the same journal bytes.
func (o outdatedBoards) update(draft *shard.Draft, boards *catalog.Catalog) {
	if len(o) == 0 {
		return
	}
	state := draft.State()
	var toDrop []board.Incarnation
	for _, incarnation := range slices.Sorted(maps.Keys(o)) {
		def, deleted := boards.Current(o[incarnation])
		switch {
		case deleted != nil && state.Boards.Holds(incarnation):
			toDrop = append(toDrop, incarnation)
		case deleted != nil || !state.Boards.Outdated(def):
			delete(o, incarnation)
		case !draft.Full() && draft.Ready(def):
			draft.Use(def)
		}
	}
	for _, incarnation := range toDrop {
		if draft.Full() {
			return
		}
		draft.Drop(incarnation)
	}
}
