package api

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// revalidate keeps a browser from showing a page that lacks its user's own write.
const revalidate = "private, no-cache"

// finish adds the fields that every read answers with, and sends.
func (c *call) finish(out []byte, total int) error {
	out = strconv.AppendInt(append(out, `,"total":`...), int64(total), 10)
	out = appendTime(append(out, `,"asOf":`...), time.Now().Truncate(time.Millisecond))
	// One node holds the only copy of every shard, so what it has is never behind.
	return c.send(http.StatusOK, append(out, `,"stale":false}`...))
}

func (c *call) notRanked() error {
	return problem.New(problem.MemberNotFound, "member %q is not ranked on board %q", c.member, c.board)
}

// read runs a query on the board in the path.
func (c *call) read(query func(board.Reader)) (*board.Definition, error) {
	def, err := c.node.Board(c.board)
	if err != nil {
		return nil, err
	}
	return def, c.node.Read(def, query)
}

func (c *call) getMember() error {
	var e board.Entry
	var total int
	var found bool
	ranks := c.ranks()
	def, err := c.read(func(r board.Reader) {
		e, found = r.Member(c.member, ranks)
		total = r.Total()
	})
	if err != nil {
		return err
	}
	if !found {
		return c.notRanked()
	}
	out := append(e.AppendFields(append(c.out, '{'), def, ranks), `,"percentile":`...)
	return c.finish(strconv.AppendFloat(out, 100*float64(total-e.Ranks[ranks]+1)/float64(total), 'f', -1, 64), total)
}

func (c *call) getTop() error {
	def, err := c.node.Board(c.board)
	if err != nil {
		return err
	}
	page, err := c.topPage(def)
	if err != nil {
		return err
	}
	out := appendEntries(c.out, page)
	if n := len(page.Entries); n > 0 && page.Entries[n-1].Ranks[board.Ordinal] < page.Total {
		out = append(appendEntryCursor(append(out, `,"next":"`...), def, &page.Entries[n-1]), '"')
	}
	tag := `W/"` + version(out, page.Total) + `"`
	c.setHeader("ETag", tag)
	c.setHeader("Cache-Control", revalidate)
	if known := c.requestHeader("If-None-Match"); known == "*" || strings.Contains(known, tag[2:]) {
		return c.sendNothing(http.StatusNotModified)
	}
	return c.finish(out, page.Total)
}

func (c *call) topPage(def *board.Definition) (board.Excerpt, error) {
	limit := c.number(paramLimit)
	if c.text(paramCursor) == "" {
		return c.node.Top(def, c.number(paramOffset), limit, c.ranks())
	}
	if c.number(paramOffset) != 0 {
		return board.Excerpt{}, invalid("give either offset or cursor")
	}
	last, err := parseEntryCursor(c.text(paramCursor), def)
	if err != nil {
		return board.Excerpt{}, err
	}
	var page board.Page
	err = c.node.Read(def, func(r board.Reader) { page = r.After(last.Key(def), limit) })
	return page.Excerpt(def, c.ranks()), err
}

// version depends only on what a page shows, so it holds across restarts.
func version(page []byte, total int) string {
	return strconv.FormatUint(xxh3.Hash(page), 36) + "-" + strconv.Itoa(total)
}

func appendEntries(dst []byte, page board.Excerpt) []byte {
	return append(append(append(dst, `{"entries":[`...), page.JSON...), ']')
}

func (c *call) getAround() error {
	var page board.Page
	var found bool
	def, err := c.read(func(r board.Reader) { page, found = r.Around(c.member, c.number(paramAroundLimit)) })
	if err != nil {
		return err
	}
	if !found {
		return c.notRanked()
	}
	return c.finish(appendEntries(c.out, page.Excerpt(def, c.ranks())), page.Total)
}

type lookupRequest struct {
	Members members `json:"members" doc:"At most 1,000."`
}

type members []label

func (m *members) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	list, err := eachElement[label](dec, maxPage, "members")
	*m = append(members{}, list...)
	return err
}

func (c *call) lookup() error {
	body, err := decodeBody[lookupRequest](c)
	if err != nil {
		return err
	}
	if body.Members == nil {
		return invalid(`the body needs "members", an array`)
	}
	seen := make(map[label]bool, len(body.Members))
	for i, member := range body.Members {
		if err := board.CheckMember(string(member)); err != nil {
			return invalid("members: index %d: %v", i, err)
		}
	}
	asked := slices.DeleteFunc(body.Members, func(member label) bool {
		repeated := seen[member]
		seen[member] = true
		return repeated
	})

	entries, ranks := make([]board.Entry, 0, len(asked)), c.ranks()
	var missing []byte
	var total int
	def, err := c.read(func(r board.Reader) {
		for _, member := range asked {
			if e, found := r.Member(string(member), ranks); found {
				entries = append(entries, e)
			} else {
				missing = append(board.AppendString(missing, string(member)), ',')
			}
		}
		total = r.Total()
	})
	if err != nil {
		return err
	}
	out := append(c.out, `{"entries":[`...)
	for i, position := range board.Sort(def, entries, ranks) {
		out = append(entries[i].AppendFields(append(out, '{'), def, ranks), `,"position":`...)
		out = append(strconv.AppendInt(out, int64(position), 10), "},"...)
	}
	out = append(append(closeArray(out), `,"missing":[`...), missing...)
	return c.finish(closeArray(out), total)
}

// closeArray ends an array in which every element is followed by a comma.
func closeArray(out []byte) []byte { return append(bytes.TrimSuffix(out, []byte(",")), ']') }

func (c *call) count() error {
	def, err := c.node.Board(c.board)
	if err != nil {
		return err
	}
	least, most, some, err := fixed.Interval(c.text(paramMin), c.text(paramMax), int(def.Decimals))
	if err != nil {
		return invalid("min or max: %v", err)
	}
	var count, total int
	err = c.node.Read(def, func(r board.Reader) {
		if total = r.Total(); some {
			count = r.Count(least, most)
		}
	})
	if err != nil {
		return err
	}
	return c.finish(strconv.AppendInt(append(c.out, `{"count":`...), int64(count), 10), total)
}
