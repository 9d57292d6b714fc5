package api

import (
	"net/http"
	"reflect"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/internal/eventjson"
)

// gameRoutes lists the routes of teams, leagues and rewards.
func gameRoutes() []*route {
	return []*route{
		{
			id: "rankOfScore", method: get, path: "/v1/boards/{board}/rank",
			role: keys.Read, players: forPlayers, public: true, handle: rankOfScore,
			summary: "The rank that a newcomer would get with a score",
			params:  reading(paramScore),
			answers: answer[rankAnswer](),
		},
		{
			id: "putSegments", method: put, path: "/v1/boards/{board}/members/{member}/segments",
			role: keys.Write, handle: putSegments,
			summary: "Change an entry's segments, and not its score",
			body:    reflect.TypeFor[eventjson.Segments](),
			answers: answer[result](),
		},
		{
			id: "listTeams", method: get, path: "/v1/boards/{board}/segments/{name}",
			role: keys.Read, players: forPlayers, public: true, handle: listTeams,
			summary: "A page of a segment's values, ranked by their members' scores",
			params:  readingTeams(paramLimit, paramOffset, paramCursor),
			answers: answer[teamPage](),
		},
		{
			id: "getTeam", method: get, path: "/v1/boards/{board}/segments/{name}/{value}",
			role: keys.Read, players: forPlayers, public: true, handle: getTeam,
			summary: "The rank and total of one of those",
			params:  readingTeams(),
			answers: answer[teamAnswer](),
		},
		{
			id: "getLeague", method: get, path: "/v1/boards/{board}/members/{member}/league",
			role: keys.Read, players: forOwnMember, public: true, handle: getLeague,
			summary: "A member's tier and cohort",
			params:  []param{paramPeriod, paramConsistency},
			answers: answer[leagueAnswer](),
		},
		{
			id: "getCohort", method: get, path: "/v1/boards/{board}/league",
			role: keys.Read, handle: getCohort,
			summary: "Any cohort of a league",
			params:  []param{paramTier, paramCohort, paramPeriod, paramConsistency},
			answers: answer[cohortAnswer](),
		},
		{
			id: "putTier", method: put, path: "/v1/boards/{board}/members/{member}/league",
			role: keys.Admin, handle: putTier,
			summary: "Set a member's tier for the next period",
			body:    reflect.TypeFor[tierRequest](),
			answers: answer[tierAnswer](),
		},
		{
			id: "claim", method: post, path: "/v1/boards/{board}/periods/{id}/claims",
			role: keys.Write, handle: claim,
			summary: "Claim a member's reward for a final period, once",
			params:  []param{paramScope},
			body:    reflect.TypeFor[claimRequest](),
			answers: answer[claimAnswer](http.StatusCreated),
		},
	}
}

// memberRoutes lists the routes of a member across boards.
func memberRoutes() []*route {
	return []*route{
		{
			id: "getMemberPage", method: get, path: "/v1/members/{member}",
			role: keys.Read, checksScope: true, handle: getMemberPage,
			summary: "A member's profile, and their place on each board",
			params: []param{
				paramEntity, paramPrefix, paramListLimit, paramCursor, paramRanks, paramScope, paramConsistency,
			},
			answers: answer[memberPage](),
		},
		{
			id: "getMemberStatus", method: get, path: "/v1/members/{member}/status",
			role: keys.Admin, handle: getMemberStatus,
			summary: "Whether an id is known, hidden or erased",
			params:  []param{paramEntity},
			answers: answer[memberStatus](),
		},
		{
			id: "putProfile", method: put, path: "/v1/members/{member}/profile",
			role: keys.Write, handle: putProfile,
			summary: "Set what all of a member's entries show as profile",
			params:  []param{paramEntity},
			body:    reflect.TypeFor[object](),
			answers: answer[profileAnswer](),
		},
		{
			id: "deleteProfile", method: del, path: "/v1/members/{member}/profile",
			role: keys.Write, handle: deleteProfile,
			summary: "Remove a member's profile",
			params:  []param{paramEntity},
		},
		{
			id: "exportMember", method: get, path: "/v1/members/{member}/export",
			role: keys.Admin, handle: exportMember,
			summary: "Stream all that is held about a member, as one JSON object",
			params:  []param{paramEntity},
			answers: answer[memberExportAnswer](),
		},
	}
}

// templateRoutes lists the routes of templates.
func templateRoutes() []*route {
	return []*route{
		{
			id: "listTemplates", method: get, path: "/v1/templates",
			role: keys.Read, handle: listTemplates,
			summary: "List the templates by prefix",
			params:  []param{paramListLimit, paramCursor},
			answers: answer[templateList](),
		},
		{
			id: "getTemplate", method: get, path: "/v1/templates/{prefix}",
			role: keys.Read, handle: getTemplate,
			summary: "A template's definition, with its ETag",
			answers: answer[definition](),
		},
		{
			id: "putTemplate", method: put, path: "/v1/templates/{prefix}",
			role: keys.Admin, handle: putTemplate,
			summary: "Set the definition that a first write gives boards whose names have a prefix",
			headers: preconditions,
			body:    reflect.TypeFor[definition](),
			answers: answer[definition](http.StatusCreated),
		},
		{
			id: "deleteTemplate", method: del, path: "/v1/templates/{prefix}",
			role: keys.Admin, handle: deleteTemplate,
			summary: "Delete a template, and leave its boards as they are",
		},
	}
}
