package api

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/verify"
)

type route struct {
	id, method, path, summary string
	role                      role
	params                    []param
	handle                    func(*call) error
	whileLoading              bool
	// public needs no key if its board is public.
	public bool

	// For the OpenAPI document. Without answers, success is 204.
	body    reflect.Type
	answers map[int]reflect.Type

	segments  []string
	succeeded prometheus.Counter
	seconds   prometheus.Observer
}

func (r *route) prepare(s *Server) {
	r.segments = strings.Split(r.path, "/")
	r.succeeded, r.seconds = s.requests.WithLabelValues(r.id, "200"), s.seconds.WithLabelValues(r.id)
}

func (r *route) paramNames() string {
	if len(r.params) == 0 {
		return "none"
	}
	names := make([]string, len(r.params))
	for i, p := range r.params {
		names[i] = p.name
	}
	return strings.Join(names, ", ")
}

// answer describes a body that comes with 200, and with any further statuses.
func answer[T any](also ...int) map[int]reflect.Type {
	answers := map[int]reflect.Type{}
	for _, status := range append(also, http.StatusOK) {
		answers[status] = reflect.TypeFor[T]()
	}
	return answers
}

// routes lists the busiest first, as they are tried in order.
func routes() []*route {
	const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	return []*route{
		{
			id: "getMember", method: get, path: "/v1/boards/{board}/members/{member}", role: roleRead, public: true, handle: (*call).getMember,
			summary: "A member's rank, score and percentile", params: reading(), answers: answer[memberAnswer](),
		},
		{
			id: "getTop", method: get, path: "/v1/boards/{board}/top", role: roleRead, public: true, handle: (*call).getTop,
			summary: "A page of the board", params: reading(paramLimit, paramOffset, paramCursor), answers: answer[pageAnswer](),
		},
		{
			id: "writeScores", method: post, path: "/v1/boards/{board}/scores", role: roleWrite, handle: (*call).writeScores,
			summary: "Write one event or an array", params: []param{paramRank, paramRanks},
			body: reflect.TypeFor[events](), answers: answer[writeAnswer](http.StatusMultiStatus, http.StatusServiceUnavailable),
		},
		{
			id: "writeScoresToBoards", method: post, path: "/v1/scores", role: roleWrite, handle: (*call).writeScores,
			summary: "Write events that each name their board", params: []param{paramRank, paramRanks},
			body: reflect.TypeFor[events](), answers: answer[writeAnswer](http.StatusMultiStatus, http.StatusServiceUnavailable),
		},
		{
			id: "getAround", method: get, path: "/v1/boards/{board}/members/{member}/around", role: roleRead, public: true, handle: (*call).getAround,
			summary: "The entries around a member", params: reading(paramAroundLimit), answers: answer[pageAnswer](),
		},
		{
			id: "lookup", method: post, path: "/v1/boards/{board}/lookup", role: roleRead, public: true, handle: (*call).lookup,
			summary: "Rank a list of members, such as friends", params: reading(),
			body: reflect.TypeFor[lookupRequest](), answers: answer[lookupAnswer](),
		},
		{
			id: "count", method: get, path: "/v1/boards/{board}/count", role: roleRead, public: true, handle: (*call).count,
			summary: "Count the scores in a range", params: reading(paramMin, paramMax), answers: answer[countAnswer](),
		},
		{
			id: "rankUpdate", method: post, path: rankV1Prefix + "update", role: roleWrite, handle: (*call).rankUpdate,
			summary: "Add to a score", body: reflect.TypeFor[rankUpdateRequest](), answers: answer[rankUpdateAnswer](),
		},
		{
			id: "rankList", method: get, path: rankV1Prefix + "list", role: roleRead, public: true, handle: (*call).rankList,
			summary: "A numbered page, with one member's rank",
			params:  reading(paramRankKey, paramPage, paramSize, paramBizID, paramNeedTotal), answers: answer[rankListAnswer](),
		},
		{
			id: "export", method: get, path: "/v1/boards/{board}/export", role: roleRead, handle: (*call).export,
			summary: "Stream the whole board as CSV, JSON Lines or Parquet", params: reading(paramFormat), answers: answer[string](),
		},
		{
			id: "watch", method: get, path: "/v1/boards/{board}/watch", role: roleRead, public: true, handle: (*call).watch,
			summary: "Server-sent events: the top page at once, and whenever it changes",
			params:  []param{paramLimit, paramRanks, paramScope, paramPeriod, paramConsistency}, answers: answer[string](),
		},
		{
			id: "deleteMember", method: del, path: "/v1/boards/{board}/members/{member}", role: roleAdmin, handle: (*call).deleteMember,
			summary: "Remove one entry",
		},
		{
			id: "listBoards", method: get, path: "/v1/boards", role: roleRead, handle: (*call).listBoards,
			summary: "List the boards by name", params: []param{paramListLimit, paramCursor}, answers: answer[boardList](),
		},
		{
			id: "getBoard", method: get, path: "/v1/boards/{board}", role: roleRead, handle: (*call).getBoard,
			summary: "A board's definition", answers: answer[definition](),
		},
		{
			id: "putBoard", method: put, path: "/v1/boards/{board}", role: roleAdmin, handle: (*call).putBoard,
			summary: "Create a board or replace its definition", params: []param{paramDryRun},
			body: reflect.TypeFor[definition](), answers: answer[definition](http.StatusCreated),
		},
		{
			id: "deleteBoard", method: del, path: "/v1/boards/{board}", role: roleAdmin, handle: (*call).deleteBoard,
			summary: "Delete a board and its scores",
		},
		{
			id: "replaceBoard", method: post, path: "/v1/boards/{board}/replace", role: roleAdmin, handle: (*call).replaceBoard,
			summary: "Give a board the scores of another, all at once", body: reflect.TypeFor[replaceRequest](),
		},
		{
			id: "listPeriods", method: get, path: "/v1/boards/{board}/periods", role: roleRead, public: true, handle: (*call).listPeriods,
			summary: "A board's periods", params: []param{paramFromPeriod, paramPeriodLimit, paramCursor, paramScope, paramConsistency}, answers: answer[periodList](),
		},
		{
			id: "closePeriod", method: post, path: "/v1/boards/{board}/periods/{id}/close", role: roleAdmin, handle: (*call).closePeriod,
			summary: "End a period now", body: reflect.TypeFor[closeRequest](), answers: answer[features.Period](),
		},
		{
			id: "memberHistory", method: get, path: "/v1/boards/{board}/members/{member}/history", role: roleRead, public: true, handle: (*call).memberHistory,
			summary: "A member's places in final periods",
			params:  []param{paramFromPeriod, paramPeriodLimit, paramCursor, paramRanks, paramScope, paramConsistency}, answers: answer[placingList](),
		},
		{
			id: "memberEvents", method: get, path: "/v1/members/{member}/events", role: roleAdmin, handle: (*call).memberEvents,
			summary: "A member's events, refused ones too",
			params:  []param{paramEntity, paramBoard, paramFrom, paramTo, paramListLimit, paramCursor}, answers: answer[eventList](),
		},
		{
			id: "listChanges", method: get, path: "/v1/changes", role: roleAdmin, handle: (*call).listChanges,
			summary: "Who changed which board", params: []param{paramBoard, paramFrom, paramTo, paramListLimit, paramCursor}, answers: answer[eventList](),
		},
		{
			id: "exportEvents", method: get, path: "/v1/events/export", role: roleAdmin, handle: (*call).exportEvents,
			summary: "Stream all members' events as JSON Lines or Parquet",
			params:  []param{paramMember, paramEventEntity, paramBoard, paramFrom, paramTo, paramEventFormat},
			answers: answer[string](),
		},
		{
			id: "void", method: post, path: "/v1/boards/{board}/void", role: roleAdmin, handle: (*call).void,
			summary: "Take one event back", body: reflect.TypeFor[voidRequest](), answers: answer[result](),
		},
		{
			id: "erase", method: del, path: "/v1/members/{member}", role: roleAdmin, handle: (*call).erase,
			summary: "Erase a member from all boards of their entity", params: []param{paramEntity},
			answers: map[int]reflect.Type{http.StatusAccepted: reflect.TypeFor[features.Receipt]()},
		},
		{
			id: "getReceipt", method: get, path: "/v1/erasures/{id}", role: roleAdmin, handle: (*call).getReceipt,
			summary: "How far an erasure has come", answers: answer[features.Receipt](),
		},
		{
			id: "reconcile", method: post, path: "/v1/reconciliation", role: roleAdmin, handle: (*call).reconcile,
			summary: "Check files, copies and final standings, and store the report", answers: answer[verify.Report](),
		},
		{
			id: "getReport", method: get, path: "/v1/reconciliation", role: roleAdmin, handle: (*call).getReport,
			summary: "The last reconciliation's report", answers: answer[reportAnswer](),
		},
		{
			id: "listAnomalies", method: get, path: "/v1/boards/{board}/anomalies", role: roleAdmin, handle: (*call).listAnomalies,
			summary: "Members whose recent gain stands out", params: []param{paramRecent, paramListLimit}, answers: answer[anomalyList](),
		},
		{
			id: "visit", method: post, path: "/v1/counters/{name}/visits", role: roleWrite, handle: onCounter((*call).visit),
			summary: "Count users, or take their heartbeats", body: reflect.TypeFor[visitsRequest](), answers: answer[visitsAnswer](),
		},
		{
			id: "getCounter", method: get, path: "/v1/counters/{name}", role: roleRead, handle: onCounter((*call).getCounter),
			summary: "A counter's count", params: []param{paramUser, paramConsistency}, answers: answer[counterAnswer](),
		},
		{
			id: "putCounter", method: put, path: "/v1/counters/{name}", role: roleAdmin, handle: onCounter((*call).putCounter),
			summary: "Create a counter", body: reflect.TypeFor[counterDefinition](), answers: answer[counterDefinition](http.StatusCreated),
		},
		{
			id: "deleteCounter", method: del, path: "/v1/counters/{name}", role: roleAdmin, handle: onCounter((*call).deleteBoard),
			summary: "Delete a counter",
		},
		{
			id: "listCounters", method: get, path: "/v1/counters", role: roleRead, handle: (*call).listCounters,
			summary: "List the counters by name", params: []param{paramListLimit, paramCursor}, answers: answer[counterList](),
		},
		{
			id: "listHidden", method: get, path: "/v1/hidden", role: roleAdmin, handle: (*call).listHidden,
			summary: "List the hidden members", params: []param{paramEntity, paramListLimit, paramCursor}, answers: answer[hiddenList](),
		},
		{
			id: "hide", method: put, path: "/v1/hidden/{member}", role: roleAdmin, handle: (*call).hide,
			summary: "Hide a member on all boards of their entity", params: []param{paramEntity},
			body: reflect.TypeFor[hideRequest](), answers: answer[hiddenMember](),
		},
		{
			id: "unhide", method: del, path: "/v1/hidden/{member}", role: roleAdmin, handle: (*call).unhide,
			summary: "Show a member again", params: []param{paramEntity},
		},
		{
			id: "getCluster", method: get, path: "/v1/cluster", role: roleRead, handle: (*call).getCluster,
			summary: "The nodes, and who has each shard", answers: answer[features.Status](),
		},
		{
			id: "verify", method: post, path: "/v1/verify", role: roleAdmin, handle: (*call).verify,
			summary: "Compare a shard's copies with its journal, and rebuild any that differs",
			params:  []param{paramSlot}, answers: answer[verify.Verdict](),
		},
		{
			id: "verifyFiles", method: post, path: "/v1/verify/files", role: roleAdmin, handle: (*call).verifyFiles,
			summary: "Have every journal node check its files", answers: answer[scanAnswer](),
		},
		{
			id: "checkpoint", method: post, path: "/v1/checkpoint", role: roleAdmin, handle: (*call).checkpoint,
			summary: "Begin a checkpoint of every shard",
		},
		{
			id: "backup", method: get, path: "/v1/backup", role: roleAdmin, handle: (*call).backup,
			summary: "Stream a backup of the region", answers: answer[string](),
		},
		{
			id: "restore", method: post, path: "/v1/restore", role: roleAdmin, handle: (*call).restore,
			summary: "Take the next record of a backup, as rung restore sends them", params: []param{paramRestoreID},
		},
		{
			id: "console", method: get, path: "/", handle: (*call).serveConsole, whileLoading: true,
			summary: "The web console", answers: answer[string](),
		},
		{
			id: "consoleFile", method: get, path: "/console/{name}", handle: (*call).serveConsole, whileLoading: true,
			summary: "One of its files", answers: answer[string](),
		},
		{
			id: "health", method: get, path: "/healthz", handle: (*call).health, whileLoading: true,
			summary: "The process is up", answers: answer[statusAnswer](),
		},
		{
			id: "ready", method: get, path: "/readyz", handle: (*call).ready, whileLoading: true,
			summary: "Every shard can be read and written", params: []param{paramFor}, answers: answer[statusAnswer](),
		},
		{
			id: "metrics", method: get, path: "/metrics", role: roleRead, handle: (*call).serveMetrics, whileLoading: true,
			summary: "Prometheus metrics", answers: answer[string](),
		},
		{
			id: "profile", method: get, path: "/debug/profile", role: roleAdmin, handle: (*call).profile, whileLoading: true,
			summary: "A profile for go tool pprof", params: []param{paramProfile, paramSeconds}, answers: answer[string](),
		},
		{
			id: "openapi", method: get, path: "/openapi.json", role: roleRead, handle: (*call).openAPI, whileLoading: true,
			summary: "This document", answers: answer[object](),
		},
	}
}
