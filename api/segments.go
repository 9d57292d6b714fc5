package api

import (
	"net/http"
	"strconv"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
)

func putSegments(r *request) error {
	body, err := decodeBody[eventjson.Segments](r)
	if err != nil {
		return err
	}
	values, err := body.Values()
	if err != nil {
		return err
	}
	if len(values) == 0 {
		return invalid(`the body needs a value for some segment, like {"country":"FR"}`)
	}
	result, err := r.service.Scores.SetSegments(r.ctx, r.caller(), r.path.board, r.path.member, values)
	if err != nil {
		return err
	}
	return r.send(http.StatusOK, appendResult(r.out, &board.Event{Member: r.path.member}, &result))
}

// Team is exported only so that its fields are seen through embedding.
type Team struct {
	Rank    int     `json:"rank"`
	Value   string  `json:"value"`
	Score   decimal `json:"score" doc:"The sum of its visible members' scores."`
	Members int     `json:"members"`
}

type teamAnswer struct {
	Team
	Freshness
}

type teamPage struct {
	Entries []Team `json:"entries"`
	Next    string `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
	Freshness
}

// openTeams begins the read of a segment's teams, and returns the segment's number.
func openTeams(r *request) (segment int, _ error) {
	if err := r.open(r.ctx, r.path.board); err != nil {
		return 0, err
	}
	segment, unknown := r.view.Def.SegmentNumber(r.path.id)
	if unknown != nil {
		return 0, problem.New(problem.SegmentNotFound, "%s", unknown.Detail)
	}
	return segment, awaitTurn(r, r.query.number(paramLimit))
}

func appendTeamFields(dst []byte, def *board.Definition, team board.Team) []byte {
	dst = strconv.AppendInt(append(dst, `"rank":`...), int64(team.Rank), 10)
	dst = query.AppendString(append(dst, `,"value":`...), team.Value)
	dst = fixed.Append(append(dst, `,"score":`...), team.Score, def.Decimals)
	return strconv.AppendInt(append(dst, `,"members":`...), int64(team.Members), 10)
}

func listTeams(r *request) error {
	segment, err := openTeams(r)
	if err != nil {
		return err
	}
	q := query.TeamQuery{Offset: r.query.number(paramOffset), Limit: r.query.number(paramLimit), Ranks: r.query.ranks()}
	if r.query.has(paramCursor) {
		if q.Offset != 0 {
			return invalid("give either offset or cursor")
		}
		if q.After, err = parseTeamCursor(r.query.text(paramCursor), r.view.Table, segment); err != nil {
			return err
		}
	}
	page, err := r.view.Teams(r.ctx, segment, q)
	if err != nil {
		return err
	}
	out := append(r.out, `{"entries":[`...)
	for _, team := range page.Teams {
		out = append(appendTeamFields(append(out, '{'), r.view.Def, team), "},"...)
	}
	out = closeArray(out)
	if page.More {
		out = appendTeamCursor(append(out, `,"next":"`...), r.view.Table, segment, page.Teams[len(page.Teams)-1])
		out = append(out, '"')
	}
	return finishRead(r, out, page.Total)
}

func getTeam(r *request) error {
	if err := board.CheckSegmentValue(r.path.value); err != nil {
		return invalid("in the path: %v", err)
	}
	segment, err := openTeams(r)
	if err != nil {
		return err
	}
	page, err := r.view.Teams(r.ctx, segment, query.TeamQuery{Value: r.path.value, Ranks: r.query.ranks()})
	if err != nil {
		return err
	}
	if len(page.Teams) == 0 {
		return problem.New(problem.SegmentNotFound, "no ranked member of board %q has the %s %q",
			r.path.board, r.path.id, r.path.value)
	}
	return finishRead(r, appendTeamFields(append(r.out, '{'), r.view.Def, page.Teams[0]), page.Total)
}
