package reads

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/parts"
)

// maxErasureRetries is how often a read of an ended period is tried while erasures keep changing it.
const maxErasureRetries = 10

// SealedState is what decides the source of a sealed period.
type SealedState struct {
	// Evicted says that the period has left memory on some shard, and must be read from the history database.
	Evicted bool
	// ErasedSlots are complete only if the period has not been evicted.
	ErasedSlots query.ErasedSlots
}

// SealedState asks the shards how the view's period stands now.
func (v *View) SealedState(ctx context.Context) (SealedState, error) {
	if v.isKnownEvicted() {
		return SealedState{Evicted: true}, nil
	}
	answers, err := askHolders(ctx, v, func(holder parts.Holder) (parts.SealedState, error) {
		return holder.SealedState(ctx, v.Table)
	})
	if err != nil {
		return SealedState{}, err
	}
	var state SealedState
	var slots []board.Entry
	for _, answer := range answers {
		state.Evicted = state.Evicted || answer.Evicted
		slots = append(slots, answer.ErasedSlots...)
	}
	state.ErasedSlots = query.NewErasedSlots(v.Def, slots)
	return state, nil
}

func (v *View) isKnownEvicted() bool {
	boards := v.reader.cfg.LocalCatalog.Current()
	return boards != nil && v.Period <= boards.Periods().Status(v.Def.Incarnation).Evicted
}

// amended returns the record of the period's latest revision, or nil if that is the first or is not wanted. Amended
// standings are only in the history database.
func (v *View) amended() *board.FinalPeriod {
	boards := v.reader.cfg.LocalCatalog.Current()
	if boards == nil || v.original {
		return nil
	}
	if amendment := boards.Rulings().Amendment(v.ID()); amendment.Revision() > 1 {
		return amendment.Current
	}
	return nil
}

// readSource runs a read on whichever source has the view's table.
func readSource[T any](ctx context.Context, v *View, read func(query.Source) (T, error)) (T, error) {
	return readStandings(ctx, v, standingsRead[T]{
		fromMemory:  func(erased query.ErasedSlots) (T, error) { return readMemory(ctx, v, erased, read) },
		fromHistory: func(history *query.History) (T, error) { return read(history) },
	})
}

// standingsRead is a read, for each place where a period's standings may be.
type standingsRead[T any] struct {
	fromMemory  func(query.ErasedSlots) (T, error)
	fromHistory func(*query.History) (T, error)
	// discard releases a result that is not used after all. It may be nil.
	discard func(T)
}

// readStandings reads from memory, unless the period has left it. An erasure or an eviction during the read would
// shift the ranks, so the result counts only if the period's state is the same afterwards.
func readStandings[T any](ctx context.Context, v *View, read standingsRead[T]) (T, error) {
	if !v.ended {
		return read.fromMemory(query.ErasedSlots{})
	}
	var none T
	// Erased slots are only ever added. So the first try can assume that there are none, and check afterwards.
	before := SealedState{Evicted: v.isKnownEvicted()}
	if current := v.amended(); current != nil {
		v.archived = current
		v.Variant = current.Variant
		before.Evicted = true
	}
	for range maxErasureRetries {
		if before.Evicted {
			history, err := v.history(ctx)
			if err != nil {
				return none, err
			}
			return read.fromHistory(history)
		}
		result, err := read.fromMemory(before.ErasedSlots)
		if err != nil {
			return none, err
		}
		after, err := v.SealedState(ctx)
		if err == nil && !after.Evicted && after.ErasedSlots.Len() == before.ErasedSlots.Len() {
			return result, nil
		}
		if read.discard != nil {
			read.discard(result)
		}
		if err != nil {
			return none, err
		}
		before = after
	}
	return none, unavailable("members are being erased too fast to read the period")
}

// TokenKey is the key of a table's tokens. It prefers the one on record, as a global board's key can change when a
// region joins.
func (r *Reader) TokenKey(table board.Table) []byte {
	if boards := r.cfg.LocalCatalog.Current(); boards != nil {
		if final := boards.Periods().Final(table.ID()); final != nil {
			return final.Key
		}
	}
	return table.TokenKey()
}
