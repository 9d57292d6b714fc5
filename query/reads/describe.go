package reads

import (
	"cmp"
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/parts"
)

// An entry is described with what its table does not hold: its band, and its member's profile.

// mayDescribe is false for most reads of most regions, which can then use an encoding that readers share.
func (v *View) mayDescribe() bool { return len(v.Def.Bands) > 0 || v.Final || v.mayHaveProfiles() }

func (v *View) mayHaveProfiles() bool { return !v.allLocal || v.reader.cfg.Shards.HasProfiles() }

// Present describes the entries of a page, and encodes them.
func (v *View) Present(ctx context.Context, page board.Page, ranks board.Ranks) (query.Excerpt, error) {
	if err := v.Describe(ctx, page); err != nil {
		return query.Excerpt{}, err
	}
	return query.NewExcerpt(v.Def, page, ranks), nil
}

// Describe fills in the bands and the profiles of a page's entries.
func (v *View) Describe(ctx context.Context, page board.Page) error {
	if !v.mayDescribe() || len(page.Entries) == 0 {
		return nil
	}
	if err := v.addBands(ctx, page); err != nil || !v.mayHaveProfiles() {
		return err
	}
	lists, err := askHolders(ctx, v, func(holder parts.Holder) (map[string]string, error) {
		return holder.Profiles(ctx, v.Def.Entity.Name, membersOf(page.Entries))
	})
	for _, profiles := range lists {
		for i := range page.Entries {
			entry := &page.Entries[i]
			entry.Profile = cmp.Or(profiles[entry.Member], entry.Profile)
		}
	}
	return err
}

func membersOf(entries []board.Entry) []string {
	members := make([]string, len(entries))
	for i := range entries {
		members[i] = entries[i].Member
	}
	return members
}

// bands returns those that a final period had when it became final, if it had any, and otherwise the board's.
func (v *View) bands(ctx context.Context) ([]board.Band, error) {
	if !v.Final {
		return v.Def.Bands, nil
	}
	boards, err := v.reader.cfg.LocalCatalog.Boards()
	if err != nil {
		return nil, err
	}
	final := boards.Periods().Final(v.ID())
	if v.Period <= boards.Periods().Status(v.Def.Incarnation).Evicted {
		if final, err = v.archivedRecord(ctx); err != nil {
			return nil, err
		}
	}
	if final == nil || len(final.Bands) == 0 {
		return v.Def.Bands, nil
	}
	return final.Bands, nil
}

// HasBands follows a question, which has read the record of a period that has left memory.
func (v *View) HasBands(ctx context.Context) bool {
	bands, _ := v.bands(ctx) // The question would have failed.
	return len(bands) > 0
}

// addBands goes by the ordinal ranks in the whole table, and reads those if the page has others.
func (v *View) addBands(ctx context.Context, page board.Page) error {
	bands, err := v.bands(ctx)
	if err != nil || len(bands) == 0 || len(page.Entries) == 0 {
		return err
	}
	order := v.Def.Order()
	if v.Segment == "" && page.Entries[0].Ranks[board.Ordinal] != 0 {
		for i := range page.Entries {
			entry := &page.Entries[i]
			entry.Band = board.BandOf(bands, order, entry.Ranks[board.Ordinal], page.Total, entry.Score)
		}
		return nil
	}
	whole := v.Within("")
	ranked, err := whole.Members(ctx, membersOf(page.Entries), board.Ordinal)
	v.Join(whole.Freshness)
	byMember := map[string]string{}
	for _, entry := range ranked.Entries {
		byMember[entry.Member] = board.BandOf(bands, order, entry.Ranks[board.Ordinal], ranked.Total, entry.Score)
	}
	for i := range page.Entries {
		page.Entries[i].Band = byMember[page.Entries[i].Member]
	}
	return err
}

// Within returns a view of one segment of the same table or, if that is empty, of the whole.
func (v *View) Within(segment board.Segment) View {
	other := *v
	other.Segment = segment
	return other
}

// RanksOfBand returns the ordinal ranks that a band has now.
func (v *View) RanksOfBand(ctx context.Context, name string) (query.RankRange, error) {
	bands, err := v.bands(ctx)
	if err != nil {
		return query.RankRange{}, err
	}
	at := slices.IndexFunc(bands, func(band board.Band) bool { return band.Name == name })
	switch {
	case at < 0:
		return query.RankRange{}, problem.New(problem.InvalidRequest, "board %q has no band %.70q", v.Def.Name, name)
	case v.Segment != "":
		return query.RankRange{}, problem.New(problem.InvalidRequest,
			"give either band or segment, as a band is a part of the whole board")
	}
	return readSource(ctx, v, func(source query.Source) (query.RankRange, error) {
		return query.RanksOfBand(ctx, source, v.Def.Order(), bands[:at+1])
	})
}
