package api

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/query"
)

// finishRead ends the answer to a read, and sends it.
func finishRead(r *request, out []byte, total int) error {
	return r.send(http.StatusOK, r.appendEnd(out, total))
}

func notRanked(r *request) error {
	return problem.New(problem.MemberNotFound, "member %q is not ranked on board %q", r.path.member, r.path.board)
}

// describedMembers follows open.
func describedMembers(r *request, members []string) (board.Page, error) {
	page, err := r.view.Members(r.ctx, members, r.query.ranks())
	if err != nil {
		return page, err
	}
	return page, r.view.Describe(r.ctx, page)
}

func getMember(r *request) error {
	members := []string{r.path.member}
	if err := r.open(r.ctx, r.path.board, members...); err != nil {
		return err
	}
	ranks := r.query.ranks()
	page, err := describedMembers(r, members)
	if err != nil {
		return err
	}
	if len(page.Entries) == 0 {
		return notRanked(r)
	}
	entry := &page.Entries[0]
	percentile := 100 * float64(page.Total-entry.Ranks[ranks]+1) / float64(page.Total)
	out := query.AppendFields(append(r.out, '{'), r.view.Def, entry, ranks)
	out = strconv.AppendFloat(append(out, `,"percentile":`...), percentile, 'f', -1, 64)
	return finishRead(r, out, page.Total)
}

func getTop(r *request) error {
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	if err := awaitTurn(r, r.query.number(paramLimit)); err != nil {
		return err
	}
	page, err := r.top(r.ctx, r.out)
	if err != nil {
		return err
	}
	tag := `W/"` + page.tag + `"`
	r.setHeader("ETag", tag)
	if known := r.header("If-None-Match"); known == "*" || strings.Contains(known, strings.TrimPrefix(tag, "W/")) {
		r.http.SetStatusCode(http.StatusNotModified)
		return nil
	}
	return finishRead(r, page.json, page.total)
}

func getAround(r *request) error {
	if err := r.open(r.ctx, r.path.board, r.path.member); err != nil {
		return err
	}
	if err := awaitTurn(r, r.query.number(paramAroundLimit)); err != nil {
		return err
	}
	page, err := r.view.Around(r.ctx, r.path.member, r.query.number(paramAroundLimit), r.query.ranks())
	if err != nil {
		return err
	}
	if len(page.Entries) == 0 {
		return notRanked(r)
	}
	excerpt, err := r.view.Present(r.ctx, page, r.query.ranks())
	if err != nil {
		return err
	}
	return finishRead(r, appendEntries(r.out, excerpt), page.Total)
}

type lookupRequest struct {
	Members members `json:"members" doc:"At most 1,000."`
}

type members []label

func (m *members) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	*m, err = strictjson.ReadLabels(dec, maxPage, "members")
	return err
}

// distinct returns the members in the order given, each once.
func (m members) distinct() ([]string, error) {
	if m == nil {
		return nil, invalid(`the body needs "members", an array`)
	}
	distinct := make([]string, 0, len(m))
	seen := make(map[label]bool, len(m))
	for i, member := range m {
		if err := board.CheckMember(string(member)); err != nil {
			return nil, invalid("members: index %d: %v", i, err)
		}
		if !seen[member] {
			seen[member] = true
			distinct = append(distinct, string(member))
		}
	}
	return distinct, nil
}

func lookup(r *request) error {
	body, err := decodeBody[lookupRequest](r)
	if err != nil {
		return err
	}
	asked, err := body.Members.distinct()
	if err != nil {
		return err
	}
	if err := r.open(r.ctx, r.path.board, asked...); err != nil {
		return err
	}
	if err := awaitTurn(r, len(asked)); err != nil {
		return err
	}
	ranks := r.query.ranks()
	page, err := describedMembers(r, asked)
	if err != nil {
		return err
	}
	out := append(r.out, `{"entries":[`...)
	for i, position := range query.Sort(r.view.Def, page.Entries, ranks) {
		out = query.AppendFields(append(out, '{'), r.view.Def, &page.Entries[i], ranks)
		out = strconv.AppendInt(append(out, `,"position":`...), int64(position), 10)
		out = append(out, "},"...)
	}
	out = append(closeArray(out), `,"missing":[`...)
	for _, member := range missing(asked, page.Entries) {
		out = append(query.AppendString(out, member), ',')
	}
	return finishRead(r, closeArray(out), page.Total)
}

// missing returns those of some distinct members who have no entry.
func missing(asked []string, entries []board.Entry) []string {
	if len(entries) == len(asked) {
		return nil
	}
	found := make(map[string]bool, len(entries))
	for i := range entries {
		found[entries[i].Member] = true
	}
	return slices.DeleteFunc(slices.Clone(asked), func(member string) bool { return found[member] })
}

// closeArray ends an array in which every element is followed by a comma.
func closeArray(out []byte) []byte { return append(bytes.TrimSuffix(out, []byte(",")), ']') }

func countScores(r *request) error {
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	first := r.view.Def.Column(0)
	least, most, anyFits, err := fixed.Interval(
		first.ToDecimal(r.query.text(paramMin)), first.ToDecimal(r.query.text(paramMax)), first.Decimals)
	if err != nil {
		return invalid("min or max: %v", err)
	}
	count, total, err := r.view.Count(r.ctx, least, most)
	if err != nil {
		return err
	}
	if !anyFits {
		count = 0
	}
	return finishRead(r, strconv.AppendInt(append(r.out, `{"count":`...), int64(count), 10), total)
}

func rankOfScore(r *request) error {
	if !r.query.has(paramScore) {
		return invalid("give score, like ?score=120")
	}
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	scores, err := r.view.Def.ParseRow(strings.Split(r.query.text(paramScore), ","))
	if err != nil {
		return invalid("score: %v", err)
	}
	placed, err := r.view.RankOfScores(r.ctx, scores, r.query.ranks())
	if err != nil {
		return err
	}
	return finishRead(r, strconv.AppendInt(append(r.out, `{"rank":`...), int64(placed.Rank), 10), placed.Total)
}
