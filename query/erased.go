package query

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sort"

	"github.com/rungdb/rung/board"
)

// ErasedSlots are the places that erased members have kept in a sealed table. Those members are gone from its
// indexes, as ids break ties there and nothing could stand in for one. So reads put the places back by rank.
type ErasedSlots struct {
	order board.Order
	slots []board.Entry // by ordinal rank
}

// NewErasedSlots sorts and keeps entries that have a score, a tie time, a token and both ranks, but no member.
func NewErasedSlots(def *board.Definition, slots []board.Entry) ErasedSlots {
	slices.SortFunc(slots, func(a, b board.Entry) int {
		return cmp.Compare(a.Ranks[board.Ordinal], b.Ranks[board.Ordinal])
	})
	return ErasedSlots{order: def.Order(), slots: slots}
}

// Len is the number of slots. The zero value has none.
func (e ErasedSlots) Len() int { return len(e.slots) }

// Ranks lists the slots' ordinal ranks in order.
func (e ErasedSlots) Ranks() []int {
	ranks := make([]int, len(e.slots))
	for i := range e.slots {
		ranks[i] = e.slots[i].Ranks[board.Ordinal]
	}
	return ranks
}

// AddTo returns the whole table, given the source of its remaining members.
func (e ErasedSlots) AddTo(remaining Source) Source {
	if len(e.slots) == 0 {
		return remaining
	}
	return &withErasedSlots{remaining: remaining, erased: e}
}

// AddToExport makes an export of the remaining members one of the whole table.
func (e ErasedSlots) AddToExport(export *Export) {
	if len(e.slots) > 0 {
		export.Total += len(e.slots)
		export.Entries = e.insert(0, export.Entries)
	}
}

// countWithin counts the slots among the table's first n places.
func (e ErasedSlots) countWithin(n int) int {
	return sort.Search(len(e.slots), func(i int) bool { return e.slots[i].Ranks[board.Ordinal] > n })
}

// countAhead counts the slots that add to an entry's rank among the remaining members.
func (e ErasedSlots) countAhead(entry *board.Entry, ranks board.Ranks) int {
	if ranks == board.Competition || entry.Member == "" {
		key := rankKey(e.order, entry, ranks)
		return sort.Search(len(e.slots), func(i int) bool {
			return rankKey(e.order, &e.slots[i], board.Ordinal).Compare(key) >= 0
		})
	}
	return sort.Search(len(e.slots), func(i int) bool {
		remainingAhead := e.slots[i].Ranks[board.Ordinal] - 1 - i
		return remainingAhead >= entry.Ranks[board.Ordinal]
	})
}

// insert yields the table after an offset, given the remaining members' entries from there on.
func (e ErasedSlots) insert(offset int, remaining iter.Seq[board.Entry]) iter.Seq[board.Entry] {
	return func(yield func(board.Entry) bool) {
		slots := e.slots[e.countWithin(offset):]
		rank := offset + 1 // of the next entry
		yieldDueSlots := func() bool {
			for len(slots) > 0 && slots[0].Ranks[board.Ordinal] == rank {
				if !yield(slots[0]) {
					return false
				}
				slots = slots[1:]
				rank++
			}
			return true
		}
		for entry := range remaining {
			if !yieldDueSlots() || !yield(entry) {
				return
			}
			rank++
		}
		yieldDueSlots()
	}
}

// withErasedSlots implements Source.
type withErasedSlots struct {
	remaining Source
	erased    ErasedSlots
}

func (w *withErasedSlots) Find(ctx context.Context, members []string) (board.Page, error) {
	page, err := w.remaining.Find(ctx, members)
	page.Total += w.erased.Len()
	return page, err
}

func (w *withErasedSlots) Rank(ctx context.Context, entries []board.Entry, ranks board.Ranks) (int, error) {
	total, err := w.remaining.Rank(ctx, entries, ranks)
	if err != nil {
		return 0, err
	}
	for i := range entries {
		entries[i].Ranks[ranks] += w.erased.countAhead(&entries[i], ranks)
	}
	return total + w.erased.Len(), nil
}

func (w *withErasedSlots) At(ctx context.Context, offset, limit int) (Run, error) {
	remaining, err := w.remaining.At(ctx, offset-w.erased.countWithin(offset), limit)
	if err != nil {
		return Run{}, err
	}
	run := Run{Page: board.Page{Total: remaining.Total + w.erased.Len()}, Offset: offset}
	for entry := range w.erased.insert(offset, slices.Values(remaining.Entries)) {
		if len(run.Entries) == limit {
			break
		}
		run.Entries = append(run.Entries, entry)
	}
	return run, nil
}

func (w *withErasedSlots) Scan(ctx context.Context, span Span) (Run, error) {
	return scanByRank(ctx, w, span)
}
