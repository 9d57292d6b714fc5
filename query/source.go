// Package query holds each read of a ranking, written once over a Source.
//
// The reads are Members, Top, After, Around, Count and Export. They decide which entries are asked for and how
// those are numbered. A Source only finds, counts and fetches, and there are four:
//
//   - Shards reads indexes in this process, which are held still for the whole read.
//   - Merged joins several Parts, which are other nodes' shards and may change between the steps of a read.
//   - History reads a final period from the history database.
//   - ErasedSlots.AddTo wraps Shards or Merged, and puts back the places that erased members have kept.
//
// A read uses all of a source's shards or fails. Nothing here knows about nodes, freshness or periods: package
// query/reads chooses the source, and package query/parts carries a Part's calls to another node.
package query

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/ranking"
)

// Source is one table's entries in rank order. A call is one step: its entries and its counts belong together.
//
// The entries that a source returns have ranks of 0, except those whose ranks it has stored.
type Source interface {
	// Find returns the entries of those members who are ranked, in any order.
	Find(ctx context.Context, members []string) (board.Page, error)
	// Rank fills in one kind of rank of each entry, and returns the number of entries in the table. An entry's own
	// member never counts as ahead of it. For a competition rank, an entry needs only scores, or only that of the
	// first column.
	Rank(ctx context.Context, entries []board.Entry, ranks board.Ranks) (total int, err error)
	// At returns up to limit entries, after the first offset.
	At(ctx context.Context, offset, limit int) (Run, error)
	// Scan returns the entries of a span.
	Scan(ctx context.Context, span Span) (Run, error)
}

// Run is an unbroken run of a table's entries.
type Run struct {
	board.Page
	// Offset is the number of entries ahead of the first.
	Offset int
}

// Span names a run by an entry, so that it stays right when writes shift the offsets.
type Span struct {
	// Anchor is an entry that Find has returned or, unless the span is centered, the last of an earlier page.
	Anchor board.Entry
	// Centered puts the anchor in the middle, or as near it as the table's ends allow. Otherwise the span begins
	// after the anchor's place, whether or not the anchor is still there.
	Centered bool
	Limit    int
}

// key is the place from which the span is measured.
func (s Span) key(order board.Order) ranking.Key {
	key := rankKey(order, &s.Anchor, board.Ordinal)
	if s.Centered {
		return key
	}
	return key.Next()
}

// offset is where the span begins, given the number of entries ahead of its key.
func (s Span) offset(ahead, total int) int {
	if !s.Centered {
		return ahead
	}
	return max(min(ahead-s.Limit/2, total-s.Limit), 0)
}

// scanByRank implements Scan for a sealed period. Its ranks never change, whereas an anchor's key may be of no
// use: an erased entry has lost the id that broke its ties.
func scanByRank(ctx context.Context, source Source, span Span) (Run, error) {
	if !span.Centered {
		return source.At(ctx, span.Anchor.Ranks[board.Ordinal], span.Limit)
	}
	anchor := []board.Entry{span.Anchor}
	total, err := source.Rank(ctx, anchor, board.Ordinal)
	if err != nil {
		return Run{}, err
	}
	return source.At(ctx, span.offset(anchor[0].Ranks[board.Ordinal]-1, total), span.Limit)
}

// rankKey is the place that has one entry fewer ahead of it than an entry's rank.
func rankKey(order board.Order, entry *board.Entry, ranks board.Ranks) ranking.Key {
	if ranks == board.Competition {
		return order.FirstKey(entry.Standing())
	}
	return order.Key(entry.Standing(), entry.Member)
}
