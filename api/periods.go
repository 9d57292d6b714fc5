package api

import (
	"net/http"
	"strconv"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/fixed"
)

type periodList struct {
	Periods []features.Period `json:"periods" doc:"Oldest first."`
	Next    string            `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

// openPeriods begins a list of a board's periods, and returns the number that it goes on from.
func (c *call) openPeriods(members ...string) (from int64, _ error) {
	if err := c.open(c.board, members...); err != nil {
		return 0, err
	} else if c.view.Def.Periods == nil {
		return 0, board.NoPeriods(c.view.Def)
	}
	if c.text(paramFromPeriod) != "" && c.text(paramCursor) == "" {
		return board.CalendarOf(c.view.Def).Resolve(c.text(paramFromPeriod), c.region.Now().UnixNano())
	}
	text, err := c.after(c.view.Def.Incarnation + 1)
	from, _ = strconv.ParseInt(text, 10, 64) // the cursor's check vouches for it
	return from, err
}

func (c *call) periodCursor(next int64) string {
	return nameCursor(strconv.FormatInt(next, 10), c.view.Def.Incarnation+1)
}

func (c *call) listPeriods() error {
	from, err := c.openPeriods()
	if err != nil {
		return err
	}
	var list periodList
	var next int64
	if list.Periods, next, err = c.view.Periods(from, c.number(paramPeriodLimit)); err != nil {
		return err
	} else if next != 0 {
		list.Next = c.periodCursor(next)
	}
	c.noteStale()
	return reply(c, http.StatusOK, list)
}

type closeRequest struct {
	Without []string `json:"without,omitempty" doc:"Regions that the global standings of this period and the earlier ones are not to wait for."`
}

func (c *call) closePeriod() error {
	body, err := decodeBody[closeRequest](c)
	if err != nil {
		return err
	}
	period, err := c.region.Close(c.board, c.id, body.Without, c.keyName)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, period)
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

func (c *call) memberHistory() error {
	from, err := c.openPeriods(c.member)
	if err != nil {
		return err
	}
	def, limit, ranks := c.view.Def, c.number(paramPeriodLimit), c.ranks()
	placings, err := c.view.History(c.member, from, limit+1, ranks)
	if err != nil {
		return err
	}
	var list placingList
	if len(placings) > limit {
		placings, list.Next = placings[:limit], c.periodCursor(placings[limit].Period)
	}
	for _, p := range placings {
		list.Periods = append(list.Periods, placing{board.CalendarOf(def).ID(p.Period), p.Entry.Ranks[ranks], decimal(fixed.Format(p.Entry.Score, int(def.Decimals))), p.Total})
	}
	c.noteStale()
	return reply(c, http.StatusOK, list)
}
