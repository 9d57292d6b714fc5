package query

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/ranking"
)

// Export is a whole table in rank order, each shard as of one moment. Writes go on while it is read.
//
// Unlike the other reads it outlasts any lock, so it does not go through Source. Each source has its own way to
// begin one (ViewEntries, MergeExports, History.Export and ErasedSlots.AddToExport), and Number then ranks it.
type Export struct {
	Total int
	// Entries can be ranged over once.
	Entries iter.Seq[board.Entry]
	// Err is set if Entries ended early.
	Err error

	closers []func()
}

// OnClose adds to what Close does.
func (e *Export) OnClose(release func()) { e.closers = append(e.closers, release) }

// Close must be called, and is safe to repeat.
func (e *Export) Close() {
	for _, release := range e.closers {
		release()
	}
	e.closers = nil
}

// Number gives the entries both kinds of rank. Unless token is nil, those without a token also get one.
func (e *Export) Number(token func(member string) uint64) {
	entries := e.Entries
	e.Entries = func(yield func(board.Entry) bool) {
		var numbers numbering
		for entry := range entries {
			if e.Err != nil { // Erased slots may still follow the last entry that was read.
				return
			}
			numbers.fill(&entry)
			if token != nil && entry.Token == 0 {
				entry.Token = token(entry.Member)
			}
			if !yield(entry) {
				return
			}
		}
	}
}

// Narrow keeps only the entries whose ordinal ranks are in a range. It follows Number.
func (e *Export) Narrow(ranks RankRange) {
	entries := e.Entries
	e.Total = max(min(ranks.Through, e.Total)-ranks.After, 0)
	e.Entries = func(yield func(board.Entry) bool) {
		for entry := range entries {
			rank := entry.Ranks[board.Ordinal]
			if rank > ranks.Through || rank > ranks.After && !yield(entry) {
				return
			}
		}
	}
}

// Describe has the entries completed a chunk at a time, and ends the export if that fails.
func (e *Export) Describe(describe func([]board.Entry) error) {
	const entriesPerChunk = 500
	entries := e.Entries
	e.Entries = func(yield func(board.Entry) bool) {
		chunk := make([]board.Entry, 0, entriesPerChunk)
		var err error
		flush := func() (goOn bool) {
			err = describe(chunk)
			goOn = err == nil && !slices.ContainsFunc(chunk, func(entry board.Entry) bool { return !yield(entry) })
			chunk = chunk[:0]
			return goOn
		}
		for entry := range entries {
			chunk = append(chunk, entry)
			if len(chunk) == entriesPerChunk && !flush() {
				break
			}
		}
		if len(chunk) > 0 {
			flush()
		}
		e.Err = cmp.Or(e.Err, err)
	}
}

// ViewEntries yields the entries of views of a table's shards in rank order, and uses the views up.
func ViewEntries(def *board.Definition, views []*ranking.View) iter.Seq[board.Entry] {
	order := def.Order()
	return func(yield func(board.Entry) bool) {
		for item := range ranking.Scan(views...) {
			if !yield(shard.EntryOf(order, item, string(item.Member))) {
				return
			}
		}
	}
}

// MergeExports joins the exports of a table's parts, and takes over closing them. It ends as soon as one fails, as
// whatever followed would have the wrong ranks.
func MergeExports(def *board.Definition, parts []*Export) *Export {
	merged := new(Export)
	for _, part := range parts {
		merged.Total += part.Total
		merged.OnClose(part.Close)
	}
	merged.Entries = func(yield func(board.Entry) bool) {
		merged.Err = mergeEntries(def.Order(), parts, yield)
	}
	return merged
}

func mergeEntries(order board.Order, parts []*Export, yield func(board.Entry) bool) error {
	heads := make([]board.Entry, len(parts))
	pulls := make([]func() (board.Entry, bool), len(parts))
	keys := make([]ranking.Key, len(parts))
	merger := ranking.NewMerger(len(parts), func(a, b int) bool { return keys[a].Compare(keys[b]) < 0 })
	for i, part := range parts {
		pull, stop := iter.Pull(part.Entries)
		defer stop()
		pulls[i] = pull
		if head, ok := pull(); ok {
			heads[i] = head
			keys[i] = rankKey(order, &head, board.Ordinal)
			merger.Add(i, keys[i].Score, keys[i].Tie)
		} else if part.Err != nil {
			return part.Err
		}
	}
	for merger.Len() > 0 {
		i := merger.First()
		if !yield(heads[i]) {
			return nil
		}
		if head, ok := pulls[i](); ok {
			heads[i] = head
			keys[i] = rankKey(order, &head, board.Ordinal)
			merger.Advance(keys[i].Score, keys[i].Tie)
		} else if parts[i].Err != nil {
			return parts[i].Err
		} else {
			merger.Drop()
		}
	}
	return nil
}
