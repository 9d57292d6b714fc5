package api

import (
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
)

// rankV1Prefix begins the two routes whose shape is given by existing integrations.
const rankV1Prefix = "/api/rank/v1/"

type rankV1Error struct {
	Code int    `json:"code" doc:"The HTTP status."`
	Msg  string `json:"msg"`
}

type rankUpdateRequest struct {
	BizID      label    `json:"bizId" doc:"The member."`
	ActionType label    `json:"actionType,omitempty" doc:"With scoreDelta it is only recorded. Without, the board's weight for it is added."`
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

func (r rankUpdateRequest) check() error {
	if err := board.CheckName(r.RankKey); err != nil {
		return fmt.Errorf("rankKey: %w", err)
	}
	if err := board.CheckMember(string(r.BizID)); err != nil {
		return fmt.Errorf("bizId: %w", err)
	}
	switch {
	case len(r.RequestID) > maxLabelBytes || len(r.ActionType) > maxLabelBytes:
		return invalid("requestId and actionType may have %d bytes, found %d", maxLabelBytes, max(len(r.RequestID), len(r.ActionType)))
	case r.ScoreDelta == "" && r.ActionType == "":
		return invalid("scoreDelta is missing")
	}
	return nil
}

func (c *call) rankUpdate() error {
	r, err := decodeBody[rankUpdateRequest](c)
	if err == nil {
		err = r.check()
	}
	if err != nil {
		return err
	}
	e := event{Board: r.RankKey, Member: r.BizID, Add: r.ScoreDelta, ID: r.RequestID, At: r.Timestamp, note: string(r.ActionType)}
	if r.ScoreDelta == "" {
		e.Action, e.note = r.ActionType, ""
	}
	writes, err := c.write([]event{e})
	if err != nil {
		return err
	}
	w, answer := writes[0], rankUpdateAnswer{Code: http.StatusOK, Msg: "success"}
	if w.Result.Refusal != nil {
		return w.Result.Refusal
	}
	if st := w.Result.Standing; st != nil {
		answer.Data.Score = decimal(fixed.Format(st.Score, int(w.Board.Decimals)))
	}
	return reply(c, http.StatusOK, answer)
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
	Name    string  `json:"name" doc:"meta.name, or empty."`
	Score   decimal `json:"score"`
	Rank    int     `json:"rank"`
	ShardID int     `json:"shardId"`
}

func (c *call) rankList() error {
	if err := board.CheckName(c.text(paramRankKey)); err != nil {
		return fmt.Errorf("rankKey: %w", err)
	}
	var me []string
	if member := c.text(paramBizID); member != "" {
		if err := board.CheckMember(member); err != nil {
			return fmt.Errorf("bizId: %w", err)
		}
		me = append(me, member)
	}
	if err := c.open(c.text(paramRankKey), me...); err != nil {
		return err
	}
	def, size, ranks := c.view.Def, c.number(paramSize), c.ranks()
	if err := c.awaitTurn(size); err != nil {
		return err
	}
	page, err := c.view.Top((c.number(paramPage)-1)*size, size, ranks)
	if err != nil {
		return err
	}
	data := rankListData{DataVersion: version(page.JSON, page.Total)}
	for _, e := range page.Entries {
		data.RankList = append(data.RankList, rankListEntry{
			e.Member, metaName(e.Meta), decimal(fixed.Format(e.Score, int(def.Decimals))), e.Ranks[ranks], board.ShardOf(e.Member, c.region.Shards()),
		})
	}
	if c.flag(paramNeedTotal) {
		data.Total = &page.Total
	}
	if me != nil {
		mine, err := c.view.Members(me, ranks)
		if err != nil {
			return err
		}
		for _, e := range mine.Entries {
			data.MyRank = e.Ranks[ranks]
		}
	}
	if data.Stale = c.view.Overall().Stale; c.view.Global {
		data.Regions = c.appendRegions(nil)
	}
	return reply(c, http.StatusOK, rankListAnswer{http.StatusOK, "success", data})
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
