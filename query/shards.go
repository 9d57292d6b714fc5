package query

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/ranking"
)

// Shards reads one table from indexes in this process, none of which may change until Release. With all of the
// region's shards it is a Source, and with some of them a Part. Its methods never fail.
type Shards struct {
	order   board.Order
	byShard []*ranking.Index // has nil where a shard is not held or lacks the table
	group   ranking.Group    // the same indexes, without the gaps
}

// shardsPool spares every read the allocation of a source and its lists.
var shardsPool = sync.Pool{New: func() any { return new(Shards) }}

// NewShards reads a table in a region of count shards. indexOf returns a shard's index of it, or nil.
func NewShards(def *board.Definition, count int, indexOf func(shard int) *ranking.Index) *Shards {
	s := shardsPool.Get().(*Shards)
	s.order = def.Order()
	for shard := range count {
		index := indexOf(shard)
		s.byShard = append(s.byShard, index)
		if index != nil {
			s.group = append(s.group, index)
		}
	}
	return s
}

// Release lets another read reuse s. The entries that s has returned stay valid.
func (s *Shards) Release() {
	clear(s.byShard)
	clear(s.group)
	s.byShard = s.byShard[:0]
	s.group = s.group[:0]
	shardsPool.Put(s)
}

// indexOf returns the index that would have a member, or nil.
func (s *Shards) indexOf(member string) *ranking.Index {
	return s.byShard[board.ShardOf(member, len(s.byShard))]
}

func (s *Shards) prefetch(members []string) {
	if len(members) == 1 {
		return
	}
	var prefetcher ranking.Prefetcher
	for _, member := range members {
		prefetcher.Get(s.indexOf(member), member)
	}
	prefetcher.Run()
}

func (s *Shards) get(member string) (ranking.Item, bool) {
	index := s.indexOf(member)
	if index == nil {
		return ranking.Item{}, false
	}
	return index.Get(member)
}

// Find implements Source and Part.
func (s *Shards) Find(_ context.Context, members []string) (board.Page, error) {
	page := board.Page{Entries: make([]board.Entry, 0, len(members)), Total: s.group.Len()}
	for batch := range slices.Chunk(members, ranking.PrefetchBatch) {
		s.prefetch(batch)
		for _, member := range batch {
			if item, ranked := s.get(member); ranked {
				page.Entries = append(page.Entries, shard.EntryOf(s.order, item, member))
			}
		}
	}
	return page, nil
}

// Rank implements Source. No member can be ahead of their own entry, as nothing has moved since it was read.
func (s *Shards) Rank(_ context.Context, entries []board.Entry, ranks board.Ranks) (total int, _ error) {
	for i := range entries {
		entry := &entries[i]
		entry.Ranks[ranks] = s.group.Ahead(rankKey(s.order, entry, ranks)) + 1
	}
	return s.group.Len(), nil
}

// At implements Source and Part.
func (s *Shards) At(_ context.Context, offset, limit int) (Run, error) {
	return s.run(s.group.From, offset, limit), nil
}

// Scan implements Source.
func (s *Shards) Scan(_ context.Context, span Span) (Run, error) {
	spot := s.group.SpotBefore(span.key(s.order))
	return s.run(spot.From, span.offset(spot.Ahead, s.group.Len()), span.Limit), nil
}

func (s *Shards) run(from func(offset int) iter.Seq[ranking.Item], offset, limit int) Run {
	total := s.group.Len()
	limit = min(limit, total-offset)
	if limit <= 0 {
		return Run{Page: board.Page{Total: total}, Offset: offset}
	}
	entries := make([]board.Entry, 0, limit)
	for item := range from(offset) {
		entries = append(entries, shard.EntryOf(s.order, item, string(item.Member)))
		if len(entries) == limit {
			break
		}
	}
	return Run{Page: board.Page{Entries: entries, Total: total}, Offset: offset}
}

// CountAhead implements Part.
func (s *Shards) CountAhead(_ context.Context, places []Place) (Counts, error) {
	counts := Counts{Ahead: make([]int, len(places)), Total: s.group.Len()}
	for i, place := range places {
		counts.Ahead[i] = s.group.Ahead(place.Key)
		if _, isAhead := s.locateExcluded(place); isAhead {
			counts.Ahead[i]--
		}
	}
	return counts, nil
}

// Neighbors implements Part.
func (s *Shards) Neighbors(_ context.Context, place Place, before, from int) (Neighbors, error) {
	spot := s.group.SpotBefore(place.Key)
	found := Neighbors{Ahead: spot.Ahead, Total: s.group.Len()}
	// One more entry each way makes up for the member who may be left out.
	start := max(found.Ahead-before-1, 0)
	for _, entry := range s.run(spot.From, start, found.Ahead-start+from+1).Entries {
		if entry.Member != place.Exclude {
			found.Entries = append(found.Entries, entry)
		}
	}
	isRanked, isAhead := s.locateExcluded(place)
	if isRanked {
		found.Total--
	}
	if isAhead {
		found.Ahead--
	}
	return found, nil
}

// locateExcluded reports whether a place's excluded member is in these shards, and whether they are ahead of it.
func (s *Shards) locateExcluded(place Place) (isRanked, isAhead bool) {
	item, isRanked := s.get(place.Exclude)
	key := ranking.Key{Score: item.Score, Tie: item.Tie, Tail: string(item.Tail), Member: place.Exclude}
	return isRanked, isRanked && key.Compare(place.Key) < 0
}
