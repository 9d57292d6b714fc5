package query

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
)

// Pages are encoded here, and not in package api, so that all readers of a board's top can share one encoding.

// AppendFields writes an entry's JSON fields, without the braces around them.
func AppendFields(dst []byte, def *board.Definition, entry *board.Entry, ranks board.Ranks) []byte {
	dst = strconv.AppendInt(append(dst, `"rank":`...), int64(entry.Ranks[ranks]), 10)
	dst = AppendString(append(dst, `,"member":`...), entry.Member)
	dst = AppendScores(dst, def, entry.Standing())
	if entry.Member == "" {
		dst = append(dst, `,"erased":true`...)
	}
	if entry.Meta != "" {
		dst = append(append(dst, `,"meta":`...), entry.Meta...)
	}
	if entry.Profile != "" {
		dst = append(append(dst, `,"profile":`...), entry.Profile...)
	}
	if entry.Segments != "" {
		dst = appendSegments(dst, def, entry.Segments)
	}
	if entry.Band != "" {
		dst = AppendString(append(dst, `,"band":`...), entry.Band)
	}
	if entry.PreviousRank != 0 && def.Snapshots != nil {
		dst = strconv.AppendInt(append(dst, `,"previousRank":`...), int64(entry.PreviousRank), 10)
	}
	return dst
}

// AppendScores writes the field score and, on a board with columns, the field scores. Each begins with a comma.
func AppendScores(dst []byte, def *board.Definition, standing board.Standing) []byte {
	dst = fixed.Append(append(dst, `,"score":`...), standing.Score, def.Decimals)
	if len(def.Columns) == 0 {
		return dst
	}
	return append(def.AppendScores(append(dst, `,"scores":[`...), standing), ']')
}

// appendSegments leaves a cohort out, and the whole field if there is nothing else.
func appendSegments(dst []byte, def *board.Definition, segments board.Segments) []byte {
	opening := `,"segments":{`
	for segment := range segments.All() {
		if segment.Number() < len(def.Segments) {
			dst = AppendString(append(dst, opening...), def.Segments[segment.Number()])
			dst = AppendString(append(dst, ':'), segment.Value())
			opening = ","
		}
	}
	if opening == "," {
		dst = append(dst, '}')
	}
	return dst
}

// AppendString writes text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // Its only error is invalid UTF-8, which it replaces.
	return dst
}

// Listing is a run of entries, encoded once for any number of readers.
type Listing struct {
	entries []board.Entry
	json    []byte // has each entry followed by a comma
	starts  []int  // has the offset of each entry in json, and then the end
}

// NewListing encodes entries with one kind of rank.
func NewListing(def *board.Definition, entries []board.Entry, ranks board.Ranks) *Listing {
	const typicalEntryBytes = 64
	l := &Listing{
		entries: entries,
		json:    make([]byte, 0, typicalEntryBytes*len(entries)),
		starts:  make([]int, 1, len(entries)+1),
	}
	for i := range entries {
		l.json = AppendFields(append(l.json, '{'), def, &entries[i], ranks)
		l.json = append(l.json, '}', ',')
		l.starts = append(l.starts, len(l.json))
	}
	return l
}

// Excerpt cuts a page out of the listing, for a board that has total members.
func (l *Listing) Excerpt(offset, limit, total int) Excerpt {
	end := min(offset+limit, len(l.entries))
	if offset >= end {
		return Excerpt{Page: board.Page{Total: total}}
	}
	return Excerpt{
		Page: board.Page{Entries: l.entries[offset:end], Total: total},
		JSON: l.json[l.starts[offset] : l.starts[end]-1],
	}
}

// Excerpt is a page with its encoding. It may be shared, and must not be changed.
type Excerpt struct {
	board.Page
	// JSON has the entries, separated by commas.
	JSON []byte
}

// NewExcerpt encodes a whole page.
func NewExcerpt(def *board.Definition, page board.Page, ranks board.Ranks) Excerpt {
	return NewListing(def, page.Entries, ranks).Excerpt(0, len(page.Entries), page.Total)
}
