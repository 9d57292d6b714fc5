package board

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/internal/fixed"
)

// AppendFields writes an entry's JSON fields, without the braces around them.
func (e *Entry) AppendFields(dst []byte, def *Definition, ranks Ranks) []byte {
	dst = strconv.AppendInt(append(dst, `"rank":`...), int64(e.Ranks[ranks]), 10)
	dst = AppendString(append(dst, `,"member":`...), e.Member)
	dst = fixed.Append(append(dst, `,"score":`...), e.Score, int(def.Decimals))
	if e.Member == "" {
		dst = append(dst, `,"erased":true`...)
	}
	if e.Meta != "" {
		dst = append(append(dst, `,"meta":`...), e.Meta...)
	}
	return dst
}

// AppendString writes text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // its only error is invalid UTF-8, which it replaces
	return dst
}

// Listing is a run of entries, encoded once for any number of readers.
type Listing struct {
	entries []Entry
	json    []byte // each entry followed by a comma
	starts  []int  // of each entry, and then the end
}

// Encode makes a listing.
func Encode(def *Definition, entries []Entry, ranks Ranks) *Listing {
	l := &Listing{entries, make([]byte, 0, 64*len(entries)), make([]int, 1, len(entries)+1)}
	for i := range entries {
		l.json = append(entries[i].AppendFields(append(l.json, '{'), def, ranks), '}', ',')
		l.starts = append(l.starts, len(l.json))
	}
	return l
}

// Excerpt is a page with its encoding. It may be shared, and must not be changed.
type Excerpt struct {
	Page
	JSON []byte // the entries, separated by commas
}

// Excerpt cuts a page out of the listing.
func (l *Listing) Excerpt(offset, limit, total int) Excerpt {
	end := min(offset+limit, len(l.entries))
	if offset >= end {
		return Excerpt{Page: Page{Total: total}}
	}
	return Excerpt{Page{l.entries[offset:end], total}, l.json[l.starts[offset] : l.starts[end]-1]}
}

// Excerpt encodes the whole page.
func (p Page) Excerpt(def *Definition, ranks Ranks) Excerpt {
	return Encode(def, p.Entries, ranks).Excerpt(0, len(p.Entries), p.Total)
}
