package api

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/service"
)

// rankV1Prefix begins the two routes whose shape is given by existing integrations.
const rankV1Prefix = "/api/rank/v1/"

type rankV1Error struct {
	Code int    `json:"code" doc:"The HTTP status."`
	Msg  string `json:"msg"`
}

type rankUpdateRequest struct {
	BizID      label    `json:"bizId" doc:"The member."`
	ActionType label    `json:"actionType,omitempty" doc:"Without scoreDelta, the board's weight for it is added."`
	ScoreDelta decimal  `json:"scoreDelta,omitempty" doc:"The amount to add."`
	RankKey    string   `json:"rankKey" doc:"The board."`
	RequestID  label    `json:"requestId,omitempty" doc:"Makes a retry count once."`
	Timestamp  *instant `json:"timestamp,omitempty"`
}

type rankUpdateAnswer struct {
	Code int    `json:"code"`
	Msg  string `json:"msg"`
	Data struct {
		Score decimal `json:"score,omitzero"`
	} `json:"data"`
}

func (body rankUpdateRequest) check() error {
	if err := board.CheckName(body.RankKey); err != nil {
		return fmt.Errorf("rankKey: %w", err)
	}
	if err := board.CheckMember(string(body.BizID)); err != nil {
		return fmt.Errorf("bizId: %w", err)
	}
	switch {
	case len(body.RequestID) > eventjson.MaxLabelBytes || len(body.ActionType) > eventjson.MaxLabelBytes:
		return invalid("requestId and actionType may have %d bytes, found %d", eventjson.MaxLabelBytes,
			max(len(body.RequestID), len(body.ActionType)))
	case body.ScoreDelta == "" && body.ActionType == "":
		return invalid("scoreDelta is missing")
	}
	return nil
}

func rankUpdate(r *request) error {
	body, err := decodeBody[rankUpdateRequest](r)
	if err == nil {
		err = body.check()
	}
	if err != nil {
		return err
	}
	if err := checkScope(r.scope(), body.RankKey); err != nil {
		return err
	}
	event := board.Event{
		Board: body.RankKey, Member: string(body.BizID), Op: board.OpAdd, Amount: string(body.ScoreDelta),
		Action: string(body.ActionType), ID: string(body.RequestID), At: (*int64)(body.Timestamp),
	}
	if body.ScoreDelta == "" {
		event.Op = board.OpAction
	}
	results, err := r.service.Scores.Submit(r.ctx, r.caller(), []board.Event{event}, service.Options{})
	if err != nil {
		return err
	}
	result := results[0]
	if result.Refusal != nil {
		return result.Refusal
	}
	answer := rankUpdateAnswer{Code: http.StatusOK, Msg: "success"}
	if result.HasScore {
		answer.Data.Score = strictjson.DecimalOf(result.Standing.Score, result.Def.Decimals)
	}
	return reply(r, http.StatusOK, answer)
}

type rankListAnswer struct {
	Code int          `json:"code"`
	Msg  string       `json:"msg"`
	Data rankListData `json:"data"`
}

type rankListData struct {
	RankList    []rankListEntry `json:"rankList"`
	MyRank      int             `json:"myRank,omitzero" doc:"Only for a ranked bizId."`
	Total       *int            `json:"total,omitzero" doc:"Only with needTotal=true."`
	DataVersion string          `json:"dataVersion" doc:"Changes when the page or the total does."`
	Stale       bool            `json:"stale,omitzero" doc:"Only if the answer may lack acknowledged writes."`
	Regions     object          `json:"regions,omitempty" doc:"With scope=global."`
}

type rankListEntry struct {
	BizID   string  `json:"bizId"`
	Name    string  `json:"name" doc:"profile.name, or else meta.name, or empty."`
	Score   decimal `json:"score"`
	Rank    int     `json:"rank"`
	ShardID int     `json:"shardId"`
}

func rankList(r *request) error {
	if err := board.CheckName(r.query.text(paramRankKey)); err != nil {
		return fmt.Errorf("rankKey: %w", err)
	}
	if err := checkScope(r.scope(), r.query.text(paramRankKey)); err != nil {
		return err
	}
	var me []string
	if member := r.query.text(paramBizID); member != "" {
		if err := board.CheckMember(member); err != nil {
			return fmt.Errorf("bizId: %w", err)
		}
		me = append(me, member)
	}
	if err := r.open(r.ctx, r.query.text(paramRankKey), me...); err != nil {
		return err
	}
	def := r.view.Def
	size := r.query.number(paramSize)
	ranks := r.query.ranks()
	if err := awaitTurn(r, size); err != nil {
		return err
	}
	page, err := r.view.Top(r.ctx, (r.query.number(paramPage)-1)*size, size, ranks)
	if err != nil {
		return err
	}
	data := rankListData{DataVersion: pageVersion(page.JSON, page.Total)}
	for _, e := range page.Entries {
		data.RankList = append(data.RankList, rankListEntry{
			BizID:   e.Member,
			Name:    cmp.Or(metaName(e.Profile), metaName(e.Meta)),
			Score:   strictjson.DecimalOf(e.Score, def.Decimals),
			Rank:    e.Ranks[ranks],
			ShardID: board.ShardOf(e.Member, r.service.Shards),
		})
	}
	if r.query.flag(paramNeedTotal) {
		data.Total = &page.Total
	}
	if me != nil {
		mine, err := r.view.Members(r.ctx, me, ranks)
		if err != nil {
			return err
		}
		for _, e := range mine.Entries {
			data.MyRank = e.Ranks[ranks]
		}
	}
	data.Stale = r.view.Overall().Stale
	if r.view.Global {
		data.Regions = r.appendRegions(nil)
	}
	return reply(r, http.StatusOK, rankListAnswer{http.StatusOK, "success", data})
}

// metaName is empty unless the meta has a name that is a string or an integer.
func metaName(meta string) string {
	var fields struct {
		Name label `json:"name"`
	}
	if meta == "" || json.Unmarshal([]byte(meta), &fields) != nil {
		return ""
	}
	return string(fields.Name)
}
