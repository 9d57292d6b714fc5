package api

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
)

var suspicionNames = [...]string{board.Low: "low", board.Medium: "medium", board.High: "high"}

type anomaly struct {
	Member        string   `json:"member"`
	Suspicion     string   `json:"suspicion" enum:"high,medium,low" doc:"low is a surge from many users, as going viral is too."`
	Reasons       []string `json:"reasons" enum:"surge,few_users"`
	Gain          float64  `json:"gain" doc:"In the recent time."`
	UsualGain     float64  `json:"usualGain" doc:"In as long a time before that."`
	Events        int      `json:"events"`
	Users         int      `json:"users" doc:"Counted up to 256; 0 if events name none."`
	TopUsersShare float64  `json:"topUsersShare" doc:"The share of the gain from the three busiest users."`
}

type anomalyList struct {
	Anomalies []anomaly `json:"anomalies" doc:"The most suspicious first."`
	From      instant   `json:"from" doc:"Where the usual gain is taken from."`
	Recent    instant   `json:"recent" doc:"Where the recent time begins."`
	To        instant   `json:"to"`
}

func (c *call) listAnomalies() error {
	recent, err := span("recent", cmp.Or(c.text(paramRecent), "5m"), time.Second)
	if err == nil {
		err = c.open(c.board)
	}
	if err != nil {
		return err
	}
	found, err := c.view.Anomalies(context.Background(), time.Duration(recent))
	if err != nil {
		return err
	}
	list := anomalyList{From: instant(found.From.UnixNano()), Recent: instant(found.Recent.UnixNano()), To: instant(found.To.UnixNano())}
	var members []string
	points := func(units float64) float64 { return math.Round(units) / math.Pow10(int(c.view.Def.Decimals)) }
	for _, a := range found.Anomalies[:min(len(found.Anomalies), c.number(paramListLimit))] {
		described := anomaly{a.Member, suspicionNames[a.Suspicion], nil, points(a.Gain), points(a.Usual), a.Events, a.Users, math.Round(1000*a.BusiestUserShare) / 1000}
		if a.Surge {
			described.Reasons = append(described.Reasons, "surge")
		}
		if a.FewUsers {
			described.Reasons = append(described.Reasons, "few_users")
		}
		list.Anomalies, members = append(list.Anomalies, described), append(members, a.Member)
	}
	erased, err := c.view.Erased(members)
	if err != nil {
		return err
	}
	list.Anomalies = slices.DeleteFunc(list.Anomalies, func(a anomaly) bool { return slices.Contains(erased, a.Member) })
	return reply(c, http.StatusOK, list)
}
