package api

import (
	"net/http"

	"github.com/rungdb/rung/board"
)

type hideRequest struct {
	Reason string   `json:"reason,omitempty" doc:"At most 1 KiB."`
	Until  *instant `json:"until,omitempty" doc:"When the member shows again. The default is never."`
}

type hiddenMember struct {
	Member string   `json:"member"`
	Entity string   `json:"entity,omitempty" doc:"Absent for member."`
	Reason string   `json:"reason,omitempty"`
	Since  instant  `json:"since"`
	Until  *instant `json:"until,omitempty"`
}

type hiddenList struct {
	Hidden []hiddenMember `json:"hidden"`
	Next   string         `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func describeHide(hide board.Hide) hiddenMember {
	return hiddenMember{
		Member: hide.Member, Entity: hide.Entity, Reason: hide.Reason,
		Since: instant(hide.Since), Until: (*instant)(hide.Until),
	}
}

func hide(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	body, err := decodeBody[hideRequest](r)
	if err != nil {
		return err
	}
	asked := board.Hide{Entity: entity, Member: r.path.member, Reason: body.Reason, Until: (*int64)(body.Until)}
	made, err := r.service.Moderation.Hide(r.ctx, r.caller(), asked)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, describeHide(made))
}

func unhide(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	return r.sendNoContent(r.service.Moderation.Unhide(r.ctx, r.caller(), entity, r.path.member))
}

func listHidden(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	after, err := r.query.after(hiddenListSeed)
	if err != nil {
		return err
	}
	limit := r.query.number(paramListLimit)
	var hides []board.Hide
	hides, r.view.Freshness, err = r.service.Reader.Hidden(r.ctx, entity, after, limit+1)
	r.noteStale()
	if err != nil {
		return err
	}
	var list hiddenList
	if len(hides) > limit {
		hides = hides[:limit]
		list.Next = nameCursor(hides[limit-1].Member, hiddenListSeed)
	}
	for _, hide := range hides {
		list.Hidden = append(list.Hidden, describeHide(hide))
	}
	return reply(r, http.StatusOK, list)
}

func erase(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	receipt, err := r.service.Moderation.Erase(r.ctx, r.caller(), entity, r.path.member)
	if err != nil {
		return err
	}
	r.setHeader("Location", "/v1/erasures/"+receipt.ID)
	return reply(r, http.StatusAccepted, receipt)
}

func getReceipt(r *request) error {
	receipt, err := r.service.Receipts.Get(r.ctx, r.path.id)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, receipt)
}
