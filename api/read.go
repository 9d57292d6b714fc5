package api

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// open begins the read of a board. The members, if any, must show their last acknowledged write.
func (c *call) open(name string, members ...string) (err error) {
	c.view, err = c.region.Read(name, features.Need{
		Strong: c.text(paramConsistency) != "", Members: members, Global: c.text(paramScope) == "global", Period: c.text(paramPeriod),
	})
	if err == nil && c.anonymous && !c.view.Def.Public {
		return problem.New(problem.Unauthorized, "the board is no longer public; send an API key")
	}
	return err
}

// finish adds the fields that every read answers with, and sends.
func (c *call) finish(out []byte, total int) error {
	return c.send(http.StatusOK, c.appendEnd(out, total))
}

func (c *call) appendEnd(out []byte, total int) []byte {
	out = strconv.AppendInt(append(out, `,"total":`...), int64(total), 10)
	if c.view.Def.Periods != nil {
		out = board.AppendString(append(out, `,"period":`...), board.CalendarOf(c.view.Def).ID(c.view.Period))
		out = strconv.AppendBool(append(out, `,"final":`...), c.view.Final)
	}
	if out = appendFreshness(append(out, ','), c.view.Overall()); c.view.Global {
		out = c.appendRegions(append(out, `,"regions":`...))
	}
	return append(out, '}')
}

func appendFreshness(dst []byte, f features.Freshness) []byte {
	dst = appendTime(append(dst, `"asOf":`...), f.AsOf.Truncate(time.Millisecond))
	return strconv.AppendBool(append(dst, `,"stale":`...), f.Stale)
}

// appendRegions says how fresh each region's part of a global answer is, this one's first.
func (c *call) appendRegions(dst []byte) []byte {
	dst = appendFreshness(append(board.AppendString(append(dst, '{'), c.region.Name()), ":{"...), c.view.Freshness)
	for _, a := range c.view.Abroad {
		dst = appendFreshness(append(board.AppendString(append(dst, "},"...), a.Region), ":{"...), a.Freshness)
		if a.Retired {
			dst = append(dst, `,"retired":true`...)
		}
		if a.Conflict != "" {
			dst = board.AppendString(append(dst, `,"conflict":`...), a.Conflict)
		}
	}
	return append(dst, "}}"...)
}

func (c *call) notRanked() error {
	return problem.New(problem.MemberNotFound, "member %q is not ranked on board %q", c.member, c.board)
}

func (c *call) getMember() error {
	if err := c.open(c.board, c.member); err != nil {
		return err
	}
	ranks := c.ranks()
	page, err := c.view.Members([]string{c.member}, ranks)
	if err != nil {
		return err
	}
	if len(page.Entries) == 0 {
		return c.notRanked()
	}
	e, total := &page.Entries[0], page.Total
	out := append(e.AppendFields(append(c.out, '{'), c.view.Def, ranks), `,"percentile":`...)
	return c.finish(strconv.AppendFloat(out, 100*float64(total-e.Ranks[ranks]+1)/float64(total), 'f', -1, 64), total)
}

func (c *call) getTop() error {
	out, total, tag, err := c.top()
	if err != nil {
		return err
	}
	tag = `W/"` + tag + `"`
	c.setHeader("ETag", tag)
	if known := c.requestHeader("If-None-Match"); known == "*" || strings.Contains(known, tag[2:]) {
		return c.sendNothing(http.StatusNotModified)
	}
	return c.send(http.StatusOK, c.appendEnd(out, total))
}

// top returns a page but for its end, and a tag of all that it shows besides asOf.
func (c *call) top() (out []byte, total int, tag string, _ error) {
	if err := c.open(c.board); err != nil {
		return nil, 0, "", err
	}
	if err := c.awaitTurn(c.number(paramLimit)); err != nil {
		return nil, 0, "", err
	}
	page, err := c.topPage()
	if err != nil {
		return nil, 0, "", err
	}
	out = appendEntries(c.out, page)
	if n := len(page.Entries); n > 0 && page.Entries[n-1].Ranks[board.Ordinal] < page.Total {
		out = append(appendEntryCursor(append(out, `,"next":"`...), c.view.Table, &page.Entries[n-1]), '"')
	}
	if tag = version(out, page.Total); c.view.Def.Periods != nil {
		tag += fmt.Sprint("-", c.view.Period, "-", c.view.Final)
	}
	if c.view.Overall().Stale {
		tag += "-stale" // or a 304 would pass for a fresh page
	}
	return out, page.Total, tag, nil
}

func (c *call) topPage() (board.Excerpt, error) {
	def, limit := c.view.Def, c.number(paramLimit)
	if c.text(paramCursor) == "" {
		return c.view.Top(c.number(paramOffset), limit, c.ranks())
	}
	if c.number(paramOffset) != 0 {
		return board.Excerpt{}, invalid("give either offset or cursor")
	}
	last, err := parseEntryCursor(c.text(paramCursor), c.view.Table)
	if err != nil {
		return board.Excerpt{}, err
	}
	page, err := c.view.After(last, limit, c.ranks())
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
	if err := c.open(c.board, c.member); err != nil {
		return err
	}
	if err := c.awaitTurn(c.number(paramAroundLimit)); err != nil {
		return err
	}
	page, err := c.view.Around(c.member, c.number(paramAroundLimit), c.ranks())
	if err != nil {
		return err
	}
	if len(page.Entries) == 0 {
		return c.notRanked()
	}
	return c.finish(appendEntries(c.out, page.Excerpt(c.view.Def, c.ranks())), page.Total)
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
	asked, unfound := make([]string, 0, len(body.Members)), make(map[string]bool, len(body.Members))
	for i, label := range body.Members {
		member := string(label)
		if err := board.CheckMember(member); err != nil {
			return invalid("members: index %d: %v", i, err)
		}
		if !unfound[member] {
			asked, unfound[member] = append(asked, member), true
		}
	}
	if err := c.open(c.board, asked...); err != nil {
		return err
	}
	if err := c.awaitTurn(len(asked)); err != nil {
		return err
	}
	def, ranks := c.view.Def, c.ranks()
	page, err := c.view.Members(asked, ranks)
	if err != nil {
		return err
	}
	out := append(c.out, `{"entries":[`...)
	for i, position := range board.Sort(def, page.Entries, ranks) {
		out = append(page.Entries[i].AppendFields(append(out, '{'), def, ranks), `,"position":`...)
		out = append(strconv.AppendInt(out, int64(position), 10), "},"...)
		delete(unfound, page.Entries[i].Member)
	}
	out = append(closeArray(out), `,"missing":[`...)
	for _, member := range asked {
		if unfound[member] {
			out = append(board.AppendString(out, member), ',')
		}
	}
	return c.finish(closeArray(out), page.Total)
}

// closeArray ends an array in which every element is followed by a comma.
func closeArray(out []byte) []byte { return append(bytes.TrimSuffix(out, []byte(",")), ']') }

func (c *call) count() error {
	if err := c.open(c.board); err != nil {
		return err
	}
	least, most, some, err := fixed.Interval(c.text(paramMin), c.text(paramMax), int(c.view.Def.Decimals))
	if err != nil {
		return invalid("min or max: %v", err)
	}
	count, total, err := c.view.Count(least, most)
	if err != nil {
		return err
	}
	if !some {
		count = 0
	}
	return c.finish(strconv.AppendInt(append(c.out, `{"count":`...), int64(count), 10), total)
}
