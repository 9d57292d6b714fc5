package api

import (
	"net/http"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/service"
)

type voidRequest struct {
	User   label  `json:"user,omitempty" doc:"Take back all of this user's events. It goes alone."`
	Member label  `json:"member,omitempty"`
	ID     label  `json:"id,omitempty" doc:"The event's id. Give this or ref."`
	Ref    string `json:"ref,omitempty" doc:"As the member's events list it."`
}

// voidAnswer describes both answers to OpenAPI: that for one event, and that for a user.
type voidAnswer struct {
	Member  string    `json:"member,omitempty"`
	Score   decimal   `json:"score,omitzero" required:"false" doc:"Absent if the member has none left."`
	Scores  []decimal `json:"scores,omitempty"`
	Outcome string    `json:"outcome,omitempty" enum:"applied,unchanged"`

	AttemptsLeft *int `json:"attemptsLeft,omitempty"`

	Voided     *int   `json:"voided,omitempty" doc:"For a user: the events that were taken back."`
	Left       *int   `json:"left,omitempty" doc:"Those that stay: their period is final, or later ones are gone."`
	Incomplete string `json:"incomplete,omitempty" doc:"Why some of the user's events may not have been found."`
}

func voidUser(r *request, body voidRequest) error {
	if body != (voidRequest{User: body.User}) {
		return invalid("give either user, or member with id or ref")
	}
	done, err := r.service.Scores.VoidUser(r.ctx, r.caller(), r.path.board, string(body.User))
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, voidAnswer{Voided: &done.Voided, Left: &done.Left, Incomplete: done.Incomplete})
}

func void(r *request) error {
	body, err := decodeBody[voidRequest](r)
	if err != nil {
		return err
	}
	if body.User != "" {
		return voidUser(r, body)
	}
	event := service.EventRef{Board: r.path.board, Member: string(body.Member), ID: string(body.ID)}
	if err := board.CheckMember(event.Member); err != nil {
		return err
	}
	if (body.ID == "") == (body.Ref == "") || len(body.ID) > eventjson.MaxLabelBytes {
		return invalid("give either the event's id, of at most %d bytes, or its ref", eventjson.MaxLabelBytes)
	}
	if body.Ref != "" {
		if event.Ref, err = history.ParseRef(body.Ref); err != nil {
			return err
		}
	}
	result, err := r.service.Scores.Void(r.ctx, r.caller(), event)
	if err != nil {
		return err
	}
	return r.send(http.StatusOK, appendResult(r.out, &board.Event{Member: event.Member}, &result))
}
