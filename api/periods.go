package api

import (
	"net/http"
	"strconv"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/seasons"
)

type periodList struct {
	Periods []seasons.Period `json:"periods" doc:"Oldest first."`
	Next    string           `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

// openPeriods begins a list of a board's periods, and returns the number that it goes on from.
func openPeriods(r *request, members ...string) (from int64, _ error) {
	if err := r.open(r.ctx, r.path.board, members...); err != nil {
		return 0, err
	}
	if r.view.Def.Periods == nil {
		return 0, board.NoPeriods(r.view.Def)
	}
	if r.query.has(paramFromPeriod) && !r.query.has(paramCursor) {
		return calendar.Of(r.view.Def).Resolve(r.query.text(paramFromPeriod), r.service.Clock.Now().UnixNano())
	}
	text, err := r.query.after(r.view.Def.Incarnation + 1)
	from, _ = strconv.ParseInt(text, 10, 64) // the cursor's check vouches for it
	return from, err
}

func periodCursor(r *request, next int64) string {
	return nameCursor(strconv.FormatInt(next, 10), r.view.Def.Incarnation+1)
}

func listPeriods(r *request) error {
	from, err := openPeriods(r)
	if err != nil {
		return err
	}
	first := board.Table{Def: r.view.Def, Period: from, Global: r.view.Global}
	periods, next, err := r.service.Periods.List(r.ctx, first, r.query.number(paramPeriodLimit))
	if err != nil {
		return err
	}
	list := periodList{Periods: periods}
	if next != 0 {
		list.Next = periodCursor(r, next)
	}
	r.noteStale()
	return reply(r, http.StatusOK, list)
}

type closeRequest struct {
	Without []string `json:"without,omitempty" doc:"Regions that global standings up to this period do not wait for."`
}

func closePeriod(r *request) error {
	body, err := decodeBody[closeRequest](r)
	if err != nil {
		return err
	}
	period, err := r.service.Periods.Close(r.ctx, seasons.CloseRequest{
		Board: r.path.board, PeriodID: r.path.id, Without: body.Without, KeyName: r.caller().KeyName,
	})
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, period)
}

type placing struct {
	ID    string  `json:"id"`
	Rank  int     `json:"rank"`
	Score decimal `json:"score"`
	Total int     `json:"total"`
}

type placingList struct {
	Periods []placing `json:"periods" doc:"The final periods that ranked the member, oldest first."`
	Next    string    `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func memberHistory(r *request) error {
	from, err := openPeriods(r, r.path.member)
	if err != nil {
		return err
	}
	def := r.view.Def
	limit := r.query.number(paramPeriodLimit)
	ranks := r.query.ranks()
	q := seasons.PlacingsQuery{Member: r.path.member, From: from, Limit: limit + 1, Ranks: ranks}
	placings, err := r.service.Periods.Placings(r.ctx, &r.view, q)
	if err != nil {
		return err
	}
	var list placingList
	if len(placings) > limit {
		list.Next = periodCursor(r, placings[limit].Period)
		placings = placings[:limit]
	}
	for _, p := range placings {
		list.Periods = append(list.Periods, placing{
			ID:    calendar.Of(def).ID(p.Period),
			Rank:  p.Entry.Ranks[ranks],
			Score: strictjson.DecimalOf(p.Entry.Score, def.Decimals),
			Total: p.Total,
		})
	}
	r.noteStale()
	return reply(r, http.StatusOK, list)
}
