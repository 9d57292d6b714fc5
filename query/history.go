package query

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

const (
	// HistoryTimeout bounds the wait for one answer of the history database.
	HistoryTimeout = 10 * time.Second
	// HistoryPage is how many rows are fetched at a time by a read of a whole period.
	HistoryPage = 10_000
)

// HistoryDB has final standings, with both ranks and the tokens.
type HistoryDB interface {
	// Page returns the entries in up to limit places after an offset.
	Page(ctx context.Context, table board.TableID, offset, limit int) ([]board.Entry, error)
	// Members returns the entries of those members who are ranked.
	Members(ctx context.Context, table board.TableID, members []string) ([]board.Entry, error)
	// AtRanks returns the entries of some ordinal ranks, in order.
	AtRanks(ctx context.Context, table board.TableID, ranks []int) ([]board.Entry, error)
}

// History is the Source of a final period in the history database.
type History struct {
	DB    HistoryDB
	Table board.Table
	// Total is the number of places on record, or in the table's segment. A database that has fewer is damaged.
	Total int
	// SegmentRanks has the ranks in the whole table of the entries of the table's segment, if it has one, in order.
	SegmentRanks []int
	// Erased reports which of some members have been erased. The database loses their names only some time later,
	// and they must not be shown meanwhile.
	Erased func(ctx context.Context, members []string) ([]string, error)
}

// Find implements Source.
func (h *History) Find(ctx context.Context, members []string) (board.Page, error) {
	dbCtx, cancel := context.WithTimeout(ctx, HistoryTimeout)
	defer cancel()
	entries, err := h.DB.Members(dbCtx, h.Table.ID(), members)
	if err != nil {
		return board.Page{}, err
	}
	if err := h.blankErased(ctx, entries); err != nil {
		return board.Page{}, err
	}
	entries = slices.DeleteFunc(entries, func(entry board.Entry) bool {
		return entry.Member == "" || h.Table.Segment != "" && !entry.Segments.Has(h.Table.Segment)
	})
	h.rankWithinSegment(entries)
	return board.Page{Entries: entries, Total: h.Total}, nil
}

// Rank implements Source. Stored entries have their ranks already. A bare score takes a binary search, as the
// database has no index by score.
func (h *History) Rank(ctx context.Context, entries []board.Entry, ranks board.Ranks) (total int, err error) {
	order := h.Table.Def.Order()
	for i := range entries {
		if entries[i].Ranks[ranks] != 0 {
			continue
		}
		key := rankKey(order, &entries[i], ranks)
		entries[i].Ranks[ranks] = 1 + sort.Search(h.Total, func(offset int) bool {
			var rows []board.Entry
			if err == nil {
				rows, err = h.fetch(ctx, offset, 1)
			}
			return err != nil || rankKey(order, &rows[0], board.Ordinal).Compare(key) >= 0
		})
	}
	return h.Total, err
}

// At implements Source.
func (h *History) At(ctx context.Context, offset, limit int) (Run, error) {
	run := Run{Page: board.Page{Total: h.Total}, Offset: offset}
	limit = min(limit, h.Total-offset)
	if limit <= 0 {
		return run, nil
	}
	entries, err := h.fetch(ctx, offset, limit)
	if err != nil {
		return Run{}, err
	}
	if err := h.blankErased(ctx, entries); err != nil {
		return Run{}, err
	}
	run.Entries = entries
	return run, nil
}

// Scan implements Source.
func (h *History) Scan(ctx context.Context, span Span) (Run, error) { return scanByRank(ctx, h, span) }

// Export fetches the period a page at a time while the export is read, so ctx must last that long.
func (h *History) Export(ctx context.Context) *Export {
	export := &Export{Total: h.Total}
	export.Entries = func(yield func(board.Entry) bool) {
		for offset := 0; offset < h.Total; offset += HistoryPage {
			run, err := h.At(ctx, offset, HistoryPage)
			if err != nil {
				export.Err = err
				return
			}
			for _, entry := range run.Entries {
				if !yield(entry) {
					return
				}
			}
		}
	}
	return export
}

// fetch returns exactly count rows, or fails.
func (h *History) fetch(ctx context.Context, offset, count int) ([]board.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, HistoryTimeout)
	defer cancel()
	var rows []board.Entry
	var err error
	if h.Table.Segment == "" {
		rows, err = h.DB.Page(ctx, h.Table.ID(), offset, count)
	} else {
		rows, err = h.DB.AtRanks(ctx, h.Table.ID(), h.SegmentRanks[offset:offset+count])
		h.rankWithinSegment(rows)
	}
	if err == nil && len(rows) != count {
		return nil, problem.New(problem.Damaged,
			"the history database lacks some of ranks %d to %d of the period", offset+1, offset+count)
	}
	return rows, err
}

// rankWithinSegment replaces stored ranks by those within the table's segment, if it has one. Of either kind, a rank is
// one more than the number of the segment's entries that come before the stored one.
func (h *History) rankWithinSegment(entries []board.Entry) {
	if h.Table.Segment == "" {
		return
	}
	for i := range entries {
		for kind, rank := range entries[i].Ranks {
			ahead, _ := slices.BinarySearch(h.SegmentRanks, rank)
			entries[i].Ranks[kind] = ahead + 1
		}
	}
}

func (h *History) blankErased(ctx context.Context, entries []board.Entry) error {
	members := make([]string, len(entries))
	for i := range entries {
		members[i] = entries[i].Member
	}
	erased, err := h.Erased(ctx, members)
	for i := range entries {
		if entry := &entries[i]; slices.Contains(erased, entry.Member) {
			entry.Member = ""
			entry.Meta = ""
		}
	}
	return err
}
