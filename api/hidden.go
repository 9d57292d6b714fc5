package api

import (
	"net/http"
	"time"

	"github.com/rungdb/rung/internal/stored"
)

const maxReasonBytes = 1024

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

func (c *call) hide() error {
	entity, err := entityOf(c)
	if err != nil {
		return err
	}
	body, err := decodeBody[hideRequest](c)
	switch {
	case err != nil:
		return err
	case len(body.Reason) > maxReasonBytes:
		return invalid("reason has %d bytes, and the limit is %d", len(body.Reason), maxReasonBytes)
	case body.Until != nil && int64(*body.Until) <= c.region.Now().UnixNano():
		return invalid("until must be in the future, found %s", appendTime(nil, time.Unix(0, int64(*body.Until))))
	}
	e := &stored.Event{Op: stored.Op_OP_HIDE, Entity: entity, Reason: body.Reason, Until: (*int64)(body.Until)}
	if _, err := c.writeOne(nil, e); err != nil {
		return err
	}
	return reply(c, http.StatusOK, hiddenMember{c.member, entity, body.Reason, instant(e.Arrival), body.Until})
}

func (c *call) unhide() error {
	entity, err := entityOf(c)
	if err != nil {
		return err
	}
	if _, err := c.writeOne(nil, &stored.Event{Op: stored.Op_OP_UNHIDE, Entity: entity}); err != nil {
		return err
	}
	return c.sendNothing(http.StatusNoContent)
}

func (c *call) listHidden() error {
	entity, err := entityOf(c)
	if err != nil {
		return err
	}
	after, err := c.after(hiddenListSeed)
	if err != nil {
		return err
	}
	limit := c.number(paramListLimit)
	var hides []*stored.Hide
	hides, c.view.Freshness, err = c.region.Hidden(entity, after, limit+1)
	if c.noteStale(); err != nil {
		return err
	}
	var list hiddenList
	if len(hides) > limit {
		hides, list.Next = hides[:limit], nameCursor(hides[limit-1].Member, hiddenListSeed)
	}
	for _, h := range hides {
		list.Hidden = append(list.Hidden, hiddenMember{h.Member, h.Entity, h.Reason, instant(h.Since), (*instant)(h.Until)})
	}
	return reply(c, http.StatusOK, list)
}
