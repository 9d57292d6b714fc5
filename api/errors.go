package api

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"

	"github.com/rungdb/rung/internal/problem"
)

// problemDocument is an RFC 9457 error.
type problemDocument struct {
	Title  string       `json:"title"`
	Status int          `json:"status"`
	Code   problem.Code `json:"code"`
	Detail string       `json:"detail" doc:"The cause, for people."`
	Stale  bool         `json:"stale,omitzero" required:"false" doc:"It may exist, but not yet on this node."`
}

// describeError logs a fault of the node's own, and keeps its cause from the caller. The log names the route and not
// the path, which may name a member.
func describeError(logger *slog.Logger, err error, routeID, boardName string, stale bool) problemDocument {
	cause := problem.From(err)
	status := cause.Code.Status()
	document := problemDocument{
		Title:  http.StatusText(status),
		Status: status,
		Code:   cause.Code,
		Detail: strings.ToValidUTF8(cause.Detail, "?"),
		Stale:  stale && status == http.StatusNotFound,
	}
	if cause.Code == problem.Internal {
		logger.Error("a request failed", "route", routeID, "board", boardName, "err", err)
		document.Detail = "the node failed; its log has the cause"
	}
	return document
}

// fail answers with an error, in the form that the route's callers expect.
func (r *request) fail(err error) {
	if length := r.http.Request.Header.ContentLength(); !r.bodyWasRead && (length > 0 || length == chunked) {
		r.linger()
	}
	routeID := "none"
	if r.route != nil {
		routeID = r.route.id
	}
	document := describeError(r.server.cfg.Logger, err, routeID, r.path.board, r.view.Overall().Stale)
	r.retryAfter = problem.From(err).RetryAfter
	r.refusedWith = document.Status
	// The document's text is valid, so it always encodes.
	switch {
	case document.Code.Retryable() && isFromEventSource(r):
		askToReconnect(r, document.Code)
	case bytes.HasPrefix(r.http.URI().PathOriginal(), []byte(rankV1Prefix)):
		_ = reply(r, document.Status, rankV1Error{Code: document.Status, Msg: document.Detail})
	default:
		_ = reply(r, document.Status, document)
		r.http.SetContentType(problemType)
	}
}

// linger ends the connection after the answer, in a way that lets a client that is still sending read it.
func (r *request) linger() {
	r.http.SetConnectionClose()
	r.conn.Linger()
}
