package reads

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/parts"
)

// View is one read of a board, for one goroutine. A question may bring its definition up to date.
type View struct {
	board.Table
	// Freshness is that of this region's scores. It is complete once a question has been answered.
	Freshness
	// Regions lists the other regions of a global read, unless it is final.
	Regions []RegionFreshness
	// Final says that the period's standings are final.
	Final bool

	reader   *Reader
	strong   bool
	latest   []int // lists the slots that must have every acknowledged write
	ended    bool  // says that the period is over, so it may have erased slots or have left memory
	allLocal bool  // says that this node holds every shard, and has freshened them
	// original reads a period as it became final, whatever rulings have made of it.
	original bool
	// archived is the record of the period, once that has been read from the history database.
	archived *board.FinalPeriod
}

// findBoard sets the view's definition, and returns the catalog that has it.
func (v *View) findBoard(kind board.Kind, name string) (*catalog.Catalog, error) {
	cfg := &v.reader.cfg
	boards, err := cfg.LocalCatalog.Boards()
	if err != nil {
		return nil, err
	}
	v.Def, err = boards.Find(kind, name)
	if err == nil || cfg.Directory.Alone() {
		return boards, err
	}
	// The board may have been made a moment ago, through another node.
	boards, freshness, err := cfg.FreshCatalog.Read()
	v.Join(freshness)
	if err != nil {
		return nil, err
	}
	v.Def, err = boards.Find(kind, name)
	return boards, err
}

func (v *View) choosePeriod(boards *catalog.Catalog, period string) (err error) {
	if v.Def.Periods == nil {
		if period != "" {
			return board.NoPeriods(v.Def)
		}
		return nil
	}
	clock := v.reader.cfg.Clock
	if doubt := clock.Confirmed(); doubt != nil {
		if v.strong {
			return doubt
		}
		v.Stale = true
	}
	periods := calendar.Of(v.Def)
	now := clock.Now().UnixNano()
	v.Period, err = periods.Resolve(period, now)
	if err != nil && period != "previous" {
		// A fast clock may have put writes into a period that is yet to come.
		if latest := clock.LatestArrival().UnixNano(); latest > now {
			v.Period, err = periods.Resolve(period, latest)
		}
	}
	v.Final = v.Period <= boards.Periods().Status(v.Def.Incarnation).Scope(v.Global).Final
	mayHaveEnded := period != "" || v.Def.Periods.Every == board.EveryOnce
	v.ended = v.Final || mayHaveEnded && periods.End(v.Period) <= now
	return err
}

// Overall is the freshness of the whole answer, with the other regions' parts.
func (v *View) Overall() Freshness {
	overall := v.Freshness
	for _, region := range v.Regions {
		if !region.Retired {
			overall.Join(region.Freshness)
		}
	}
	return overall
}

// Members returns the entries of those members who are ranked, in any order, with the given kind of rank.
func (v *View) Members(ctx context.Context, members []string, ranks board.Ranks) (board.Page, error) {
	return readSource(ctx, v, func(source query.Source) (board.Page, error) {
		return query.Members(ctx, source, members, ranks)
	})
}

// MembersInPeriod is Members for another period of the view's board, which must have ended.
func (v *View) MembersInPeriod(
	ctx context.Context, period int64, members []string, ranks board.Ranks,
) (board.Page, error) {
	past := *v
	past.Period = period
	past.ended = true
	past.archived = nil
	past.Variant = board.VariantPublic
	page, err := past.Members(ctx, members, ranks)
	v.Join(past.Freshness)
	return page, err
}

// Top returns up to limit entries after the first offset, described and encoded.
func (v *View) Top(ctx context.Context, offset, limit int, ranks board.Ranks) (query.Excerpt, error) {
	excerpt, err := v.bareTop(ctx, offset, limit, ranks)
	if err != nil || !v.mayDescribe() {
		return excerpt, err
	}
	return v.Present(ctx, board.Page{Entries: slices.Clone(excerpt.Entries), Total: excerpt.Total}, ranks)
}

// bareTop may return a page that is shared with other readers.
func (v *View) bareTop(ctx context.Context, offset, limit int, ranks board.Ranks) (query.Excerpt, error) {
	top := func(source query.Source) (query.Excerpt, error) {
		page, err := query.Top(ctx, source, offset, limit, ranks)
		return query.NewExcerpt(v.Def, page, ranks), err
	}
	return readStandings(ctx, v, standingsRead[query.Excerpt]{
		fromHistory: func(history *query.History) (query.Excerpt, error) { return top(history) },
		fromMemory: func(erased query.ErasedSlots) (query.Excerpt, error) {
			if erased.Len() > 0 || v.Segment != "" {
				return readMemory(ctx, v, erased, top)
			}
			local := func() (query.Excerpt, error) { return v.reader.cfg.Tops.Top(v.Table, offset, limit, ranks) }
			remote := func(nodes []*parts.Remote) (query.Excerpt, error) { return top(v.merge(nodes)) }
			return readShards(ctx, v, local, remote)
		},
	})
}

// After returns the page that follows an entry. On a board with periods, that must have its ordinal rank.
func (v *View) After(ctx context.Context, last board.Entry, limit int, ranks board.Ranks) (board.Page, error) {
	return readSource(ctx, v, func(source query.Source) (board.Page, error) {
		return query.After(ctx, source, last, limit, ranks)
	})
}

// Around returns the page around a member. It has no entries if they are not ranked.
func (v *View) Around(ctx context.Context, member string, limit int, ranks board.Ranks) (board.Page, error) {
	return readSource(ctx, v, func(source query.Source) (board.Page, error) {
		return query.Around(ctx, source, member, limit, ranks)
	})
}

// Count returns the number of scores from least to most, and the number of all.
func (v *View) Count(ctx context.Context, least, most int64) (count, total int, _ error) {
	counted, err := readSource(ctx, v, func(source query.Source) (query.Counted, error) {
		return query.Count(ctx, source, v.Def.Order(), least, most)
	})
	return counted.Count, counted.Total, err
}

// RankOfScores returns the rank that a newcomer would get with some scores.
func (v *View) RankOfScores(ctx context.Context, scores board.Standing, ranks board.Ranks) (query.Placed, error) {
	return readSource(ctx, v, func(source query.Source) (query.Placed, error) {
		return query.RankOfScores(ctx, source, v.Def, scores, ranks)
	})
}

// Export begins an export, which outlasts ctx and the view. Its entries are described, and final standings come with
// their tokens. Unless band is empty, it has only that band's entries.
func (v *View) Export(ctx context.Context, band string) (*query.Export, error) {
	var ranks query.RankRange
	if band != "" {
		var err error
		if ranks, err = v.RanksOfBand(ctx, band); err != nil {
			return nil, err
		}
	}
	export, err := v.export(ctx, false)
	if err != nil {
		return nil, err
	}
	total := export.Total
	if band != "" {
		export.Narrow(ranks)
	}
	if v.mayDescribe() {
		view := *v
		export.Describe(func(entries []board.Entry) error {
			return view.Describe(context.WithoutCancel(ctx), board.Page{Entries: entries, Total: total})
		})
	}
	return export, nil
}

// ExportInBackground is a bare Export, for work that no caller waits for.
// It does not count towards the limit on callers' exports, and is not ended for their sake.
func (v *View) ExportInBackground(ctx context.Context) (*query.Export, error) {
	return v.export(ctx, true)
}

func (v *View) export(ctx context.Context, background bool) (*query.Export, error) {
	export, err := readStandings(ctx, v, standingsRead[*query.Export]{
		fromHistory: func(history *query.History) (*query.Export, error) {
			return history.Export(context.WithoutCancel(ctx)), nil
		},
		fromMemory: func(erased query.ErasedSlots) (*query.Export, error) {
			export, err := v.exportShards(ctx, background)
			if err == nil {
				erased.AddToExport(export)
			}
			return export, err
		},
		discard: (*query.Export).Close,
	})
	if err != nil {
		return nil, err
	}
	var token func(member string) uint64
	if v.Final {
		token = board.NewChecksum(v.Table, v.reader.TokenKey(v.Table)).Token
	}
	export.Number(token)
	return export, nil
}

func (v *View) exportShards(ctx context.Context, background bool) (*query.Export, error) {
	local := func() (*query.Export, error) { return v.reader.localHolder().Export(ctx, v.Table, background) }
	remote := func(nodes []*parts.Remote) (*query.Export, error) {
		opened, err := query.AskEach(nodes, func(node *parts.Remote) (*query.Export, error) {
			return node.Export(ctx, v.Table, background)
		})
		opened = slices.DeleteFunc(opened, func(export *query.Export) bool { return export == nil })
		merged := query.MergeExports(v.Def, opened)
		if err != nil {
			merged.Close()
			return nil, err
		}
		return merged, nil
	}
	return readShards(ctx, v, local, remote)
}

// Erased reports which of some members have been erased from the view's board. It asks only about the board's
// entity, so it still answers after the board's deletion, which a backup relies on.
func (v *View) Erased(ctx context.Context, members []string) ([]string, error) {
	entity := v.Def.Entity
	lists, err := askHolders(ctx, v, func(holder parts.Holder) ([]string, error) {
		return holder.Erased(ctx, entity, members)
	})
	return slices.Concat(lists...), err
}

// CountUsers reads a counter, and looks for a user in it unless that is empty.
func (v *View) CountUsers(ctx context.Context, user string) (count uint64, visited bool, _ error) {
	now := v.reader.cfg.Clock.Now().UnixNano()
	censuses, err := askHolders(ctx, v, func(holder parts.Holder) (counter.Census, error) {
		return holder.Census(ctx, v.Def, now, user)
	})
	if err != nil {
		return 0, false, err
	}
	var all counter.Census
	for _, census := range censuses {
		all.Add(census)
	}
	return all.Count(), all.Visited, nil
}
