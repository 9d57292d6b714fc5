package api

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	detect "github.com/rungdb/rung/board/anomaly"
	"github.com/rungdb/rung/internal/strictjson"
)

var suspicionNames = [...]string{detect.Low: "low", detect.Medium: "medium", detect.High: "high"}

type anomaly struct {
	Member string `json:"member"`

	Suspicion string `json:"suspicion" enum:"high,medium,low" doc:"low: a surge from many users, as in going viral."`

	Reasons       []string `json:"reasons" enum:"surge,few_users"`
	Gain          decimal  `json:"gain" doc:"In the recent time."`
	UsualGain     decimal  `json:"usualGain" doc:"An estimate for as long a time before that."`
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

func describeAnomaly(found detect.Anomaly, decimals int) anomaly {
	usual := math.Round(found.Usual) / math.Pow10(decimals)
	described := anomaly{
		Member:        found.Member,
		Suspicion:     suspicionNames[found.Suspicion],
		Gain:          strictjson.DecimalOf(found.Gain, decimals),
		UsualGain:     decimal(strconv.FormatFloat(usual, 'f', -1, 64)),
		Events:        found.Events,
		Users:         found.Users,
		TopUsersShare: math.Round(1000*found.BusiestUserShare) / 1000,
	}
	if found.Surge {
		described.Reasons = append(described.Reasons, "surge")
	}
	if found.FewUsers {
		described.Reasons = append(described.Reasons, "few_users")
	}
	return described
}

func listAnomalies(r *request) error {
	recent, err := parseSpan("recent", cmp.Or(r.query.text(paramRecent), "5m"), time.Second)
	if err != nil {
		return err
	}
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	findings, err := r.service.Anomalies.Find(r.ctx, &r.view, time.Duration(recent), r.query.number(paramListLimit))
	if err != nil {
		return err
	}
	list := anomalyList{
		From:   strictjson.TimeOf(findings.From),
		Recent: strictjson.TimeOf(findings.Recent),
		To:     strictjson.TimeOf(findings.To),
	}
	for _, found := range findings.Anomalies {
		list.Anomalies = append(list.Anomalies, describeAnomaly(found, r.view.Def.Decimals))
	}
	return reply(r, http.StatusOK, list)
}
