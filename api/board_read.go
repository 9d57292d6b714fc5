package api

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/service"
)

// boardRead is what a read of a board needs of its request. A watch keeps one after the request has ended.
type boardRead struct {
	// service is nil while the node is loading.
	service *service.Service
	query   queryValues
	// anonymous says that the caller has no key, or only a token. needsPublic says that they are let in only because
	// the board is public.
	anonymous, needsPublic bool
	// view is set by open.
	view reads.View
}

// open begins the read of a board. The members, if any, must show their last acknowledged write.
func (b *boardRead) open(ctx context.Context, name string, members ...string) (err error) {
	b.view, err = b.service.Reader.Open(ctx, name, reads.Need{
		Strong:  b.query.has(paramConsistency),
		Members: members,
		Global:  b.query.isGlobal(),
		Segment: b.query.text(paramSegment),
		Period:  b.query.text(paramPeriod),
	})
	if err == nil && b.needsPublic && !b.view.Def.Public {
		return problem.New(problem.Unauthorized, "the board is no longer public; send an API key")
	}
	return err
}

// topPage is a page of a board's entries.
type topPage struct {
	// json lacks what appendEnd adds.
	json  []byte
	total int
	// tag stands for all that the answer shows, besides asOf.
	tag string
}

// top follows open. It appends the page to dst.
func (b *boardRead) top(ctx context.Context, dst []byte) (topPage, error) {
	wanted := query.RankRange{Through: math.MaxInt}
	if b.query.has(paramBand) {
		var err error
		if wanted, err = b.view.RanksOfBand(ctx, b.query.text(paramBand)); err != nil {
			return topPage{}, err
		}
	}
	excerpt, err := b.excerpt(ctx, wanted)
	if err != nil {
		return topPage{}, err
	}
	dst = appendEntries(dst, excerpt)
	lastRank := min(excerpt.Total, wanted.Through)
	if last := len(excerpt.Entries) - 1; last >= 0 && excerpt.Entries[last].Ranks[board.Ordinal] < lastRank {
		dst = append(dst, `,"next":"`...)
		dst = appendEntryCursor(dst, b.view.Table, &excerpt.Entries[last])
		dst = append(dst, '"')
	}
	tag := pageVersion(dst, excerpt.Total)
	if b.view.Def.Periods != nil {
		tag += fmt.Sprint("-", b.view.Period, "-", b.view.Final)
	}
	if b.view.Overall().Stale {
		tag += "-stale" // Otherwise a 304 would pass for a fresh page.
	}
	return topPage{json: dst, total: excerpt.Total, tag: tag}, nil
}

func (b *boardRead) excerpt(ctx context.Context, wanted query.RankRange) (query.Excerpt, error) {
	offset := b.query.number(paramOffset)
	limit := b.query.number(paramLimit)
	ranks := b.query.ranks()
	if !b.query.has(paramCursor) {
		offset += wanted.After
		if offset >= wanted.Through {
			offset = math.MaxInt32 // The page is empty, and still has the board's total.
		} else {
			limit = min(limit, wanted.Through-offset)
		}
		return b.view.Top(ctx, offset, limit, ranks)
	}
	if offset != 0 {
		return query.Excerpt{}, invalid("give either offset or cursor")
	}
	last, err := parseEntryCursor(b.query.text(paramCursor), b.view.Table)
	if err != nil {
		return query.Excerpt{}, err
	}
	page, err := b.view.After(ctx, last, limit, ranks)
	if err != nil {
		return query.Excerpt{}, err
	}
	if len(page.Entries) > 0 && page.Entries[0].Ranks[board.Ordinal] <= wanted.After { // The band has moved down.
		return b.view.Top(ctx, wanted.After, max(min(limit, wanted.Through-wanted.After), 1), ranks)
	}
	page.Entries = slices.DeleteFunc(page.Entries, func(entry board.Entry) bool {
		return entry.Ranks[board.Ordinal] > wanted.Through
	})
	return b.view.Present(ctx, page, ranks)
}

// pageVersion depends only on what a page shows, so it holds across restarts.
func pageVersion(page []byte, total int) string {
	return strconv.FormatUint(xxh3.Hash(page), 36) + "-" + strconv.Itoa(total)
}

func appendEntries(dst []byte, excerpt query.Excerpt) []byte {
	dst = append(dst, `{"entries":[`...)
	dst = append(dst, excerpt.JSON...)
	return append(dst, ']')
}

// appendEnd adds the fields that every read answers with, and the closing brace.
func (b *boardRead) appendEnd(dst []byte, total int) []byte {
	dst = strconv.AppendInt(append(dst, `,"total":`...), int64(total), 10)
	if b.view.Def.Periods != nil {
		dst = query.AppendString(append(dst, `,"period":`...), calendar.Of(b.view.Def).ID(b.view.Period))
		dst = strconv.AppendBool(append(dst, `,"final":`...), b.view.Final)
	}
	dst = appendFreshness(append(dst, ','), b.view.Overall())
	if b.view.Global {
		dst = b.appendRegions(append(dst, `,"regions":`...))
	}
	return append(dst, '}')
}

func appendFreshness(dst []byte, freshness reads.Freshness) []byte {
	dst = strictjson.AppendTime(append(dst, `"asOf":`...), freshness.AsOf.Truncate(time.Millisecond))
	return strconv.AppendBool(append(dst, `,"stale":`...), freshness.Stale)
}

// appendRegions says how fresh each region's part of a global answer is, this one's first.
func (b *boardRead) appendRegions(dst []byte) []byte {
	dst = query.AppendString(append(dst, '{'), b.service.Region)
	dst = appendFreshness(append(dst, ":{"...), b.view.Freshness)
	for _, region := range b.view.Regions {
		dst = query.AppendString(append(dst, "},"...), region.Region)
		dst = appendFreshness(append(dst, ":{"...), region.Freshness)
		if region.Retired {
			dst = append(dst, `,"retired":true`...)
		}
		if region.Conflict != "" {
			dst = query.AppendString(append(dst, `,"conflict":`...), region.Conflict)
		}
	}
	return append(dst, "}}"...)
}
