package api

import (
	"net/http"
	"time"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/query/reads"
)

func putProfile(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	profile, err := decodeBody[object](r)
	if err != nil {
		return err
	}
	if len(profile) == 0 {
		return invalid(`the body must be an object, like {"name":"Ana"}; DELETE removes a profile`)
	}
	if err := r.service.Members.SetProfile(r.ctx, r.caller(), entity, r.path.member, profile); err != nil {
		return err
	}
	return reply(r, http.StatusOK, profileAnswer{Member: r.path.member, Profile: profile})
}

type profileAnswer struct {
	Member  string `json:"member"`
	Profile object `json:"profile"`
}

func deleteProfile(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	return r.sendNoContent(r.service.Members.SetProfile(r.ctx, r.caller(), entity, r.path.member, nil))
}

type memberPlace struct {
	Board  string `json:"board"`
	Period string `json:"period,omitempty"`
	Rank   int    `json:"rank"`
	Scores
	Total int    `json:"total"`
	Band  string `json:"band,omitempty"`
}

type memberPage struct {
	Member  string        `json:"member"`
	Profile object        `json:"profile,omitempty"`
	Boards  []memberPlace `json:"boards" doc:"Those that rank the member in their current period, by name."`
	Next    string        `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
	Hidden  *bool         `json:"hidden,omitempty" doc:"Only for an admin."`
	Hide    *hiddenMember `json:"hide,omitempty" doc:"Only for an admin, while the member is hidden."`
	AsOf    instant       `json:"asOf"`
	Stale   bool          `json:"stale" doc:"True if the answer may lack acknowledged writes."`
}

// periodID is empty for the table of a board without periods.
func periodID(def *board.Definition, period int64) string {
	if def.Periods == nil || period == 0 {
		return ""
	}
	return calendar.Of(def).ID(period)
}

func getMemberPage(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	after, err := r.query.after(placeListSeed)
	if err != nil {
		return err
	}
	view, err := r.service.Reader.OpenMember(r.ctx, entity, r.path.member, r.query.has(paramConsistency))
	if err != nil {
		return err
	}
	limit := r.query.number(paramListLimit)
	ranks := r.query.ranks()
	places, err := view.CurrentPlaces(r.ctx, reads.PlacesQuery{
		Prefix: r.query.text(paramPrefix), After: after, Limit: limit + 1, Global: r.query.isGlobal(), Ranks: ranks,
		Allows: r.scope().Allows,
	})
	if err != nil {
		return err
	}
	page := memberPage{
		Member: r.path.member, Profile: object(view.Profile), Stale: view.Stale,
		AsOf: strictjson.TimeOf(view.AsOf.Truncate(time.Millisecond)),
	}
	if len(places) > limit {
		places = places[:limit]
		page.Next = nameCursor(places[limit-1].Table.Def.Name, placeListSeed)
	}
	for _, place := range places {
		def := place.Table.Def
		page.Boards = append(page.Boards, memberPlace{
			Board: def.Name, Period: periodID(def, place.Table.Period), Rank: place.Entry.Ranks[ranks],
			Scores: describeScores(def, place.Entry.Standing()), Total: place.Total, Band: place.Entry.Band,
		})
	}
	if isAdmin := r.key == nil || r.key.Role == keys.Admin; isAdmin && r.scope() == nil {
		page.Hidden = new(view.Hide != nil)
		page.Hide = describeHideIfAny(view.Hide)
	}
	return reply(r, http.StatusOK, page)
}

func describeHideIfAny(hide *board.Hide) *hiddenMember {
	if hide == nil {
		return nil
	}
	return new(describeHide(*hide))
}
