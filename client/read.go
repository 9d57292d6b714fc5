package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Query holds the options of a read. The zero value asks for the defaults.
type Query struct {
	// Limit is the page size of Top and Around.
	Limit int
	// Offset or Cursor says where Top begins.
	Offset int
	Cursor string
	// Competition numbers ties 1, 2, 2, 4.
	Competition bool
	// Strong makes a read fail where it would otherwise give a stale answer.
	Strong bool
	// Global reads all regions' scores combined.
	Global bool
	// Period is an id, or "previous".
	Period string
	// Segment, like "country:FR", ranks within one. Band narrows Top and Export to one.
	Segment, Band string
	// Prefix narrows a list of boards by their names.
	Prefix string
	// NewestFirst turns a list of periods round.
	NewestFirst bool
}

func (q Query) values() url.Values {
	v := url.Values{}
	set := func(given bool, name, value string) {
		if given {
			v.Set(name, value)
		}
	}
	set(q.Limit != 0, "limit", strconv.Itoa(q.Limit))
	set(q.Offset != 0, "offset", strconv.Itoa(q.Offset))
	set(q.Cursor != "", "cursor", q.Cursor)
	set(q.Competition, "ranks", "competition")
	set(q.Strong, "consistency", "strong")
	set(q.Global, "scope", "global")
	set(q.Period != "", "period", q.Period)
	set(q.Segment != "", "segment", q.Segment)
	set(q.Band != "", "band", q.Band)
	set(q.Prefix != "", "prefix", q.Prefix)
	set(q.NewestFirst, "order", "newest")
	return v
}

// Entry is a ranked member.
type Entry struct {
	Rank   int             `json:"rank"`
	Member string          `json:"member"`
	Score  Score           `json:"score"`
	Meta   json.RawMessage `json:"meta,omitempty"`
	// Scores has each column's score, on a board that has several.
	Scores   []Score           `json:"scores,omitempty"`
	Profile  json.RawMessage   `json:"profile,omitempty"`
	Segments map[string]string `json:"segments,omitempty"`
	Band     string            `json:"band,omitzero"`
	// PreviousRank is that in the last snapshot, or 0.
	PreviousRank int `json:"previousRank,omitzero"`
	// Zone is "promote", "stay" or "demote" in a Cohort.
	Zone string `json:"zone,omitzero"`
	// Erased marks a place in final standings whose member has been erased. Member is then empty.
	Erased bool `json:"erased,omitzero"`
	// Position is the rank among the members of a Lookup.
	Position int `json:"position,omitzero"`
}

// Freshness comes with every read.
type Freshness struct {
	Total int       `json:"total"`
	AsOf  time.Time `json:"asOf"`
	Stale bool      `json:"stale"`
	// Period and Final are set on a board with periods.
	Period string `json:"period,omitzero"`
	Final  bool   `json:"final,omitzero"`
}

// Regions tells how fresh each region's part of a global read is.
type Regions map[string]struct {
	AsOf     time.Time `json:"asOf"`
	Stale    bool      `json:"stale"`
	Retired  bool      `json:"retired"`
	Conflict string    `json:"conflict"`
}

// Page is a list of entries in order of rank.
type Page struct {
	Entries []Entry `json:"entries"`
	// Next is the Cursor of the following page of Top, while more follow.
	Next string `json:"next,omitzero"`
	// Missing are the members of a Lookup who are not ranked.
	Missing []string `json:"missing,omitzero"`
	Freshness
	Regions Regions `json:"regions,omitzero"`
}

// Standing is one member's place.
type Standing struct {
	Entry
	Percentile float64 `json:"percentile"`
	Freshness
	Regions Regions `json:"regions,omitzero"`
}

// Top returns a page of a board.
func (c *Client) Top(ctx context.Context, board string, q Query) (Page, error) {
	return get[Page](ctx, c, boardPath(board)+"/top", q.values())
}

// Member returns a member's place. For one who is not ranked, the error satisfies IsNotFound.
func (c *Client) Member(ctx context.Context, board, member string, q Query) (Standing, error) {
	return get[Standing](ctx, c, memberPath(board, member), q.values())
}

// Around returns the entries around a member.
func (c *Client) Around(ctx context.Context, board, member string, q Query) (Page, error) {
	return get[Page](ctx, c, memberPath(board, member)+"/around", q.values())
}

// Lookup ranks up to 1,000 members.
func (c *Client) Lookup(ctx context.Context, board string, members []string, q Query) (Page, error) {
	r := request{method: http.MethodPost, path: boardPath(board) + "/lookup", query: q.values()}
	page, _, err := sendJSON[Page](ctx, c, r, map[string][]string{"members": members})
	return page, err
}

// Count counts the scores from least to most, both included. An empty score is an open end.
func (c *Client) Count(ctx context.Context, board string, least, most Score, q Query) (int, error) {
	v := q.values()
	v.Set("min", string(least))
	v.Set("max", string(most))
	answer, err := get[struct {
		Count int `json:"count"`
	}](ctx, c, boardPath(board)+"/count", v)
	return answer.Count, err
}

// RankOfScore returns the rank that a newcomer would get now with a score for each column.
func (c *Client) RankOfScore(ctx context.Context, board string, scores []Score, q Query) (int, error) {
	texts := make([]string, len(scores))
	for i, score := range scores {
		texts[i] = string(score)
	}
	v := q.values()
	v.Set("score", strings.Join(texts, ","))
	answer, err := get[struct {
		Rank int `json:"rank"`
	}](ctx, c, boardPath(board)+"/rank", v)
	return answer.Rank, err
}

// Export is a whole board being streamed. If the stream breaks off, Read fails.
type Export struct {
	io.ReadCloser
	Total int
	Stale bool
}

// Export streams a board as "csv", "jsonl" or "parquet". The caller closes it.
func (c *Client) Export(ctx context.Context, board, format string, q Query) (Export, error) {
	v := q.values()
	v.Set("format", format)
	r := request{method: http.MethodGet, path: boardPath(board) + "/export", query: v}
	body, header, err := c.transport.stream(ctx, r)
	total, _ := strconv.Atoi(header.Get("Rung-Total"))
	return Export{ReadCloser: body, Total: total, Stale: header.Get("Rung-Stale") == "true"}, err
}
