package api

import (
	"net/http"
	"strconv"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/seasons"
)

type periodList struct {
	Periods []seasons.Period `json:"periods" doc:"Oldest first, unless order=newest."`
	Next    string           `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

// firstPeriod follows open. It returns the number that a list of a board's periods goes on from.
func firstPeriod(r *request) (from int64, _ error) {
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
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	from, err := firstPeriod(r)
	if err != nil {
		return err
	}
	first := board.Table{Def: r.view.Def, Period: from, Global: r.view.Global}
	listFrom := r.service.Periods.List
	if r.query.isNewestFirst() {
		listFrom = r.service.Periods.ListBackwards
	}
	periods, next, err := listFrom(r.ctx, first, r.query.number(paramPeriodLimit))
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
	ID   string `json:"id"`
	Rank int    `json:"rank"`
	Scores
	Total int `json:"total"`
}

type placingList struct {
	Periods []placing `json:"periods" doc:"The final periods that ranked the member, oldest first."`
	Next    string    `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`

	Snapshots []snapshotPlace `json:"snapshots,omitzero" required:"false" doc:"On the first page, oldest first."`
}

func memberHistory(r *request) (err error) {
	if err := r.open(r.ctx, r.path.board, r.path.member); err != nil {
		return err
	}
	var list placingList
	def := r.view.Def
	if def.Periods != nil || def.Snapshots == nil {
		if list, err = memberPlacings(r); err != nil {
			return err
		}
	}
	if def.Snapshots != nil && !r.query.has(paramCursor) && r.view.Segment == "" {
		if list.Snapshots, err = memberSnapshots(r); err != nil {
			return err
		}
	}
	r.noteStale()
	return reply(r, http.StatusOK, list)
}

func memberPlacings(r *request) (list placingList, _ error) {
	from, err := firstPeriod(r)
	if err != nil {
		return list, err
	}
	def := r.view.Def
	limit := r.query.number(paramPeriodLimit)
	ranks := r.query.ranks()
	q := seasons.PlacingsQuery{Member: r.path.member, From: from, Limit: limit + 1, Ranks: ranks}
	placings, err := r.service.Periods.Placings(r.ctx, &r.view, q)
	if err != nil {
		return list, err
	}
	if len(placings) > limit {
		list.Next = periodCursor(r, placings[limit].Period)
		placings = placings[:limit]
	}
	for _, p := range placings {
		list.Periods = append(list.Periods, placing{
			ID:     calendar.Of(def).ID(p.Period),
			Rank:   p.Entry.Ranks[ranks],
			Scores: describeScores(def, p.Entry.Standing()),
			Total:  p.Total,
		})
	}
	return list, nil
}
