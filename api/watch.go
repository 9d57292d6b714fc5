package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/api/watch"
	"github.com/rungdb/rung/internal/problem"
)

func watchTop(r *request) error {
	if err := r.conn.Hold(answerPool(r), 0); err != nil {
		return err
	}
	values := slices.SortedFunc(
		slices.Values(r.query), func(a, b queryValue) int { return strings.Compare(a.name, b.name) })
	page := watchedPage{
		server: r.server, board: r.path.board,
		read: boardRead{service: r.service, query: values, anonymous: r.anonymous, needsPublic: r.needsPublic},
	}
	body, err := r.server.watches.Watch(watch.Page{
		Key:       fmt.Sprintf("%q %q %t %t", page.board, values, r.anonymous, r.needsPublic),
		Anonymous: r.anonymous,
		Pool:      answerPool(r),
		Read:      page.snapshot,
	}, r.conn)
	if err != nil {
		return err
	}
	r.beginAnswer(http.StatusOK, watch.MediaType)
	r.setHeader("X-Accel-Buffering", "no")
	r.http.SetBodyStream(body, chunked)
	return nil
}

// watchedPage reads the top of a board again and again.
type watchedPage struct {
	server *Server
	board  string
	read   boardRead
}

// snapshot has a copy of p, so each call starts with a fresh view.
func (p watchedPage) snapshot(use func(watch.Snapshot)) {
	ctx := p.server.ctx
	var snapshot watch.Snapshot
	endTurn, err := p.server.turns.await(p.read.query.number(paramLimit), p.read.anonymous)
	if err == nil {
		defer endTurn()
		err = recovered(func() error {
			if err := p.read.open(ctx, p.board); err != nil {
				return err
			}
			page, err := p.read.top(ctx, nil)
			answer := p.read.query.formatScores(p.read.appendEnd(page.json, page.total))
			snapshot = watch.Snapshot{JSON: answer, Tag: page.tag}
			return err
		})
	}
	if err != nil {
		document := describeError(p.server.cfg.Logger, err, "watch", p.board, p.read.view.Overall().Stale)
		snapshot = watch.Snapshot{Err: err}
		snapshot.JSON, _ = json.Marshal(document) // Its text is valid.
	}
	use(snapshot)
}

// isFromEventSource reports a watch by a client that any status but 200 ends for good, as it does a browser's.
func isFromEventSource(r *request) bool {
	return r.route != nil && r.route.id == "watch" && r.http.IsGet() &&
		strings.Contains(r.header("Accept"), watch.MediaType)
}

// askToReconnect refuses with a stream that ends at once.
func askToReconnect(r *request, cause problem.Code) {
	r.retryAfter = max(r.retryAfter, time.Second)
	r.beginAnswer(http.StatusOK, watch.MediaType)
	r.http.SetBody(watch.RetryEvent(r.server.cfg.Env, r.retryAfter, cause))
}
