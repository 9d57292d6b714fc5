package api

import (
	"net/http"

	"github.com/rungdb/rung/audit"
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

	Unknown bool `json:"unknown,omitzero" required:"false" doc:"When hiding: the id has no entry and no event."`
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

type memberStatus struct {
	Member string        `json:"member"`
	Known  bool          `json:"known" doc:"False if this region has no entry, profile or event of the id."`
	Erased bool          `json:"erased"`
	Hide   *hiddenMember `json:"hide,omitempty" doc:"While the member is hidden."`
}

// getMemberStatus is apart from the member's page, as it may have to search the journal.
func getMemberStatus(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	view, err := r.service.Reader.OpenMember(r.ctx, entity, r.path.member, false)
	if err != nil {
		return err
	}
	r.view.Freshness = view.Freshness
	r.noteStale()
	return reply(r, http.StatusOK, memberStatus{
		Member: r.path.member, Erased: view.IsErased, Hide: describeHideIfAny(view.Hide),
		Known: !r.service.Members.IsUnknown(r.ctx, entity, r.path.member),
	})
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
	hidden := describeHide(made)
	hidden.Unknown = r.service.Members.IsUnknown(r.ctx, entity, r.path.member)
	return reply(r, http.StatusOK, hidden)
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

type eraseAnswer struct {
	audit.Receipt
	Unknown bool `json:"unknown,omitzero" required:"false" doc:"The id had no entry and no event in this region."`
}

func erase(r *request) error {
	entity, err := r.query.entity()
	if err != nil {
		return err
	}
	unknown := r.service.Members.IsUnknown(r.ctx, entity, r.path.member)
	receipt, err := r.service.Moderation.Erase(r.ctx, r.caller(), entity, r.path.member)
	if err != nil {
		return err
	}
	r.setHeader("Location", "/v1/erasures/"+receipt.ID)
	return reply(r, http.StatusAccepted, eraseAnswer{Receipt: receipt, Unknown: unknown})
}

func getReceipt(r *request) error {
	receipt, err := r.service.Receipts.Get(r.ctx, r.path.id)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, receipt)
}

type erasureList struct {
	Erasures []audit.Erasure `json:"erasures"`
	Next     string          `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func listErasures(r *request) error {
	after, err := r.query.after(erasureListSeed)
	if err != nil {
		return err
	}
	limit := r.query.number(paramListLimit)
	var list erasureList
	if list.Erasures, err = r.service.Receipts.List(r.ctx, after, limit+1); err != nil {
		return err
	}
	if len(list.Erasures) > limit {
		list.Erasures = list.Erasures[:limit]
		list.Next = nameCursor(list.Erasures[limit-1].ID, erasureListSeed)
	}
	return reply(r, http.StatusOK, list)
}

func liftErasure(r *request) error {
	return r.sendNoContent(r.service.Receipts.Lift(r.ctx, r.path.id, r.caller().KeyName))
}
