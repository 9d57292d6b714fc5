package api

import (
	"fmt"
	"net/http"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/seasons"
	"github.com/rungdb/rung/service"
)

func finalizePeriod(r *request) error {
	period, err := r.service.Periods.Finalize(r.ctx, r.path.board, r.path.id, r.caller().KeyName)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, period)
}

type rulingRequest struct {
	Member label  `json:"member"`
	Reason string `json:"reason,omitempty" doc:"At most 1 KiB. It goes into the member's events."`
}

// ClaimList is exported only so that its fields are seen through embedding.
type ClaimList struct {
	Claims []seasons.Claim `json:"claims" doc:"The rewards that have been claimed for the period."`
	Next   string          `json:"next,omitempty" doc:"The cursor of the next page of claims, while more follow."`
}

type rulingAnswer struct {
	seasons.Period
	ClaimList
}

func disqualify(r *request) error { return rule(r, true) }
func reinstate(r *request) error  { return rule(r, false) }

func rule(r *request, against bool) error {
	body, err := decodeBody[rulingRequest](r)
	if err != nil {
		return err
	}
	ruled, err := r.service.Rulings.Rule(r.ctx, r.caller(), service.RulingRequest{
		Board: r.path.board, PeriodID: r.path.id, Member: string(body.Member), Reason: body.Reason, Against: against,
	})
	if err != nil {
		return err
	}
	claims, err := pageOfClaims(r, ruled.Table, seasons.ClaimsPlace{})
	if err != nil {
		return err
	}
	status := http.StatusAccepted
	if ruled.IsApplied {
		status = http.StatusOK
	}
	return reply(r, status, rulingAnswer{Period: ruled.Period, ClaimList: claims})
}

func listClaims(r *request) error {
	if r.path.id == "" {
		return invalid("in the path: the period's id is missing")
	}
	view, err := r.service.Reader.Open(r.ctx, r.path.board, reads.Need{Global: r.query.isGlobal(), Period: r.path.id})
	if err != nil {
		return err
	}
	after, err := r.query.after(claimListSeed)
	if err != nil {
		return err
	}
	var from seasons.ClaimsPlace
	_, _ = fmt.Sscan(after, &from.Shard, &from.Offset) // Without a cursor, the list begins at zero.
	if from.Shard < 0 || from.Offset < 0 {
		return invalid("the cursor is not of this list")
	}
	claims, err := pageOfClaims(r, view.Table, from)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, claims)
}

func pageOfClaims(r *request, table board.Table, from seasons.ClaimsPlace) (ClaimList, error) {
	claims, next, err := r.service.Rulings.Finals.Claims(r.ctx, table, from, r.query.number(paramListLimit))
	list := ClaimList{Claims: claims}
	if next != nil {
		list.Next = nameCursor(fmt.Sprint(next.Shard, next.Offset), claimListSeed)
	}
	return list, err
}

type blockAnswer struct {
	Blocked bool `json:"blocked"`
}

func block(r *request) error {
	if err := r.service.Rulings.SetBlocked(r.ctx, r.caller(), r.path.id, true); err != nil {
		return err
	}
	return reply(r, http.StatusOK, blockAnswer{Blocked: true})
}

func unblock(r *request) error {
	return r.sendNoContent(r.service.Rulings.SetBlocked(r.ctx, r.caller(), r.path.id, false))
}

func getBlock(r *request) error {
	blocked, err := r.service.Rulings.IsBlocked(r.ctx, r.path.id)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, blockAnswer{Blocked: blocked})
}
