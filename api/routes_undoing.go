package api

import (
	"net/http"
	"reflect"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/seasons"
)

// undoingRoutes lists the routes that take a deletion, a result, an erasure or a weight back.
func undoingRoutes() []*route {
	return []*route{
		{
			id: "undeleteBoard", method: post, path: "/v1/boards/{board}/undelete",
			role: keys.Admin, handle: undeleteBoard,
			summary: "Bring a deleted board back whole",
			body:    reflect.TypeFor[undeleteRequest](),
			answers: answer[definition](),
		},
		{
			id: "finalizePeriod", method: post, path: "/v1/boards/{board}/periods/{id}/finalize",
			role: keys.Admin, handle: finalizePeriod,
			summary: "End a period's review now",
			answers: answer[seasons.Period](),
		},
		{
			id: "disqualify", method: post, path: "/v1/boards/{board}/periods/{id}/disqualify",
			role: keys.Admin, handle: disqualify,
			summary: "Take a member out of final standings; 202 while large ones are being amended",
			body:    reflect.TypeFor[rulingRequest](),
			answers: answer[rulingAnswer](http.StatusAccepted),
		},
		{
			id: "reinstate", method: post, path: "/v1/boards/{board}/periods/{id}/reinstate",
			role: keys.Admin, handle: reinstate,
			summary: "Bring a disqualified or hidden member into final standings",
			body:    reflect.TypeFor[rulingRequest](),
			answers: answer[rulingAnswer](http.StatusAccepted),
		},
		{
			id: "listClaims", method: get, path: "/v1/boards/{board}/periods/{id}/claims",
			role: keys.Admin, handle: listClaims,
			summary: "The rewards that have been claimed for a period",
			params:  []param{paramScope, paramListLimit, paramCursor},
			answers: answer[ClaimList](),
		},
		{
			id: "listErasures", method: get, path: "/v1/erasures",
			role: keys.Admin, handle: listErasures,
			summary: "List the erasures' receipts",
			params:  []param{paramListLimit, paramCursor},
			answers: answer[erasureList](),
		},
		{
			id: "liftErasure", method: del, path: "/v1/erasures/{id}",
			role: keys.Admin, handle: liftErasure,
			summary: "Let an erased id start afresh",
		},
		{
			id: "listEvents", method: get, path: "/v1/events",
			role: keys.Admin, checksScope: true, handle: listAllEvents,
			summary: "All members' events, or those of one user, shard by shard",
			params: []param{
				paramEventUser, paramEventEntity, paramBoard, paramFrom, paramTo, paramListLimit, paramCursor,
			},
			answers: answer[eventList](),
		},
		{
			id: "block", method: put, path: "/v1/blocked/{user}",
			role: keys.Admin, handle: block,
			summary: "Stop counting a user's events",
			answers: answer[blockAnswer](),
		},
		{
			id: "unblock", method: del, path: "/v1/blocked/{user}",
			role: keys.Admin, handle: unblock,
			summary: "Count a user's further events again",
		},
		{
			id: "getBlock", method: get, path: "/v1/blocked/{user}",
			role: keys.Admin, handle: getBlock,
			summary: "Whether a user is blocked",
			answers: answer[blockAnswer](),
		},
		{
			id: "recompute", method: post, path: "/v1/boards/{board}/recompute",
			role: keys.Admin, handle: recompute,
			summary: "Apply today's weights and boosts to the events of the open period or the window",
			answers: map[int]reflect.Type{http.StatusAccepted: reflect.TypeFor[jobAnswer]()},
		},
		{
			id: "getJob", method: get, path: "/v1/jobs/{job}",
			role: keys.Admin, checksScope: true, handle: getJob,
			summary: "How far a recomputation has come",
			answers: answer[jobAnswer](),
		},
		{
			id: "restoreBoard", method: post, path: "/v1/restore/board",
			role: keys.Admin, handle: restoreBoard,
			summary: "Take the next record of one board of a backup, as rung restore --board sends them",
		},
	}
}
