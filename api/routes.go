package api

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/api/openapi"
	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/seasons"
	"github.com/rungdb/rung/service"
	"github.com/rungdb/rung/verify"
)

type route struct {
	id, method, path, summary string
	role                      keys.Role
	params                    []param
	handle                    handler
	// whileLoading lets the handler run before the request has a service.
	whileLoading bool
	// public needs no key if its board is public.
	public  bool
	players playerAccess
	// checksScope says that the handler keeps a caller who is limited to some boards to those. Without it, such a
	// caller can use the route only if its path names one of them.
	checksScope bool

	// For the OpenAPI document. Without answers, success is 204.
	headers []string
	body    reflect.Type
	answers map[int]reflect.Type

	segments  []string
	succeeded prometheus.Counter
	seconds   prometheus.Observer
}

// answer describes a body that comes with 200, and with any further statuses.
func answer[T any](also ...int) map[int]reflect.Type {
	answers := map[int]reflect.Type{}
	for _, status := range append(also, http.StatusOK) {
		answers[status] = reflect.TypeFor[T]()
	}
	return answers
}

const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

var preconditions = []string{"If-Match", "If-None-Match"}

// routes are tried in order.
func routes() []*route {
	withScores := slices.Concat(
		scoreRoutes(), gameRoutes(), memberRoutes(), boardRoutes(), templateRoutes(), auditRoutes(), undoingRoutes())
	for _, r := range withScores {
		r.params = append(r.params, paramScores)
	}
	return slices.Concat(withScores, counterRoutes(), moderationRoutes(), operationRoutes(), nodeRoutes())
}

// scoreRoutes lists the reads and writes of scores, the busiest first.
func scoreRoutes() []*route {
	return []*route{
		{
			id: "getMember", method: get, path: "/v1/boards/{board}/members/{member}",
			role: keys.Read, players: forOwnMember, public: true, handle: getMember,
			summary: "A member's rank, score and percentile",
			params:  reading(),
			answers: answer[memberAnswer](),
		},
		{
			id: "getTop", method: get, path: "/v1/boards/{board}/top",
			role: keys.Read, players: forPlayers, public: true, handle: getTop,
			summary: "A page of the board",
			params:  reading(paramLimit, paramOffset, paramCursor, paramBand),
			answers: answer[pageAnswer](),
		},
		{
			id: "writeScores", method: post, path: "/v1/boards/{board}/scores",
			role: keys.Write, handle: writeScores,
			summary: "Write one event",
			params:  []param{paramRank, paramRanks},
			body:    reflect.TypeFor[eventjson.Event](),
			answers: answer[result](),
		},
		{
			id: "writeScoresToBoards", method: post, path: "/v1/scores",
			role: keys.Write, checksScope: true, handle: writeScores,
			summary: "Write one event that names its board",
			params:  []param{paramRank, paramRanks},
			body:    reflect.TypeFor[eventjson.Event](),
			answers: answer[result](),
		},
		{
			id: "writeBatch", method: post, path: "/v1/boards/{board}/scores/batch",
			role: keys.Write, handle: writeBatch,
			summary: "Write an array of events",
			params:  []param{paramRank, paramRanks},
			body:    reflect.TypeFor[openapi.Events](),
			answers: answer[results](http.StatusMultiStatus, http.StatusServiceUnavailable),
		},
		{
			id: "writeBatchToBoards", method: post, path: "/v1/scores/batch",
			role: keys.Write, checksScope: true, handle: writeBatch,
			summary: "Write an array of events that each name their board",
			params:  []param{paramRank, paramRanks},
			body:    reflect.TypeFor[openapi.Events](),
			answers: answer[results](http.StatusMultiStatus, http.StatusServiceUnavailable),
		},
		{
			id: "getAround", method: get, path: "/v1/boards/{board}/members/{member}/around",
			role: keys.Read, players: forOwnMember, public: true, handle: getAround,
			summary: "The entries around a member",
			params:  reading(paramAroundLimit),
			answers: answer[pageAnswer](),
		},
		{
			id: "lookup", method: post, path: "/v1/boards/{board}/lookup",
			role: keys.Read, players: forPlayers, public: true, handle: lookup,
			summary: "Rank a list of members, such as friends",
			params:  reading(),
			body:    reflect.TypeFor[lookupRequest](),
			answers: answer[lookupAnswer](),
		},
		{
			id: "count", method: get, path: "/v1/boards/{board}/count",
			role: keys.Read, players: forPlayers, public: true, handle: countScores,
			summary: "Count the scores in a range",
			params:  reading(paramMin, paramMax),
			answers: answer[countAnswer](),
		},
		{
			id: "rankUpdate", method: post, path: rankV1Prefix + "update",
			role: keys.Write, checksScope: true, handle: rankUpdate,
			summary: "Add to a score",
			body:    reflect.TypeFor[rankUpdateRequest](),
			answers: answer[rankUpdateAnswer](),
		},
		{
			id: "rankList", method: get, path: rankV1Prefix + "list",
			role: keys.Read, checksScope: true, public: true, handle: rankList,
			summary: "A numbered page, with one member's rank",
			params:  reading(paramRankKey, paramPage, paramSize, paramBizID, paramNeedTotal),
			answers: answer[rankListAnswer](),
		},
		{
			id: "export", method: get, path: "/v1/boards/{board}/export",
			role: keys.Read, handle: exportBoard,
			summary: "Stream the whole board as CSV, JSON Lines or Parquet",
			params:  reading(paramFormat, paramBand),
			answers: answer[string](),
		},
		{
			id: "watch", method: get, path: "/v1/boards/{board}/watch",
			role: keys.Read, players: forPlayers, public: true, handle: watchTop,
			summary: "Server-sent events: the top page at once, and whenever it changes",
			params:  reading(paramLimit, paramBand),
			answers: answer[string](),
		},
		{
			id: "deleteMember", method: del, path: "/v1/boards/{board}/members/{member}",
			role: keys.Admin, handle: deleteMember,
			summary: "Remove one entry",
		},
	}
}

// boardRoutes lists the routes of boards and their periods.
func boardRoutes() []*route {
	return []*route{
		{
			id: "listBoards", method: get, path: "/v1/boards",
			role: keys.Read, checksScope: true, handle: listBoards,
			summary: "List the boards by name",
			params:  []param{paramPrefix, paramDeleted, paramListLimit, paramCursor},
			answers: answer[boardList](),
		},
		{
			id: "getBoard", method: get, path: "/v1/boards/{board}",
			role: keys.Read, handle: getBoard,
			summary: "A board's definition, with its ETag",
			answers: answer[definition](),
		},
		{
			id: "putBoard", method: put, path: "/v1/boards/{board}",
			role: keys.Admin, handle: putBoard,
			summary: "Create a board or replace its definition; honours If-Match and If-None-Match",
			params:  []param{paramDryRun},
			headers: preconditions,
			body:    reflect.TypeFor[definition](),
			answers: answer[definition](http.StatusCreated),
		},
		{
			id: "deleteBoard", method: del, path: "/v1/boards/{board}",
			role: keys.Admin, handle: deleteBoard,
			summary: "Delete a board, which can be brought back for a time",
			params:  []param{paramPurge},
		},
		{
			id: "renameBoard", method: post, path: "/v1/boards/{board}/rename",
			role: keys.Admin, handle: renameBoard,
			summary: "Rename a board, with its scores, periods and ids",
			body:    reflect.TypeFor[renameRequest](),
			answers: answer[definition](),
		},
		{
			id: "replaceBoard", method: post, path: "/v1/boards/{board}/replace",
			role: keys.Admin, handle: replaceBoard,
			summary: "Give a board the scores of another, all at once",
			body:    reflect.TypeFor[replaceRequest](),
		},
		{
			id: "listPeriods", method: get, path: "/v1/boards/{board}/periods",
			role: keys.Read, public: true, handle: listPeriods,
			summary: "A board's periods",
			params:  []param{paramFromPeriod, paramOrder, paramPeriodLimit, paramCursor, paramScope, paramConsistency},
			answers: answer[periodList](),
		},
		{
			id: "closePeriod", method: post, path: "/v1/boards/{board}/periods/{id}/close",
			role: keys.Admin, handle: closePeriod,
			summary: "End a period now",
			body:    reflect.TypeFor[closeRequest](),
			answers: answer[seasons.Period](),
		},
		{
			id: "memberHistory", method: get, path: "/v1/boards/{board}/members/{member}/history",
			role: keys.Read, players: forOwnMember, public: true, handle: memberHistory,
			summary: "A member's places in final periods and snapshots",
			params: []param{
				paramFromPeriod, paramPeriodLimit, paramCursor, paramRanks, paramScope, paramConsistency, paramSegment,
			},
			answers: answer[placingList](),
		},
	}
}

// auditRoutes lists the routes that look back, or take something back.
func auditRoutes() []*route {
	return []*route{
		{
			id: "memberEvents", method: get, path: "/v1/members/{member}/events",
			role: keys.Admin, checksScope: true, handle: memberEvents,
			summary: "A member's events, refused ones too",
			params: []param{
				paramEntity, paramBoard, paramEventPeriod, paramEventID, paramEventUser, paramFrom, paramTo,
				paramOrder, paramListLimit, paramCursor,
			},
			answers: answer[eventList](),
		},
		{
			id: "listChanges", method: get, path: "/v1/changes",
			role: keys.Admin, checksScope: true, handle: listChanges,
			summary: "Who changed which board",
			params:  []param{paramBoard, paramFrom, paramTo, paramOrder, paramListLimit, paramCursor},
			answers: answer[eventList](),
		},
		{
			id: "exportEvents", method: get, path: "/v1/events/export",
			role: keys.Admin, checksScope: true, handle: exportEvents,
			summary: "Stream all members' events as JSON Lines or Parquet",
			params: []param{
				paramMember, paramEventEntity, paramEventUser, paramBoard, paramFrom, paramTo, paramEventFormat,
			},
			answers: answer[string](),
		},
		{
			id: "void", method: post, path: "/v1/boards/{board}/void",
			role: keys.Admin, handle: void,
			summary: "Take one event back, or all of a user's",
			body:    reflect.TypeFor[voidRequest](),
			answers: answer[voidAnswer](),
		},
		{
			id: "erase", method: del, path: "/v1/members/{member}",
			role: keys.Admin, handle: erase,
			summary: "Erase a member from all boards of their entity",
			params:  []param{paramEntity},
			answers: map[int]reflect.Type{http.StatusAccepted: reflect.TypeFor[eraseAnswer]()},
		},
		{
			id: "getReceipt", method: get, path: "/v1/erasures/{id}",
			role: keys.Admin, handle: getReceipt,
			summary: "How far an erasure has come",
			answers: answer[audit.Receipt](),
		},
		{
			id: "reconcile", method: post, path: "/v1/reconciliation",
			role: keys.Admin, handle: reconcile,
			summary: "Check files, copies and final standings, and store the report",
			answers: answer[verify.Report](),
		},
		{
			id: "getReport", method: get, path: "/v1/reconciliation",
			role: keys.Admin, handle: getReport,
			summary: "The last reconciliation's report",
			answers: answer[reportAnswer](),
		},
		{
			id: "listAnomalies", method: get, path: "/v1/boards/{board}/anomalies",
			role: keys.Admin, handle: listAnomalies,
			summary: "Members whose recent gain stands out",
			params:  []param{paramRecent, paramListLimit},
			answers: answer[anomalyList](),
		},
	}
}

// counterRoutes lists the routes of counters.
func counterRoutes() []*route {
	return []*route{
		{
			id: "visit", method: post, path: "/v1/counters/{name}/visits",
			role: keys.Write, handle: visit,
			summary: "Count users, or take their heartbeats",
			body:    reflect.TypeFor[visitsRequest](),
			answers: answer[visitsAnswer](),
		},
		{
			id: "getCounter", method: get, path: "/v1/counters/{name}",
			role: keys.Read, handle: getCounter,
			summary: "A counter's count",
			params:  []param{paramUser, paramConsistency},
			answers: answer[counterAnswer](),
		},
		{
			id: "putCounter", method: put, path: "/v1/counters/{name}",
			role: keys.Admin, handle: putCounter,
			summary: "Create a counter",
			headers: []string{"If-None-Match"},
			body:    reflect.TypeFor[counterDefinition](),
			answers: answer[counterDefinition](http.StatusCreated),
		},
		{
			id: "deleteCounter", method: del, path: "/v1/counters/{name}",
			role: keys.Admin, handle: deleteCounter,
			summary: "Delete a counter",
		},
		{
			id: "listCounters", method: get, path: "/v1/counters",
			role: keys.Read, checksScope: true, handle: listCounters,
			summary: "List the counters by name",
			params:  []param{paramListLimit, paramCursor},
			answers: answer[counterList](),
		},
	}
}

// moderationRoutes lists the routes of hidden members.
func moderationRoutes() []*route {
	return []*route{
		{
			id: "listHidden", method: get, path: "/v1/hidden",
			role: keys.Admin, handle: listHidden,
			summary: "List the hidden members",
			params:  []param{paramEntity, paramListLimit, paramCursor},
			answers: answer[hiddenList](),
		},
		{
			id: "hide", method: put, path: "/v1/hidden/{member}",
			role: keys.Admin, handle: hide,
			summary: "Hide a member on all boards of their entity",
			params:  []param{paramEntity},
			body:    reflect.TypeFor[hideRequest](),
			answers: answer[hiddenMember](),
		},
		{
			id: "unhide", method: del, path: "/v1/hidden/{member}",
			role: keys.Admin, handle: unhide,
			summary: "Show a member again",
			params:  []param{paramEntity},
		},
	}
}

// operationRoutes lists the routes of the region as a whole.
func operationRoutes() []*route {
	return []*route{
		{
			id: "getCluster", method: get, path: "/v1/cluster",
			role: keys.Read, handle: getCluster,
			summary: "The nodes, and who has each shard",
			answers: answer[service.Status](),
		},
		{
			id: "verify", method: post, path: "/v1/verify",
			role: keys.Admin, handle: verifySlot,
			summary: "Compare a shard's copies with its journal, and rebuild any that differs",
			params:  []param{paramSlot},
			answers: answer[verify.Verdict](),
		},
		{
			id: "verifyFiles", method: post, path: "/v1/verify/files",
			role: keys.Admin, handle: verifyFiles,
			summary: "Have every journal node check its files",
			answers: answer[scanAnswer](),
		},
		{
			id: "checkpoint", method: post, path: "/v1/checkpoint",
			role: keys.Admin, handle: checkpoint,
			summary: "Begin a checkpoint of every shard",
		},
		{
			id: "backup", method: get, path: "/v1/backup",
			role: keys.Backup, handle: streamBackup,
			summary: "Stream a backup of the region",
			answers: answer[string](),
		},
		{
			id: "restore", method: post, path: "/v1/restore",
			role: keys.Admin, handle: restore,
			summary: "Take the next record of a backup, as rung restore sends them",
			params:  []param{paramRestoreID},
		},
	}
}

// nodeRoutes lists the routes that a node serves by itself, even while it loads.
func nodeRoutes() []*route {
	return []*route{
		{
			id: "console", method: get, path: "/",
			whileLoading: true, handle: serveConsole,
			summary: "The web console",
			answers: answer[string](),
		},
		{
			id: "consoleFile", method: get, path: "/console/{name}",
			whileLoading: true, handle: serveConsole,
			summary: "One of its files",
			answers: answer[string](),
		},
		{
			id: "health", method: get, path: "/healthz",
			whileLoading: true, handle: health,
			summary: "The process is up",
			answers: answer[statusAnswer](),
		},
		{
			id: "ready", method: get, path: "/readyz",
			whileLoading: true, handle: ready,
			summary: "Every shard can be read and written",
			params:  []param{paramFor},
			answers: answer[statusAnswer](),
		},
		{
			id: "getCaller", method: get, path: "/v1/me",
			role: keys.Any, players: forPlayers, checksScope: true, whileLoading: true, handle: getCaller,
			summary: "The name, role and boards of the caller's key or token",
			answers: answer[callerAnswer](),
		},
		{
			id: "metrics", method: get, path: "/metrics",
			role: keys.Metrics, whileLoading: true, handle: serveMetrics,
			summary: "Prometheus metrics",
			answers: answer[string](),
		},
		{
			id: "profile", method: get, path: "/debug/profile",
			role: keys.Admin, whileLoading: true, handle: profile,
			summary: "A profile for go tool pprof",
			params:  []param{paramProfile, paramSeconds},
			answers: answer[string](),
		},
		{
			id: "openapi", method: get, path: "/openapi.json",
			whileLoading: true, handle: serveOpenAPI,
			summary: "This document",
			answers: answer[object](),
		},
	}
}
